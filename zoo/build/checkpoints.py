"""Writing files of weights, and telling sets of weights apart. Needs no torch, and takes its tensors too."""

import hashlib
import json
from typing import Any

import numpy as np
import safetensors.numpy

from ..convert.state_dicts import State
from ..files import PathLike, write_bytes
from ..formats.document import KEY
from ..registry.card import Card


def write_checkpoint(path: PathLike, state: State, card: Card) -> None:
    write_tensors(path, state, {KEY: json.dumps(card.to_dict())})


def write_tensors(path: PathLike, state: State, metadata: dict[str, str]) -> None:
    write_bytes(path, safetensors.numpy.save({key: _as_array(value) for key, value in state.items()}, metadata))


def state_hash(state: State) -> str:
    """SHA-256 of the floating-point tensors' names and float32 values: the same from any file that holds them."""
    digest = hashlib.sha256()
    for key, value in sorted(state.items()):
        values = _as_array(value)
        if values.dtype.kind == "f":
            digest.update(key.encode())
            digest.update(values.astype(np.float32, copy=False).data)
    return digest.hexdigest()


def _as_array(value: Any) -> np.ndarray:
    if not isinstance(value, np.ndarray):
        value = value.detach().cpu()
        value = (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy()
    return np.asarray(value, order="C")
