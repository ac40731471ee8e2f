"""Rewriting an ONNX graph so that it gives the same results sooner in ONNX Runtime on a CPU."""
