"""Arithmetic on boxes in NumPy. zoo/ops has that for tensors."""
