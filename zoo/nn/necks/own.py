"""The neck is inside the user's own backbone, whose maps are the levels."""

from torch import Tensor

from ...errors import ZooError
from ...registry.settings import NeckSettings
from ..part import Part
from . import Levels, MapShape


class Neck(Part):
    def __init__(self, settings: NeckSettings, maps: list[MapShape]) -> None:
        super().__init__()
        channels = [shape.channels for shape in maps]
        if len(set(channels)) > 1:
            raise ZooError(f"backbone: the RPN reads all its maps, so they need the same channels, not {channels}.")
        if settings.skipped_levels:
            raise ZooError("skipped_levels is for our own pyramids, and this one is inside your backbone.")
        self.names = [shape.name for shape in maps]
        self._channels = channels[0]
        self._strides = {shape.name: shape.stride for shape in maps}

    def levels(self) -> Levels:
        return Levels(self._channels, self.names, self._strides)

    def forward(self, maps: list[Tensor]) -> dict[str, Tensor]:
        return {name: maps[index] for index, name in enumerate(self.names)}
