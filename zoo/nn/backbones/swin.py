"""The Swin Transformer (Liu et al., 2021) as mmdetection runs it.

torchvision's stops shifting its windows on a small map, so it gives other results and exports for one size only.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...registry.backbone_names import SWINS
from ...registry.settings import BackboneSettings
from ..windows import Windows, partition_windows, windows_of
from . import check_no_download

HEAD_WIDTH = 32


class WindowAttention(nn.Module):
    """Attention within windows of `side` × `side` cells, with a learnt bias for each relative position."""

    offsets: Tensor

    def __init__(self, channels: int, side: int, is_shifted: bool) -> None:
        super().__init__()
        self.heads = channels // HEAD_WIDTH
        self.head_width = HEAD_WIDTH
        self.is_shifted = is_shifted
        self.qkv = nn.Linear(channels, 3 * channels)
        self.proj = nn.Linear(channels, channels)
        span = 2 * side - 1  # the relative positions along one axis
        self.relative_position_bias_table = nn.Parameter(torch.randn(span**2, self.heads) * 0.02)
        # For each pair of cells in a window, the table's row for their relative position.
        position = (torch.arange(side)[:, None] * span + torch.arange(side)).flatten()
        self.register_buffer("offsets", position[:, None] - position + position[-1], persistent=False)

    def forward(self, x: Tensor, windows: Windows) -> Tensor:
        """Apply self-attention within each window, to cells [B, cells, C]."""
        num_windows, window_area = windows.cells.shape
        batch = x.size(0)
        grouped = partition_windows(x, windows)
        qkv = self.qkv(grouped.flatten(0, 1)).view(batch, num_windows, window_area, 3, self.heads, self.head_width)
        queries, keys, values = qkv.permute(3, 0, 1, 4, 2, 5).unbind(0)  # each [B, W, heads, S, width]
        logits = (queries * self.head_width**-0.5) @ keys.transpose(3, 4)  # [B, W, heads, S, S]
        logits = logits + self.relative_position_bias_table[self.offsets].permute(2, 0, 1)
        if self.is_shifted:
            logits = logits + windows.penalty
        attended = logits.softmax(4).to(values.dtype) @ values
        attended = attended.transpose(2, 3).reshape(batch, num_windows * window_area, x.size(2))
        attended = attended.index_select(1, windows.places)  # back in row-major order, without the padding
        return self.proj(attended.flatten(0, 1)).view(x.shape)


class SwinBlock(nn.Module):
    def __init__(self, channels: int, side: int, is_shifted: bool) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(channels)
        self.attention = WindowAttention(channels, side, is_shifted)
        self.norm2 = nn.LayerNorm(channels)
        self.mlp = nn.Sequential(nn.Linear(channels, 4 * channels), nn.GELU(), nn.Linear(4 * channels, channels))

    def forward(self, x: Tensor, windows: Windows) -> Tensor:
        x = x + self.attention(self.norm1(x), windows)
        # On a matrix, a linear layer exports as Gemm, which can run in reduced precision.
        return x + self.mlp(self.norm2(x).flatten(0, 1)).view(x.shape)


class PatchEmbedding(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.projection = nn.Conv2d(3, channels, 4, 4)
        self.norm = nn.LayerNorm(channels)

    def forward(self, images: Tensor) -> Tensor:
        """Embed the 4×4 patches of images [B, 3, H, W] as [B, H / 4, W / 4, C]."""
        return self.norm(self.projection(images).permute(0, 2, 3, 1))


class PatchMerging(nn.Module):
    """Halve the sides of [B, H, W, C], which are even, since images are padded to the coarsest stride."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(2 * channels)
        self.reduction = nn.Linear(2 * channels, channels, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        patches = x.reshape(x.size(0), x.size(1) // 2, 2, x.size(2) // 2, 2, x.size(3))
        patches = patches.permute(0, 1, 3, 5, 2, 4).flatten(3)
        return self.reduction(self.norm(patches))


class SwinStage(nn.Module):
    def __init__(self, downsample: nn.Module, channels: int, depth: int, side: int) -> None:
        super().__init__()
        self.side = side
        self.downsample = downsample
        self.blocks = nn.ModuleList(SwinBlock(channels, side, is_shifted=index % 2 == 1) for index in range(depth))
        self.norm = nn.LayerNorm(channels)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the next stage's input [B, H, W, C], and the feature map [B, C, H, W]."""
        x = self.downsample(x)
        height, width = x.size(1), x.size(2)
        layouts = [windows_of(height, width, self.side, shift, x.device) for shift in [0, self.side // 2]]
        x = x.flatten(1, 2)
        for index, block in enumerate(self.blocks):
            x = block(x, layouts[index % 2])
        x = x.unflatten(1, [height, width])
        return x, self.norm(x).permute(0, 3, 1, 2)


class Swin(nn.Module):
    def __init__(self, channels: int, depths: Sequence[int], window: int) -> None:
        super().__init__()
        self.stages = nn.ModuleList([SwinStage(PatchEmbedding(channels), channels, depths[0], window)])
        for depth in depths[1:]:
            channels *= 2
            self.stages.append(SwinStage(PatchMerging(channels), channels, depth, window))

    def forward(self, x: Tensor) -> list[Tensor]:
        maps: list[Tensor] = []
        for stage in self.stages:
            x, features = stage(x)
            maps.append(features)
        return maps


def names() -> list[str]:
    return list(SWINS)


def build(settings: BackboneSettings, pretrained: bool) -> nn.Module | None:
    if settings.name not in SWINS:
        return None
    check_no_download(settings.name, pretrained)
    return Swin(*SWINS[settings.name])
