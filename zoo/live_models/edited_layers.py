"""Finding a module that a user replaced or set differently, by comparing the model with a newly built twin.

This sees what one run may not, such as a ReLU6 whose limit the image never reaches.
"""

from typing import Any

from torch import nn
from torchvision.ops import MultiScaleRoIAlign

from ..nn.part import Part
from ..nn.poolers import converted_pooler
from ..nn.rcnn import RCNN
from ..registry.settings import HEADS

# By name, since another release's classes are other objects.
FROZEN_NORMS = {"FrozenBatchNorm2d", "FrozenNorm"}
NORMS = {"BatchNorm2d", "SyncBatchNorm", *FROZEN_NORMS}  # in eval mode they compute the same
# Their attributes are settings, which the twin was built from.
DESCRIBED = {"Transform", "GeneralizedRCNNTransform", "AnchorGenerator", "LastLevelMaxPool"}
# Our own package runs under the last name beside another copy of it: see hubconf.py.
KNOWN_PACKAGES = ("torch.", "torchvision.", "timm.", "zoo.nn.", "zoo.ops.", "_rcnn_zoo_")
# These choose among boxes, so code of the user's own in them may act on some images only.
DECIDING_MODULES = ("", "transform", "rpn", "rpn.anchor_generator", "roi_heads")


def first_changed_layer(model: nn.Module, twin: RCNN, for_training: bool) -> str | None:
    expected_modules = dict(twin.named_modules())
    unused_poolers = [f"roi_heads.{head}_roi_pool" for head in HEADS if head not in twin._card.spec.heads]
    for key, module in model.named_modules():
        expected = expected_modules.get(key)
        if key in unused_poolers:
            continue
        if type(module) is MultiScaleRoIAlign and key.startswith("roi_heads."):
            module = converted_pooler(module, twin.roi_heads._levels)
        # A run in eval mode says nothing of what a replaced module does in training.
        is_replaced = type(module) is not type(expected) and expected is not None
        if key in DECIDING_MODULES or (for_training and is_replaced):
            if methods := _own_methods(module):
                return f"{key or 'the model'} has its own {methods[0]}"
        if isinstance(module, Part) and isinstance(expected, Part):
            change = _change_in_part(module, expected)
        elif list(module.children()) or type(module).__name__ in DESCRIBED:
            continue
        elif expected is not None:
            change = _change_in_layer(module, expected, for_training)
        else:
            parent = model.get_submodule(key.rpartition(".")[0])
            change = _addition(module, parent, for_training)
        if change:
            return f"{key} {change}"
    return None


def has_own_forward(model: RCNN) -> bool:
    """Tells whether calling the model may do more than running its parts."""
    has_hooks = bool(model._forward_hooks or model._forward_pre_hooks)
    return has_hooks or "forward" in _own_methods(model)


def _own_methods(module: nn.Module) -> list[str]:
    """Gives the library's methods that the user has replaced, in a subclass or on the object."""
    classes = type(module).__mro__
    library_class = next(each for each in classes if each.__module__.startswith(KNOWN_PACKAGES))
    namespaces = [vars(module), *(vars(each) for each in classes[: classes.index(library_class)])]
    replaced = []
    for namespace in namespaces:
        for name, value in namespace.items():
            if callable(value) and not name.startswith("__") and callable(getattr(library_class, name, None)):
                replaced.append(name)
    return replaced


def _addition(layer: nn.Module, parent: nn.Module, for_training: bool) -> str | None:
    """Describes a layer that the twin lacks, if it would run. Only a container runs whatever is put in it."""
    if isinstance(layer, nn.Identity) or not isinstance(parent, nn.Sequential | nn.ModuleDict):
        return None
    if isinstance(layer, nn.Dropout | nn.Dropout2d) and not for_training:
        return None
    return f"is an added {type(layer).__name__}"


def _change_in_part(part: Part, expected: Part) -> str | None:
    """Compares every attribute, so that one which no setting stores cannot be lost."""
    for name, value in vars(expected).items():
        is_compared = not name.startswith("_") and name not in ("training", *part.read_only)
        if is_compared and getattr(part, name) != value:
            return f"has {name} {getattr(part, name)}, not {value}"
    return None


def _change_in_layer(layer: nn.Module, expected: nn.Module, for_training: bool) -> str | None:
    kind = type(layer).__name__
    expected_kind = type(expected).__name__
    alike = FROZEN_NORMS if for_training else NORMS
    if kind != expected_kind and not {kind, expected_kind} <= alike:
        return f"is a {kind}, not a {expected_kind}"

    without_effect = ("training", "inplace") if for_training else ("training", "inplace", "momentum")
    options = _options(layer)
    for name, value in _options(expected).items():
        given = options.get(name, value)
        if given != value and name not in without_effect:
            return f"has {name} {given}, not {value}"
    return None


def _options(layer: nn.Module) -> dict[str, Any]:
    """Gives a layer's plain attributes, such as `stride` and `eps`."""
    options: dict[str, Any] = {}
    for name, value in vars(layer).items():
        if name.startswith("_"):
            continue
        if isinstance(value, list | tuple):
            options[name] = list(value)
        elif isinstance(value, bool | int | float | str):
            options[name] = value
    return options
