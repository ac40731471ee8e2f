"""The feature pyramid with a further path from fine to coarse (Liu et al., 2018)."""

from torch import Tensor, nn

from ...errors import ZooError
from ...registry.settings import NeckSettings
from ..layers import conv_block
from . import MapShape, fpn


class Neck(fpn.Neck):
    def __init__(self, settings: NeckSettings, maps: list[MapShape]) -> None:
        if settings.skipped_levels:
            raise ZooError("skipped_levels cannot be used with neck = pafpn, whose coarser levels read the finest.")
        super().__init__(settings, maps)
        width, norm = settings.channels, settings.norm
        self.down_blocks = nn.ModuleList(conv_block(width, width, 3, norm, relu=False, stride=2) for _ in maps[1:])
        self.output_blocks = nn.ModuleList(conv_block(width, width, 3, norm, relu=False) for _ in maps[1:])
        self._initialise()

    def forward(self, maps: list[Tensor]) -> dict[str, Tensor]:
        levels = self._top_down(maps)
        for i, downsample in enumerate(self.down_blocks):
            levels[str(i + 1)] = levels[str(i + 1)] + downsample(levels[str(i)])
        for i, output_conv in enumerate(self.output_blocks):
            levels[str(i + 1)] = output_conv(levels[str(i + 1)])
        return self._with_extra_levels(levels, maps[-1])
