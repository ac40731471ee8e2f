"""The feature pyramid network (Lin et al., 2017)."""

import torch.nn.functional as F
from torch import Tensor, nn

from ...registry.settings import NeckSettings
from ..layers import conv_block
from . import MapShape
from ._pyramid import Pyramid


class Neck(Pyramid):
    def __init__(self, settings: NeckSettings, maps: list[MapShape]) -> None:
        super().__init__(settings, [shape.stride for shape in maps])
        width, norm = settings.channels, settings.norm
        self.inner_blocks = nn.ModuleList(conv_block(shape.channels, width, 1, norm, relu=False) for shape in maps)
        self.layer_blocks = nn.ModuleList(conv_block(width, width, 3, norm, relu=False) for _ in maps)
        self._add_extra_levels(settings, maps[-1].channels)
        self._initialise()
        for blocks in (self.inner_blocks, self.layer_blocks):
            blocks[: self.skipped].requires_grad_(False)

    def forward(self, maps: list[Tensor]) -> dict[str, Tensor]:
        return self._with_extra_levels(self._top_down(maps), maps[-1])

    def _top_down(self, maps: list[Tensor]) -> dict[str, Tensor]:
        """Merge the backbone's maps from coarse to fine, and return the levels [B, C, H, W] that are not skipped."""
        merged: list[Tensor] = []
        for i, lateral in enumerate(self.inner_blocks):
            merged.append(lateral(maps[i]) if i >= self.skipped else maps[i])
        for i in range(len(merged) - 2, self.skipped - 1, -1):
            # Images are padded to the coarsest stride, so the factor is exact; ONNX Runtime is faster for knowing it.
            factor = float(self.strides[i + 1] // self.strides[i])
            merged[i] = merged[i].add_(F.interpolate(merged[i + 1], scale_factor=factor))
        levels: dict[str, Tensor] = {}
        for i, output_conv in enumerate(self.layer_blocks):
            if i >= self.skipped:
                levels[str(i)] = output_conv(merged[i])
        return levels
