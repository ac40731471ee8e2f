"""The sampling of a deformable convolution (Dai et al., 2017; Zhu et al., 2019).

ONNX has DeformConv only from opset 19, and few runtimes follow it. Here each cell's nine samples are laid out as a
3×3 patch, so that an ordinary convolution with a stride of 3 does the rest.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from .boxes import at_least_float32
from .edge.capture import to_edge
from .target import to_onnx


def deformed_patches(maps: Tensor, offsets: Tensor, shares: Tensor | None, stride: int, dilation: int) -> Tensor:
    """Samples maps [B, C, H, W] for a 3×3 kernel that is padded to keep their size. Gives [B, C, 3h, 3w].

    `offsets` [B, G * 18, h, w] and `shares` [B, G * 9, h, w] are torchvision's `offset` and `mask`, for G groups.
    """
    batch, channels, height, width = maps.shape
    groups, new_height, new_width = offsets.size(1) // 18, offsets.size(2), offsets.size(3)
    offsets = at_least_float32(offsets)
    y = _usual_places(new_height, stride, dilation, maps)[:, None] + _as_patches(offsets[:, 0::2])
    x = _usual_places(new_width, stride, dilation, maps) + _as_patches(offsets[:, 1::2])

    # A table has a row for each cell of each group. A border of zeros stands for all that lies outside.
    padded = F.pad(at_least_float32(maps), [1, 1, 1, 1])
    table = padded.reshape(batch * groups, channels // groups, -1).transpose(1, 2).reshape(-1, channels // groups)
    rows, row_weights = _neighbours(y, height)
    columns, column_weights = _neighbours(x, width)
    first_rows = torch.arange(batch * groups, device=maps.device)[:, None, None] * (height + 2)
    if shares is not None:
        row_weights = [each * _as_patches(shares) for each in row_weights]
    index: list[Tensor] = []
    weights: list[Tensor] = []
    for down in range(2):
        for across in range(2):
            index.append(((first_rows + rows[down]) * (width + 2) + columns[across]).flatten())
            weights.append((row_weights[down] * column_weights[across]).flatten())

    samples = _weighted_rows(table, index, weights).view(batch, groups, -1, channels // groups).transpose(1, 2)
    return samples.reshape(batch, 3 * new_height, 3 * new_width, channels).permute(0, 3, 1, 2).to(maps.dtype)


def _usual_places(count: int, stride: int, dilation: int, like: Tensor) -> Tensor:
    """Gives where an ordinary convolution reads along one axis: three places for each of its cells."""
    centres = torch.arange(count, device=like.device)[:, None] * stride
    return (centres + torch.arange(-1, 2, device=like.device) * dilation).flatten().float()


def _as_patches(values: Tensor) -> Tensor:
    """Turns [B, G * 9, h, w] into [B * G, 3h, 3w]."""
    height, width = values.size(2), values.size(3)
    return values.reshape(-1, 3, 3, height, width).permute(0, 3, 1, 4, 2).reshape(-1, 3 * height, 3 * width)


def _neighbours(places: Tensor, length: int) -> tuple[list[Tensor], list[Tensor]]:
    """Gives the two cells around each place, as numbered with the border, and their weights."""
    last = torch.full([], length + 1, dtype=places.dtype, device=places.device)
    at = torch.minimum((places + 1).relu(), last)
    low = torch.minimum(at.floor(), last - 1)
    return [low.long(), low.long() + 1], [1 - (at - low), at - low]


def _weighted_rows(table: Tensor, index: list[Tensor], weights: list[Tensor]) -> Tensor:
    if not torch.jit.is_scripting():
        if to_onnx() or to_edge() or table.is_mps:  # MPS has no embedding_bag before torch 2.10
            parts = [table.index_select(0, rows) * shares[:, None] for rows, shares in zip(index, weights, strict=True)]
            return sum(parts[1:], parts[0])
    return F.embedding_bag(torch.stack(index, 1), table, mode="sum", per_sample_weights=torch.stack(weights, 1))
