"""Resizing, normalising and padding."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.resize import resize
from ..ops.target import plain_size
from ..registry.image_sizes import resized_size
from ..registry.settings import TransformSettings
from .part import Part


class Transform(Part):
    stored_as = (
        *((name, name) for name in ("min_size", "max_size", "image_mean", "image_std", "size_divisible")),
        ("antialias", "resize_antialias"),
    )

    def __init__(self, settings: TransformSettings) -> None:
        super().__init__()
        self.min_size = settings.min_size
        self.max_size = settings.max_size
        self.image_mean = list(settings.image_mean)
        self.image_std = list(settings.image_std)
        self.size_divisible = settings.size_divisible
        self.rounds_to_nearest = settings.rounding == "nearest"
        self.antialias = settings.antialias
        self.gives_bgr = settings.channel_order == "bgr"
        self.reversed_channels = list(reversed(range(settings.in_channels)))

    def forward(self, images: Tensor, min_size: int, white: float = 1.0) -> Tensor:
        """Resizes and normalises images [B, C, H, W], whose values go from 0 to `white`."""
        size = resized_size(images.size(2), images.size(3), min_size, self.max_size, self.rounds_to_nearest)
        return self.normalise(resize(images, [plain_size(side) for side in size], self.antialias), white)

    def normalise(self, images: Tensor, white: float = 1.0) -> Tensor:
        mean = torch.tensor(self.image_mean, dtype=images.dtype, device=images.device)[:, None, None]
        std = torch.tensor(self.image_std, dtype=images.dtype, device=images.device)[:, None, None]
        images = (images - mean * white) / (std * white)
        if self.gives_bgr:
            images = images.index_select(1, torch.tensor(self.reversed_channels, device=images.device))
        return images

    def pad(self, images: Tensor, height: int, width: int) -> Tensor:
        """Adds zeros below and to the right, up to the first multiples of the stride that hold this size."""
        step = self.size_divisible
        height, width = [plain_size((side + step - 1) // step) * step for side in [height, width]]
        return F.pad(images, [0, width - images.size(3), 0, height - images.size(2)])


def size_of(images: Tensor) -> Tensor:
    """Gives the width and height of [..., H, W], as a float32 tensor."""
    return torch.stack(
        [torch.full([], images.size(axis), dtype=torch.float32, device=images.device) for axis in [-1, -2]]
    )
