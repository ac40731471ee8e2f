"""Telling sets of weights apart. Needs no torch, and takes its tensors too."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np


def state_hash(state: Mapping[str, Any]) -> str:
    """Hashes the floating-point tensors' names and float32 values, which gives the same for any file of them."""
    digest = hashlib.sha256()
    for key, value in sorted(state.items()):
        values = as_array(value)
        if values.dtype.kind == "f":
            digest.update(key.encode())
            digest.update(values.astype(np.float32, copy=False).data)
    return digest.hexdigest()


def as_array(value: Any) -> np.ndarray:
    if not isinstance(value, np.ndarray):
        value = value.detach().cpu()
        value = (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy()
    return np.asarray(value, order="C")
