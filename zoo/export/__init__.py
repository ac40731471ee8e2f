"""Capturing a model as ONNX, TorchScript or .pt2."""
