"""Optimise an ONNX graph for ONNX Runtime on a CPU, without changing its results."""
