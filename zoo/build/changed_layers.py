"""Finding a layer that a user replaced or set differently, by comparing the model with a newly built twin.

This sees what one run may not, such as a ReLU6 whose limit the picture never reaches.
"""

from typing import Any

from torch import nn

# By name, since another release's classes are other objects.
NORMS = {"BatchNorm2d", "SyncBatchNorm", "FrozenBatchNorm2d", "FrozenNorm"}
# Their attributes are settings, which the twin was built from.
DESCRIBED = {"Transform", "GeneralizedRCNNTransform", "AnchorGenerator", "LastLevelMaxPool"}
WITHOUT_EFFECT = {"training", "inplace", "momentum"}  # on the results


def first_changed_layer(model: nn.Module, twin: nn.Module, for_training: bool) -> str | None:
    expected_layers = dict(twin.named_modules())
    for key, layer in model.named_modules():
        kind = type(layer).__name__
        if list(layer.children()) or kind in DESCRIBED:
            continue
        expected = expected_layers.get(key)
        if expected is None:
            if not _may_be_left_out(layer, for_training):
                return f"{key} is an added {kind}"
            continue
        expected_kind = type(expected).__name__
        if kind != expected_kind and not {kind, expected_kind} <= NORMS:
            return f"{key} is a {kind}, not a {expected_kind}"
        options = _options(layer)
        for name, value in _options(expected).items():
            given = options.get(name, value)
            if name == "featmap_names":  # torchvision's poolers also list levels that the pyramid lacks
                given = [level for level in given if level in (*value, "pool")]
            if given != value:
                return f"{key} has {name} {given}, not {value}"
    return None


def _may_be_left_out(layer: nn.Module, for_training: bool) -> bool:
    if isinstance(layer, nn.Dropout | nn.Dropout2d):
        return not for_training
    return isinstance(layer, nn.Identity)


def _options(layer: nn.Module) -> dict[str, Any]:
    """A layer's plain attributes, such as `stride` and `eps`."""
    options: dict[str, Any] = {}
    for name, value in vars(layer).items():
        if name.startswith("_") or name in WITHOUT_EFFECT:
            continue
        if isinstance(value, list | tuple):
            options[name] = list(value)
        elif isinstance(value, bool | int | float | str):
            options[name] = value
    return options
