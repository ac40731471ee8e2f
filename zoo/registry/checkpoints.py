"""Reading and writing files of weights. Nothing here unpickles code."""

import argparse
import hashlib
import json
import pickle
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from ..catalogue.card import KEY, Card, parsed
from ..catalogue.formats import format_of
from ..errors import ZooError, first_line
from ..files import PathLike, write_bytes

State = dict[str, Tensor]

WRAPPERS = ("model", "state_dict", "model_state_dict", "model_state")
PREFIXES = ("module.", "model.", "_orig_mod.")
OLD_KEYS = (
    (r"(fpn\.(?:inner|layer)_blocks\.\d+)\.(weight|bias)$", r"\1.0.\2"),
    (r"rpn\.head\.conv\.(weight|bias)$", r"rpn.head.conv.0.0.\1"),
    (r"mask_head\.mask_fcn(\d+)\.", lambda match: f"mask_head.{int(match[1]) - 1}.0."),
)


def read_checkpoint(path: PathLike) -> tuple[State, Card | None]:
    """A file's tensors under today's keys, and its description if it is one of ours."""
    format = format_of(path)
    if format == "safetensors":
        try:
            with safetensors.safe_open(path, "pt") as file:
                state, text = {key: file.get_tensor(key) for key in file.keys()}, (file.metadata() or {}).get(KEY)  # noqa: SIM118
        except safetensors.SafetensorError as error:
            raise ZooError(f"{path}: the checkpoint is damaged or cut short ({error}).") from None
        if text:
            with parsed(text, path) as document:
                return state, Card.from_dict(document)
    elif format == "pickle":
        state = _unpickle(Path(path))
    else:
        raise ZooError(f"{path}: an exported {format} file, not a checkpoint. Run it with Predictor or `predict`.")
    return _current_keys(state), None


def write_checkpoint(path: PathLike, state: Mapping[str, Tensor], card: Card) -> None:
    tensors = {key: value.detach().cpu().contiguous() for key, value in state.items()}
    write_bytes(path, safetensors.torch.save(tensors, {KEY: json.dumps(card.to_dict())}))


def state_hash(state: Mapping[str, Tensor]) -> str:
    """SHA-256 of the floating-point tensors' names and float32 values: the same from any file that holds them."""
    digest = hashlib.sha256()
    for key, value in sorted(state.items()):
        if value.is_floating_point():
            digest.update(key.encode())
            digest.update(value.detach().cpu().float().contiguous().numpy().tobytes())
    return digest.hexdigest()


def _unpickle(path: Path) -> State:
    try:
        # torchvision's training scripts store their arguments, a plain record, beside the weights.
        with torch.serialization.safe_globals([argparse.Namespace]):
            found: Any = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise ZooError(
            f"{path}: holds pickled objects, such as a whole model, and loading those could run code. If you trust it, "
            "convert it where it was made: torch.save(torch.load(PATH, weights_only=False).state_dict(), NEW_PATH)"
        ) from None
    except (RuntimeError, EOFError, OSError, zipfile.BadZipFile) as error:
        raise ZooError(f"{path}: the checkpoint is damaged or cut short ({first_line(error)}).") from None
    while isinstance(found, Mapping) and (key := next((key for key in WRAPPERS if key in found), None)):
        found = found[key]
    if not isinstance(found, Mapping) or not found or not all(isinstance(value, Tensor) for value in found.values()):
        raise ZooError(f"{path}: holds no state dict, bare or under one of {', '.join(WRAPPERS)}.")
    return {str(key): value for key, value in found.items()}


def _current_keys(state: State) -> State:
    while state and (prefix := next((p for p in PREFIXES if all(key.startswith(p) for key in state)), None)):
        state = {key.removeprefix(prefix): value for key, value in state.items()}
    for old, new in OLD_KEYS:
        state = {re.sub(old, new, key): value for key, value in state.items()}
    return state
