"""The places in a model that may hold a module of the user's own. Settings say only that one is there."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import unknown
from .settings import HEADS, BoxSettings, Names, PartSettings, RegionSettings, setting

_REGION_PARTS: list[type[RegionSettings]] = [BoxSettings, *HEADS.values()]
# By torchvision's keyword for each.
PLACES = {"backbone": "backbone.body", "rpn_head": "rpn.head"} | {
    f"{part.name}_{layer}": f"roi_heads.{part.name}_{layer}" for part in _REGION_PARTS for layer in part.layers
}

Modules = Mapping[str, Any]  # by those keywords


@dataclass(frozen=True)
class OwnModules(PartSettings):
    names: Names = setting((), "own_modules")  # noqa: RUF009

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.names:
            if name not in PLACES:
                raise unknown("place for a module", name, PLACES)
        object.__setattr__(self, "names", tuple(name for name in PLACES if name in self.names))


def modules_among(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Gives those of a user's keywords that hold a module."""
    return {key: value for key, value in keywords.items() if key in PLACES and hasattr(value, "state_dict")}
