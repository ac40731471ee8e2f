"""Keeping float32 convolutions in float32 on NVIDIA's GPUs.

By default cuDNN rounds their inputs to the ten bits of TF32, and detections then differ from those of a CPU.
"""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch


class _WithoutTF32:
    """A context that turns TF32 off. torch's setting is process-wide, so the last thread to leave restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.threads_inside = 0

    def __enter__(self) -> None:
        with self.lock:
            if not self.threads_inside:
                self.restore = _turn_off_tf32()
            self.threads_inside += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.threads_inside -= 1
            if not self.threads_inside:
                self.restore()


def _turn_off_tf32() -> Callable[[], None]:
    """Turn TF32 off for convolutions, and return a function that undoes it.

    torch has two settings for this, and reading `allow_tf32` fails once the newer one is used. `torch.compile` reads
    it, so the newer one is only for programs that use it already.
    """
    cudnn: Any = torch.backends.cudnn
    try:
        undo = partial(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
        cudnn.allow_tf32 = False
    except RuntimeError:
        undo = partial(setattr, cudnn.conv, "fp32_precision", cudnn.conv.fp32_precision)
        cudnn.conv.fp32_precision = "ieee"
    return undo


_WITHOUT_TF32 = _WithoutTF32()


def full_precision(device: torch.device) -> AbstractContextManager:
    """Return a context in which the device computes float32 convolutions in float32."""
    return _WITHOUT_TF32 if device.type == "cuda" else nullcontext()
