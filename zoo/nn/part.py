"""The base of a detector's modules, on which an assignment takes effect or raises.

A plain `nn.Module` takes any name, so a misspelt setting, or one that only torchvision has, would do nothing.
"""

from difflib import get_close_matches
from typing import Any, ClassVar

from torch import Tensor, nn
from torchvision.models.detection import anchor_utils, roi_heads, rpn, transform
from torchvision.ops import FeaturePyramidNetwork, MultiScaleRoIAlign

from ..errors import ZooError
from ..registry.checks import checked
from ..registry.spec import setting_types

# Ours have other signatures than these. The parts that hold anchors and poolers convert them first.
TORCHVISION_PARTS = (
    anchor_utils.AnchorGenerator,
    roi_heads.RoIHeads,
    rpn.RegionProposalNetwork,
    transform.GeneralizedRCNNTransform,
    FeaturePyramidNetwork,
    MultiScaleRoIAlign,
)
TORCHVISION_PRIVATE_NAMES = ("_skip_resize",)  # other private names belong to libraries that wrap a model
ADVICE = "Pass a keyword to create_model instead, such as min_size or rpn_anchor_generator."


class Part(nn.Module):
    """A module that accepts no new attributes once its model is built. `forward` reads its settings on every call."""

    # Pairs of an attribute and the setting that stores it in a checkpoint. TorchScript cannot compile a dict here.
    stored_as: ClassVar[tuple[tuple[str, str], ...]] = ()
    read_only: ClassVar[tuple[str, ...]] = ()  # these describe the layers, so assigning them would change nothing

    def __setattr__(self, name: str, value: Any) -> None:
        if vars(self).get("_is_built"):
            value = self._checked(name, value)
        super().__setattr__(name, value)

    def _checked(self, name: str, value: Any) -> Any:
        """Return the value to assign to the attribute `name`, or raise if it is invalid or would have no effect."""
        full_name = f"{type(self).__name__}.{name}"
        if isinstance(value, TORCHVISION_PARTS):
            raise ZooError(f"{full_name} cannot be torchvision's {type(value).__name__}. {ADVICE}")
        if setting := dict(self.stored_as).get(name):
            if isinstance(value, Tensor):
                value = value.tolist()
            elif value is None:
                value = ()
            value = checked(setting, value, setting_types()[setting])
            return list(value) if isinstance(getattr(self, name), list) else value
        if name in self.read_only and value != getattr(self, name):
            raise ZooError(f"{full_name} follows from the layers, and cannot be changed. {ADVICE}")
        is_private = name.startswith("_") and name not in TORCHVISION_PRIVATE_NAMES
        is_new_public_name = not hasattr(self, name) and not is_private
        if is_new_public_name and not self._allows_new_attribute(name, value):
            paths = self._setting_paths()
            nearest = get_close_matches(name, paths, n=1, cutoff=0.75)
            advice = f"Did you mean {paths[nearest[0]]}?" if nearest else ADVICE
            raise ZooError(f"Nothing reads {full_name}, so assigning it would have no effect. {advice}")
        return value

    def _allows_new_attribute(self, name: str, value: Any) -> bool:
        """Return whether the user may add an attribute of this name. A user's subclass may read any name."""
        return not type(self).__module__.startswith(str(__package__))

    def _setting_paths(self) -> dict[str, str]:
        """Map each setting's name, and its attribute's name, to the dotted path of the attribute to assign."""
        paths = {}
        for key, part in self.named_modules():
            for attribute, setting in getattr(part, "stored_as", ()):
                paths[setting] = f"{key}.{attribute}".removeprefix(".")
                paths.setdefault(attribute, paths[setting])
        return paths

    def _looks_like_a_setting(self, name: str) -> bool:
        return bool(get_close_matches(name, [*setting_types(), *self._setting_paths()], cutoff=0.8))


def mark_as_built(model: nn.Module) -> None:
    """Start checking assignments on every `Part` of a model."""
    for module in model.modules():
        if isinstance(module, Part):
            vars(module)["_is_built"] = True  # without going through `__setattr__`
