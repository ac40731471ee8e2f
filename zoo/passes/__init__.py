"""Rewriting an ONNX graph for the place where it will run, with the same results. Needs no torch."""
