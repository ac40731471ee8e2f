"""Reading and writing files of weights."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
from torch import Tensor

from ..convert.state_dicts import State, read_pickled_state, with_current_keys
from ..errors import ZooError
from ..files import PathLike, write_bytes
from ..formats.document import KEY
from ..formats.headers import EXPORTS, format_of, read_card
from ..registry.card import Card


def read_checkpoint(path: PathLike) -> tuple[State, Card | None]:
    """A file's tensors under today's keys, and its description if it is one of ours."""
    format = format_of(path)
    if format in EXPORTS:
        raise ZooError(f"{path}: an exported {format} file, not a checkpoint. Run it with Predictor or `predict`.")
    card = read_card(path)
    state = safetensors.torch.load_file(path) if format == "safetensors" else read_pickled_state(Path(path))
    return with_current_keys(state), card


def write_checkpoint(path: PathLike, state: Mapping[str, Tensor], card: Card) -> None:
    write_tensors(path, state, {KEY: json.dumps(card.to_dict())})


def write_tensors(path: PathLike, state: Mapping[str, Tensor], metadata: dict[str, str]) -> None:
    tensors = {key: value.detach().cpu().contiguous() for key, value in state.items()}
    write_bytes(path, safetensors.torch.save(tensors, metadata))


def state_hash(state: Mapping[str, Tensor]) -> str:
    """SHA-256 of the floating-point tensors' names and float32 values: the same from any file that holds them."""
    digest = hashlib.sha256()
    for key, value in sorted(state.items()):
        if value.is_floating_point():
            digest.update(key.encode())
            digest.update(value.detach().cpu().float().contiguous().numpy().tobytes())
    return digest.hexdigest()
