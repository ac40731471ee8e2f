"""The names and sizes of the backbones that imported checkpoints need, beyond those that torchvision has by name."""

from typing import NamedTuple

RESNET_BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}
RESNEXT = r"resnext(50|101|152)_([1-9]\d?)x([1-9]\d?)d"  # the depth, the groups, and the width of each

# The layer at which each stage begins. `returned_layers` counts these, and by default takes the last two.
MOBILENET_STAGES = {
    "mobilenet_v2": ("2", "4", "7", "14", "18"),
    "mobilenet_v3_small": ("1", "2", "4", "9", "12"),
    "mobilenet_v3_large": ("2", "4", "7", "13", "16"),
}
MOBILENET_V4 = "mobilenet_v4_small"
HRNETS = {f"hrnetv2_w{width}": width for width in (18, 30, 32, 40, 44, 48, 64)}


class RegNetSize(NamedTuple):
    """The parameters of the RegNet paper."""

    depth: int
    w_0: int
    w_a: float
    w_m: float
    group_width: int
    se_ratio: float | None = None


# As pycls, the original repository, builds them. torchvision rounds some of the widths differently.
REGNETS = {
    "pycls/regnetx_400mf": RegNetSize(22, 24, 24.48, 2.54, 16),
    "pycls/regnetx_800mf": RegNetSize(16, 56, 35.73, 2.28, 16),
    "pycls/regnetx_1.6gf": RegNetSize(18, 80, 34.01, 2.25, 24),
    "pycls/regnetx_3.2gf": RegNetSize(25, 88, 26.31, 2.25, 48),
    "pycls/regnetx_4.0gf": RegNetSize(23, 96, 38.65, 2.43, 40),
    "pycls/regnetx_6.4gf": RegNetSize(17, 184, 60.83, 2.07, 56),
    "pycls/regnetx_8.0gf": RegNetSize(23, 80, 49.56, 2.88, 120),
    "pycls/regnetx_12gf": RegNetSize(19, 168, 73.36, 2.37, 112),
    "pycls/regnety_4.0gf": RegNetSize(22, 96, 31.41, 2.24, 64, 0.25),
}


class ViTSize(NamedTuple):
    channels: int
    depth: int
    heads: int


VIT_SIZES = {
    "tiny": ViTSize(192, 12, 3),
    "small": ViTSize(384, 12, 6),
    "base": ViTSize(768, 12, 12),
    "large": ViTSize(1024, 24, 16),
    "huge": ViTSize(1280, 32, 16),
}
VITDETS = {f"vitdet_{name}": size for name, size in VIT_SIZES.items()}
VITDET_WINDOW = 14
DOCUMENT_VITS = {f"{kind}_{name}": VIT_SIZES[name] for kind in ("dit", "layoutlmv3") for name in ("base", "large")}
DOCUMENT_VIT_OUT_BLOCKS = {12: (3, 5, 7, 11), 24: (7, 11, 15, 23)}  # by depth, the blocks that output feature maps


def is_resnet(name: str) -> bool:
    return name.startswith(("resnet", "resnext", "wide_resnet"))


def windowed_blocks(depth: int) -> list[int]:
    """Return the indices of a ViTDet's blocks with window attention. The last block of each quarter is global."""
    blocks_per_quarter = depth // 4
    return [index for index in range(depth) if (index + 1) % blocks_per_quarter != 0]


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
# torchvision's ConvNeXts, with a layer norm on each feature map.
CONVNEXT_SIZES = {  # the first stage's channels, and the third's depth
    (96, 9): "mmdet/convnext_tiny",
    (96, 27): "mmdet/convnext_small",
    (128, 27): "mmdet/convnext_base",
    (192, 27): "mmdet/convnext_large",
}
CONVNEXTS = tuple(CONVNEXT_SIZES.values())
