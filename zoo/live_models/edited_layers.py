"""Find a module that a user replaced or set differently, by comparing the model with its rebuilt copy.

This sees what one run may not, such as a ReLU6 whose limit the image never reaches.
"""

from typing import Any

from torch import nn
from torchvision.ops import MultiScaleRoIAlign

from ..nn.part import Part
from ..nn.poolers import converted_pooler
from ..nn.rcnn import RCNN
from ..registry.settings import HEADS
from .edit import Change, Edit

# By name, since torch.hub's copy of this package has its own classes.
FROZEN_NORMS = {"FrozenBatchNorm2d", "FrozenNorm"}
NORMS = {"BatchNorm2d", "SyncBatchNorm", *FROZEN_NORMS}  # in eval mode they compute the same
# Their attributes are settings, which the copy was rebuilt from.
DESCRIBED_BY_SETTINGS = {"Transform", "GeneralizedRCNNTransform", "AnchorGenerator", "LastLevelMaxPool"}
# Our own package runs under the last name beside another copy of it: see hubconf.py.
KNOWN_PACKAGES = ("torch.", "torchvision.", "timm.", "zoo.nn.", "zoo.ops.", "_rcnn_zoo_")
# These choose among boxes, so custom code in them may act on some images only.
BOX_SELECTING_MODULES = ("", "transform", "rpn", "rpn.anchor_generator", "roi_heads")


def first_changed_layer(model: nn.Module, rebuilt: RCNN, for_training: bool) -> Edit | None:
    """Return the first module that differs from the one in its place in `rebuilt`, without running either model."""
    expected_modules = dict(rebuilt.named_modules())
    unused_poolers = [f"roi_heads.{head}_roi_pool" for head in HEADS if head not in rebuilt._metadata.spec.heads]
    for key, module in model.named_modules():
        expected = expected_modules.get(key)
        if key in unused_poolers:
            continue
        if type(module) is MultiScaleRoIAlign and key.startswith("roi_heads."):
            module = converted_pooler(module, rebuilt.roi_heads._levels)
        # A run in eval mode says nothing of what a replaced module does in training.
        is_replaced = type(module) is not type(expected) and expected is not None
        if key in BOX_SELECTING_MODULES or (for_training and is_replaced):
            if methods := _overridden_methods(module):
                return Edit(Change.OVERRIDDEN_METHOD, key, methods[0])
        if isinstance(module, Part) and isinstance(expected, Part):
            edit = _change_in_part(key, module, expected)
        elif list(module.children()) or type(module).__name__ in DESCRIBED_BY_SETTINGS:
            continue
        elif expected is not None:
            edit = _change_in_layer(key, module, expected, for_training)
        else:
            parent = model.get_submodule(key.rpartition(".")[0])
            edit = _added_layer(key, module, parent, for_training)
        if edit:
            return edit
    return None


def has_custom_forward(model: RCNN) -> bool:
    """Return whether calling the model may do more than running its parts."""
    has_hooks = bool(model._forward_hooks or model._forward_pre_hooks)
    return has_hooks or "forward" in _overridden_methods(model)


def _overridden_methods(module: nn.Module) -> list[str]:
    """Return the library's methods that the user has replaced, in a subclass or on the object."""
    classes = type(module).__mro__
    library_class = next(cls for cls in classes if cls.__module__.startswith(KNOWN_PACKAGES))
    user_classes = classes[: classes.index(library_class)]
    overridden = []
    for owner in (module, *user_classes):
        for name, value in vars(owner).items():
            is_method = callable(value) and not name.startswith("__")
            if is_method and callable(getattr(library_class, name, None)):
                overridden.append(name)
    return overridden


def _added_layer(key: str, layer: nn.Module, parent: nn.Module, for_training: bool) -> Edit | None:
    """Return an edit for a layer that the rebuilt copy lacks, if it would run, as anything in a container does."""
    if isinstance(layer, nn.Identity) or not isinstance(parent, nn.Sequential | nn.ModuleDict):
        return None
    if isinstance(layer, nn.Dropout | nn.Dropout2d) and not for_training:
        return None
    return Edit(Change.ADDED_LAYER, key, found=type(layer).__name__)


def _change_in_part(key: str, part: Part, expected: Part) -> Edit | None:
    """Compare every attribute, so that one which no setting stores cannot be lost."""
    for name, value in vars(expected).items():
        is_compared = not name.startswith("_") and name not in ("training", *part.read_only)
        if is_compared and getattr(part, name) != value:
            return Edit(Change.ATTRIBUTE, key, name, getattr(part, name), value)
    return None


def _change_in_layer(key: str, layer: nn.Module, expected: nn.Module, for_training: bool) -> Edit | None:
    """Compare the types and plain attributes of two layers, ignoring differences that change no result."""
    kind = type(layer).__name__
    expected_kind = type(expected).__name__
    equivalent_norms = FROZEN_NORMS if for_training else NORMS
    if kind != expected_kind and not {kind, expected_kind} <= equivalent_norms:
        return Edit(Change.LAYER_TYPE, key, found=kind, expected=expected_kind)

    ignored = ("training", "inplace") if for_training else ("training", "inplace", "momentum")
    options = _options(layer)
    for name, expected_value in _options(expected).items():
        actual = options.get(name, expected_value)
        if actual != expected_value and name not in ignored:
            return Edit(Change.ATTRIBUTE, key, name, actual, expected_value)
    return None


def _options(layer: nn.Module) -> dict[str, Any]:
    """Return a layer's plain attributes, such as `stride` and `eps`."""
    options: dict[str, Any] = {}
    for name, value in vars(layer).items():
        if name.startswith("_"):
            continue
        if isinstance(value, list | tuple):
            options[name] = list(value)
        elif isinstance(value, bool | int | float | str):
            options[name] = value
    return options
