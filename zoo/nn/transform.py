"""Resizing, normalising and padding."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.models.detection.image_list import ImageList

from ..errors import ZooError
from ..ops.resize import resize
from ..ops.target import opaque_size
from ..registry.image_sizes import resized_size
from ..registry.settings import TransformSettings
from .band_scaling import BandScaling
from .part import Part


class Transform(Part):
    stored_as = (
        *((name, name) for name in ("min_size", "max_size", "fixed_size", "image_mean", "image_std", "size_divisible")),
        ("antialias", "resize_antialias"),
        ("resizes", "resize"),
    )
    fixed_size: list[int]  # a width and a height, or empty

    def __init__(self, settings: TransformSettings) -> None:
        super().__init__()
        self.min_size = settings.min_size
        self.max_size = settings.max_size
        self.fixed_size = list(settings.fixed_size)
        self.resizes = settings.resize
        self.pads_to_square = settings.pad_to_square
        self.image_mean = list(settings.image_mean)
        self.image_std = list(settings.image_std)
        self.size_divisible = settings.size_divisible
        self.rounds_to_nearest = settings.rounding == "nearest"
        self.antialias = settings.antialias
        self.gives_bgr = settings.channel_order == "bgr"
        self.reversed_channels = list(reversed(range(settings.in_channels)))
        self.band_scaling = BandScaling(settings) if settings.band_ranges else None

    def __call__(self, images: Any, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, or behave as torchvision's transform when called with that one's arguments."""
        if args and isinstance(args[0], int | torch.SymInt):
            return super().__call__(images, *args, **kwargs)
        return self._as_torchvision(images, *args, **kwargs)

    def _as_torchvision(
        self, images: Sequence[Tensor], targets: Sequence[Mapping[str, Tensor]] | None = None
    ) -> tuple[ImageList, None]:
        if targets is not None:
            raise ZooError("The model resizes targets by itself: call model(images, targets).")
        resized = [self(image[None], self.min_size[-1]) for image in images]
        image_sizes = [(image.size(2), image.size(3)) for image in resized]
        return ImageList(self.batched(resized), image_sizes), None

    def forward(self, images: Tensor, min_size: int, white: float = 1.0) -> Tensor:
        """Resize and normalise images [B, C, H, W], whose values go from 0 to `white` or over the band ranges."""
        if self.band_scaling is not None:
            images = self.band_scaling(images)
            white = 1.0
        if len(self.fixed_size) > 0:
            size = [self.fixed_size[1], self.fixed_size[0]]
        elif self.resizes:
            size = resized_size(images.size(2), images.size(3), min_size, self.max_size, self.rounds_to_nearest)
        else:
            return self.normalise(images, white)
        size = [opaque_size(side) for side in size]
        return self.normalise(resize(images, size, self.antialias), white)

    def normalise(self, images: Tensor, white: float = 1.0) -> Tensor:
        """Normalise images [B, C, H, W] from 0 to `white`, and put their channels in the backbone's order."""
        mean = torch.tensor(self.image_mean, dtype=images.dtype, device=images.device)[:, None, None]
        std = torch.tensor(self.image_std, dtype=images.dtype, device=images.device)[:, None, None]
        images = (images - mean * white) / (std * white)
        if self.gives_bgr:
            images = images.index_select(1, torch.tensor(self.reversed_channels, device=images.device))
        return images

    def batched(self, images: list[Tensor]) -> Tensor:
        """Pad images [1, C, H, W] to one size, and concatenate them."""
        height = max([image.size(2) for image in images])
        width = max([image.size(3) for image in images])
        return torch.cat([self.pad(image, height, width) for image in images])

    def pad(self, images: Tensor, height: int, width: int) -> Tensor:
        """Zero-pad the bottom and the right to at least `height` and `width`, in multiples of `size_divisible`."""
        if self.pads_to_square:
            height = width = max(self.max_size, max(height, width))
        step = self.size_divisible
        height = opaque_size((height + step - 1) // step) * step
        width = opaque_size((width + step - 1) // step) * step
        return F.pad(images, [0, width - images.size(3), 0, height - images.size(2)])


def size_of(images: Tensor) -> Tensor:
    """Return the (width, height) of [..., H, W] as a float32 tensor."""
    width = torch.full([], images.size(-1), dtype=torch.float32, device=images.device)
    height = torch.full([], images.size(-2), dtype=torch.float32, device=images.device)
    return torch.stack([width, height])
