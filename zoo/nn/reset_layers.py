"""Knowing whether the layers that were given new values have been trained since."""

from collections.abc import Mapping

import torch
from torch import nn

from ..errors import ZooError
from ..registry.state_hash import state_hash


def layer_hashes(model: nn.Module, layer: str) -> str:
    """Gives one hash for each half precision, so that a cast to either does not pass for training."""
    state = {key: value for key, value in model.state_dict().items() if key.startswith(f"{layer}.")}
    hashes = []
    for dtype in (torch.float16, torch.bfloat16):
        hashes.append(state_hash({key: value.to(dtype) for key, value in state.items()})[:16])
    return " ".join(hashes)


def untrained_layers(model: nn.Module, reset_layers: Mapping[str, str]) -> list[str]:
    """Gives those of the reset layers that still have the values that they were given."""
    untrained = []
    for layer, hashes in reset_layers.items():
        if set(hashes.split()) & set(layer_hashes(model, layer).split()):
            untrained.append(layer)
    return untrained


def check_trained(model: nn.Module, reset_layers: Mapping[str, str]) -> None:
    if layers := ", ".join(untrained_layers(model, reset_layers)):
        raise ZooError(
            f"{layers}: these layers were reset for another number of classes, keypoints or anchors, and have not been "
            "trained since, so the model would find nothing useful. Train it first. To rename classes, give as many "
            "names as the weights have rows, with N/A for an unused one. To use it as it is, pass --allow-untrained "
            "or allow_untrained=True."
        )
