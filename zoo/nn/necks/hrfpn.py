"""HRNet's pyramid (Wang et al., 2020): the maps are concatenated at the finest size, then average-pooled per level."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...errors import ZooError
from ...ops.target import opaque_size
from ...registry.settings import NeckSettings
from ..layers import conv_block
from . import Levels, MapShape
from ._pyramid import Pyramid


class Neck(Pyramid):
    def __init__(self, settings: NeckSettings, maps: list[MapShape]) -> None:
        if (settings.extra_levels, settings.extra_source) != (1, "pool"):
            raise ZooError("neck = hrfpn always has one extra level, which is pooled.")
        super().__init__(settings, [shape.stride for shape in maps])
        width, norm = settings.channels, settings.norm
        total_channels = sum(shape.channels for shape in maps)
        self.reduction = conv_block(total_channels, width, 1, norm, relu=False)
        self.layer_blocks = nn.ModuleList(conv_block(width, width, 3, norm, relu=False) for _ in range(len(maps) + 1))
        self._initialise()
        self.layer_blocks[: self.skipped].requires_grad_(False)

    def levels(self) -> Levels:
        pooled = {str(i): stride for i, stride in enumerate(self.strides) if i >= self.skipped}
        return Levels(self.channels, [*pooled, str(len(self.strides))], pooled)

    def forward(self, maps: list[Tensor]) -> dict[str, Tensor]:
        upsampled = [maps[0]]
        for i in range(1, len(maps)):
            factor = float(self.strides[i] // self.strides[0])
            upsampled.append(F.interpolate(maps[i], scale_factor=factor, mode="bilinear"))
        x = self.reduction(torch.cat(upsampled, 1))
        levels: dict[str, Tensor] = {}
        for i, output_conv in enumerate(self.layer_blocks):
            if i > 0:
                x = F.avg_pool2d(x, 2) if i < len(maps) else _halve(x)
            if i >= self.skipped:
                levels[str(i)] = output_conv(x)
        return levels


def _halve(x: Tensor) -> Tensor:
    """Average-pool a feature map of any size by 2. An odd last row or column is dropped, unless it is the only one."""
    height = opaque_size(max(x.size(2) // 2, 1))
    width = opaque_size(max(x.size(3) // 2, 1))
    # Padding and then cropping serves every size without a branch, which an export would fix to one of them.
    pooled = F.avg_pool2d(F.pad(x, [0, 1, 0, 1]), 2)
    rows = pooled.index_select(2, torch.arange(height, device=x.device))
    return rows.index_select(3, torch.arange(width, device=x.device))
