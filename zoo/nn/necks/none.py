"""No neck: the detector reads the backbone's last map alone, as the first Faster R-CNN did."""

from torch import Tensor

from ...registry.settings import NeckSettings
from ..part import Part
from . import Levels, MapShape


class Neck(Part):
    def __init__(self, settings: NeckSettings, maps: list[MapShape]) -> None:
        super().__init__()
        self._channels, self._stride, _ = maps[-1]

    def levels(self) -> Levels:
        return Levels(self._channels, ["0"], {"0": self._stride})

    def forward(self, maps: list[Tensor]) -> dict[str, Tensor]:
        return {"0": maps[-1]}
