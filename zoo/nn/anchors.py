"""Anchor boxes, computed only at the indices that are asked for."""

import torch
from torch import Tensor

from ..registry.settings import AnchorSettings
from .part import Part


class Anchors(Part):
    read_only = ("sizes", "aspect_ratios", "settings")

    def __init__(self, settings: AnchorSettings) -> None:
        super().__init__()
        self.settings = settings
        self.sizes, self.aspect_ratios = settings.sizes, settings.ratios  # per level, as in torchvision
        levels = zip(settings.sizes, settings.ratios, strict=True)
        self.base = [_base_anchors(sizes, ratios, settings.in_whole_pixels) for sizes, ratios in levels]
        self.strides = list(settings.strides) or [0 for _ in settings.sizes]  # 0: inferred from the image
        del self.base[: settings.skipped_levels], self.strides[: settings.skipped_levels]

    def num_anchors_per_location(self) -> list[int]:
        return [len(level) for level in self.base]

    def forward(self, level: int, index: Tensor, features: Tensor, images: Tensor) -> Tensor:
        """Return the anchors [..., 4] at `index` [...], a flat index into the level's [H, W, anchors per cell]."""
        base = torch.tensor(self.base[level], device=index.device)
        cell = index // base.size(0)
        row = cell // features.size(3)
        x_stride = y_stride = self.strides[level]
        if x_stride == 0:  # rounded down, as torchvision's weights expect: 61, not 64, on the top level at 800 px
            x_stride = images.size(3) // features.size(3)
            y_stride = images.size(2) // features.size(2)
        x = (cell - row * features.size(3)) * x_stride
        y = row * y_stride
        anchor_in_cell = index - cell * base.size(0)
        return base[anchor_in_cell] + torch.stack([x, y, x, y], -1).float()


def _base_anchors(sizes: tuple[float, ...], ratios: tuple[float, ...], in_whole_pixels: bool) -> list[list[float]]:
    """Return one box centred on the origin for each aspect ratio (height / width) and each size."""
    sqrt_ratios = torch.tensor(ratios).sqrt()[:, None]
    sides = torch.tensor(sizes)
    widths = 1 / sqrt_ratios * sides
    heights = sqrt_ratios * sides
    half_sizes = torch.stack([widths, heights], 2).flatten(0, 1) / 2
    boxes = torch.cat([-half_sizes, half_sizes], 1)
    return (boxes.round() if in_whole_pixels else boxes).tolist()
