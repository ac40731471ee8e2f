"""Hashing a state dict of NumPy arrays or torch tensors, without importing torch."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np


def state_hash(state: Mapping[str, Any]) -> str:
    """Hash the names and float32 values of the floating-point tensors, so that the file format does not matter."""
    digest = hashlib.sha256()
    for key, value in sorted(state.items()):
        values = as_array(value)
        if values.dtype.kind == "f":
            digest.update(key.encode())
            digest.update(values.astype(np.float32, copy=False).data)
    return digest.hexdigest()


def as_array(value: Any) -> np.ndarray:
    """Convert an array or a tensor to a C-contiguous array. bfloat16, which NumPy lacks, becomes float32."""
    if not isinstance(value, np.ndarray):
        value = value.detach().cpu()
        if str(value.dtype) == "torch.bfloat16":
            value = value.float()
        value = value.numpy()
    return np.asarray(value, order="C")
