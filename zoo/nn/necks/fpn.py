"""The feature pyramid network (Lin et al., 2017)."""

import torch.nn.functional as F
from torch import Tensor, nn

from ...errors import ZooError
from ...registry.settings import NeckSettings
from ..layers import conv_block
from ..part import Part
from . import Levels, MapShape


class Neck(Part):
    """The skipped levels are not computed. They keep their layers, so that the state dict stays the same."""

    read_only = ("channels", "strides", "skipped")

    def __init__(self, settings: NeckSettings, maps: list[MapShape]) -> None:
        super().__init__()
        if settings.skipped_levels >= len(maps):
            raise ZooError(f"skipped_levels must be under {len(maps)}, the number of this backbone's maps.")
        self.channels = width = settings.channels
        self.strides = [each.stride for each in maps]
        self.skipped = settings.skipped_levels
        norm = settings.norm
        self.inner_blocks = nn.ModuleList(conv_block(each.channels, width, 1, norm, relu=False) for each in maps)
        self.layer_blocks = nn.ModuleList(conv_block(width, width, 3, norm, relu=False) for _ in maps)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_uniform_(layer.weight, a=1)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)
        for blocks in (self.inner_blocks, self.layer_blocks):
            blocks[: self.skipped].requires_grad_(False)

    def levels(self) -> Levels:
        pooled = {str(i): stride for i, stride in enumerate(self.strides) if i >= self.skipped}
        return Levels(self.channels, [*pooled, "pool"], pooled)

    def forward(self, maps: list[Tensor]) -> dict[str, Tensor]:
        merged: list[Tensor] = []
        for i, lateral in enumerate(self.inner_blocks):
            merged.append(lateral(maps[i]) if i >= self.skipped else maps[i])
        for i in range(len(merged) - 2, self.skipped - 1, -1):
            # Images are padded to the coarsest stride, so the factor is exact; ONNX Runtime is faster for knowing it.
            factor = float(self.strides[i + 1] // self.strides[i])
            merged[i] = merged[i].add_(F.interpolate(merged[i + 1], scale_factor=factor))
        levels: dict[str, Tensor] = {}
        for i, smooth in enumerate(self.layer_blocks):
            if i >= self.skipped:
                levels[str(i)] = smooth(merged[i])
        levels["pool"] = levels[str(len(merged) - 1)][:, :, ::2, ::2]  # for the RPN alone
        return levels
