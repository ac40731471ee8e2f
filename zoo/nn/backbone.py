"""A backbone under a feature pyramid (Lin et al., 2017)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import ZooError, first_line
from .layers import conv_block
from .part import Part

PROBE_SIDE = 64


class FeaturePyramid(Part):
    read_only = ("strides", "skipped")

    def __init__(
        self, channels: Sequence[int], strides: Sequence[int], width: int, norm: str, skipped: int = 0
    ) -> None:
        """The `skipped` finest levels keep their layers, so that the state dict is the same, and are not computed."""
        super().__init__()
        if skipped >= len(strides):
            raise ZooError(f"skipped_levels must be under {len(strides)}, the number of this backbone's maps.")
        self.strides = list(strides)
        self.skipped = skipped
        self.inner_blocks = nn.ModuleList(conv_block(each, width, 1, norm, relu=False) for each in channels)
        self.layer_blocks = nn.ModuleList(conv_block(width, width, 3, norm, relu=False) for _ in channels)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_uniform_(layer.weight, a=1)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)
        for blocks in (self.inner_blocks, self.layer_blocks):
            blocks[:skipped].requires_grad_(False)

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


class Backbone(Part):
    read_only = ("out_channels",)

    def __init__(self, body: nn.Module, width: int, norm: str, skipped: int = 0) -> None:
        super().__init__()
        channels, strides = _probe(body)
        self.body = body
        self.fpn = FeaturePyramid(channels, strides, width, norm, skipped)
        self.out_channels = width

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return self.fpn(self.body(images))


def _probe(body: nn.Module) -> tuple[list[int], list[int]]:
    """The channels and strides of a backbone's maps."""
    try:
        with torch.no_grad():
            maps = body.eval()(torch.zeros(1, 3, PROBE_SIDE, PROBE_SIDE))
    except (AssertionError, RuntimeError) as error:
        raise ZooError(f"backbone: it must take images of any size, and fails on one: {first_line(error)}") from error
    body.train()
    if not isinstance(maps, list) or not maps or not all(isinstance(m, Tensor) and m.ndim == 4 for m in maps):
        raise ZooError("backbone: it must return a list of [batch, channels, height, width] feature maps.")
    strides = [PROBE_SIDE / m.size(2) for m in maps]
    if strides != sorted(strides) or not set(strides) <= {1, 2, 4, 8, 16, 32}:
        raise ZooError(f"backbone: its strides must be powers of two that rise to 32 at most, not {strides}.")
    return [m.size(1) for m in maps], [int(stride) for stride in strides]
