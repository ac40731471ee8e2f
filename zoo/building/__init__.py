"""Build a PyTorch model from its settings and tensors."""
