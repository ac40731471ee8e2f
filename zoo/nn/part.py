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

# Ours are called in another way than these. The parts that hold anchors and poolers convert them first.
TORCHVISION_PARTS = (
    anchor_utils.AnchorGenerator,
    roi_heads.RoIHeads,
    rpn.RegionProposalNetwork,
    transform.GeneralizedRCNNTransform,
    FeaturePyramidNetwork,
    MultiScaleRoIAlign,
)
TORCHVISION_PRIVATE_NAMES = ("_skip_resize",)  # other private names belong to libraries that wrap a model
ADVICE = "Give create_model a keyword instead, such as min_size or rpn_anchor_generator."


class Part(nn.Module):
    """Once its model is built, it takes only the names that it has. Its `forward` reads each of them on every call."""

    # Attributes, each with the setting in which a checkpoint keeps it. TorchScript cannot compile a dict here.
    stored_as: ClassVar[tuple[tuple[str, str], ...]] = ()
    read_only: ClassVar[tuple[str, ...]] = ()  # these describe its layers, and would change nothing

    def __setattr__(self, name: str, value: Any) -> None:
        if vars(self).get("_is_built"):
            value = self._checked(name, value)
        super().__setattr__(name, value)

    def _checked(self, name: str, value: Any) -> Any:
        title = f"{type(self).__name__}.{name}"
        if isinstance(value, TORCHVISION_PARTS):
            raise ZooError(f"{title} cannot be torchvision's {type(value).__name__}. {ADVICE}")
        if key := dict(self.stored_as).get(name):
            value = value.tolist() if isinstance(value, Tensor) else value
            value = checked(key, () if value is None else value, setting_types()[key])
            return list(value) if isinstance(getattr(self, name), list) else value
        if name in self.read_only and value != getattr(self, name):
            raise ZooError(f"{title} follows from the layers, and cannot be changed. {ADVICE}")
        is_private = name.startswith("_") and name not in TORCHVISION_PRIVATE_NAMES
        if not hasattr(self, name) and not is_private and not self._keeps(name, value):
            near = get_close_matches(name, self._places_of_settings(), n=1, cutoff=0.75)
            advice = f"Did you mean {self._places_of_settings()[near[0]]}?" if near else ADVICE
            raise ZooError(f"Nothing reads {title}, so assigning it would have no effect. {advice}")
        return value

    def _keeps(self, name: str, value: Any) -> bool:
        """Tells whether the user may keep something of their own under this new name. A subclass may read any."""
        return not type(self).__module__.startswith(str(__package__))

    def _places_of_settings(self) -> dict[str, str]:
        """Gives the attribute to assign, for each name by which a user may know a setting of this part."""
        places = {}
        for key, part in self.named_modules():
            for attribute, setting in getattr(part, "stored_as", ()):
                places[setting] = f"{key}.{attribute}".removeprefix(".")
                places.setdefault(attribute, places[setting])
        return places

    def _looks_like_a_setting(self, name: str) -> bool:
        return bool(get_close_matches(name, [*setting_types(), *self._places_of_settings()], cutoff=0.8))


def mark_as_built(model: nn.Module) -> None:
    for module in model.modules():
        if isinstance(module, Part):
            vars(module)["_is_built"] = True
