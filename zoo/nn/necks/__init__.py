"""The necks, which turn a backbone's maps into the levels that the RPN and the poolers read.

The setting `neck: NAME` builds the class `Neck` of NAME.py here, so a new neck is one new file.
"""

import importlib
import pkgutil
from typing import Any, NamedTuple

from ...errors import unknown
from ...registry.settings import NeckSettings


class MapShape(NamedTuple):
    channels: int
    stride: int  # image pixels per cell
    name: str = ""


class Levels(NamedTuple):
    """The description of a neck's output: a dict of feature maps by name, fine to coarse. The RPN reads them all."""

    channels: int  # of every level
    names: list[str]
    pooled: dict[str, int]  # the stride of each level that regions are pooled from by default

    @property
    def strides(self) -> dict[str, int]:
        """The stride of every level. One that serves only the RPN has twice the stride of the level before."""
        strides: dict[str, int] = {}
        for name in self.names:
            strides[name] = self.pooled.get(name) or 2 * max(strides.values())
        return strides


def build_neck(settings: NeckSettings, maps: list[MapShape]) -> Any:
    """Build the neck for a backbone with these feature maps. Its method `levels()` describes its output."""
    known = [file.name for file in pkgutil.iter_modules(__path__) if not file.name.startswith("_")]
    if settings.name not in known:
        raise unknown("neck", settings.name, known)
    return importlib.import_module(f".{settings.name}", __name__).Neck(settings, maps)
