"""Reading state dicts as torchvision's users save them. Nothing here unpickles code."""

import argparse
import pickle
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..errors import ZooError, first_line

State = dict[str, Tensor]

WRAPPERS = ("model", "state_dict", "model_state_dict", "model_state")
PREFIXES = ("module.", "model.", "_orig_mod.")
OLD_KEYS = (
    (r"(fpn\.(?:inner|layer)_blocks\.\d+)\.(weight|bias)$", r"\1.0.\2"),
    (r"rpn\.head\.conv\.(weight|bias)$", r"rpn.head.conv.0.0.\1"),
    (r"mask_head\.mask_fcn(\d+)\.", lambda match: f"mask_head.{int(match[1]) - 1}.0."),
)


def read_pickled_state(path: Path) -> State:
    try:
        # torchvision's training scripts store their arguments, a plain record, beside the weights.
        with torch.serialization.safe_globals([argparse.Namespace]):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise ZooError(
            f"{path}: holds pickled objects, such as a whole model, and loading those could run code. If you trust it, "
            "convert it where it was made: torch.save(torch.load(PATH, weights_only=False).state_dict(), NEW_PATH)"
        ) from None
    except (RuntimeError, EOFError, OSError, zipfile.BadZipFile) as error:
        raise ZooError(f"{path}: the checkpoint is damaged or cut short ({first_line(error)}).") from None
    state = _unwrapped(content)
    if not isinstance(state, Mapping) or not state or not all(isinstance(value, Tensor) for value in state.values()):
        raise ZooError(f"{path}: holds no state dict, bare or under one of {', '.join(WRAPPERS)}.")
    return {str(key): value for key, value in state.items()}


def with_current_keys(state: State) -> State:
    """Without the prefixes that wrappers add, and with the keys of older torchvision releases renamed."""
    for prefix in PREFIXES:
        if state and all(key.startswith(prefix) for key in state):
            return with_current_keys({key.removeprefix(prefix): value for key, value in state.items()})
    for old, new in OLD_KEYS:
        state = {re.sub(old, new, key): value for key, value in state.items()}
    return state


def _unwrapped(content: Any) -> Any:
    for key in WRAPPERS:
        if isinstance(content, Mapping) and key in content:
            return _unwrapped(content[key])
    return content
