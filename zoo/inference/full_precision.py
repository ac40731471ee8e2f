"""Keeping float32 convolutions in float32 on NVIDIA's GPUs.

By default cuDNN rounds their inputs to the ten bits of TF32, and detections then differ from those of a CPU.
"""

import threading
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch


class _WithoutTF32:
    """A context that turns TF32 off. torch's setting is process-wide, so the last thread to leave restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.threads_inside = 0
        self.previous: Any = None

    def __enter__(self) -> None:
        owner, name, exact = _setting()
        with self.lock:
            if not self.threads_inside:
                self.previous = getattr(owner, name)
                setattr(owner, name, exact)
            self.threads_inside += 1

    def __exit__(self, *_: object) -> None:
        owner, name, _exact = _setting()
        with self.lock:
            self.threads_inside -= 1
            if not self.threads_inside:
                setattr(owner, name, self.previous)


def _setting() -> tuple[Any, str, Any]:
    """Return the object that holds the setting, its name there, and its value for float32."""
    cudnn: Any = torch.backends.cudnn
    if hasattr(cudnn, "conv"):  # from torch 2.9 on, which cannot read the older setting once this one is used
        return cudnn.conv, "fp32_precision", "ieee"
    return cudnn, "allow_tf32", False


_WITHOUT_TF32 = _WithoutTF32()


def full_precision(device: torch.device) -> AbstractContextManager:
    """Return a context in which the device computes float32 convolutions in float32."""
    return _WITHOUT_TF32 if device.type == "cuda" else nullcontext()
