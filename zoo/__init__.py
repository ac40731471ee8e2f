"""Faster, Mask and Keypoint R-CNN that agree in eager PyTorch, TorchScript and validated ONNX."""

import os

# ONNX Runtime reads this once, when it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.1.0"
