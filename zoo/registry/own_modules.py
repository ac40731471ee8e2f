"""The parts of a model that a user can replace with a custom module. The settings record only which ones are."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import unknown
from .settings import HEADS, BoxSettings, Names, PartSettings, RegionSettings, setting

_REGION_PARTS: list[type[RegionSettings]] = [BoxSettings, *HEADS.values()]
_ROI_LAYERS = [f"{part.name}_{layer}" for part in _REGION_PARTS for layer in part.layers]
# The path of each replaceable submodule, by torchvision's keyword for it.
PLACES = {"backbone": "backbone.body", "rpn_head": "rpn.head"} | {name: f"roi_heads.{name}" for name in _ROI_LAYERS}

Modules = Mapping[str, Any]  # custom modules, by those keywords


@dataclass(frozen=True)
class OwnModules(PartSettings):
    names: Names = setting((), "own_modules")  # noqa: RUF009

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.names:
            if name not in PLACES:
                raise unknown("place for a module", name, PLACES)
        ordered_names = tuple(name for name in PLACES if name in self.names)
        object.__setattr__(self, "names", ordered_names)


def custom_modules_in(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keyword arguments whose values are custom modules."""
    return {key: value for key, value in keywords.items() if key in PLACES and hasattr(value, "state_dict")}
