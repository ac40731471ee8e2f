"""The backbones that other projects' checkpoints need, beside those that torchvision has by name."""

from typing import NamedTuple

RESNET_BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}
RESNEXT = r"resnext(50|101|152)_([1-9]\d?)x([1-9]\d?)d"  # the depth, the groups, and the width of each


class SwinSize(NamedTuple):
    channels: int
    depths: tuple[int, ...]
    window: int


SWINS = {
    "mmdet/swin_tiny": SwinSize(96, (2, 2, 6, 2), 7),
    "mmdet/swin_small": SwinSize(96, (2, 2, 18, 2), 7),
    "mmdet/swin_base": SwinSize(128, (2, 2, 18, 2), 7),
    "mmdet/swin_large": SwinSize(192, (2, 2, 18, 2), 7),
    "mmdet/swin_base_window12": SwinSize(128, (2, 2, 18, 2), 12),
    "mmdet/swin_large_window12": SwinSize(192, (2, 2, 18, 2), 12),
}
# torchvision's, with a layer norm on each map.
CONVNEXTS = tuple(f"mmdet/convnext_{size}" for size in ("tiny", "small", "base", "large"))
