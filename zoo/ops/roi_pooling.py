"""RoIAlign and RoIPool, with torchvision's arguments.

Both read a channels-last feature map as a table with one row per pixel. Each output bin is then a weighted sum, or
the maximum, of a few rows: one `embedding_bag`, which is plain ATen and runs along the channels.
"""

from typing import Any

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor
from torch.jit.annotations import BroadcastingList2

from .boxes import at_least_float32
from .target import has_native_kernels, to_onnx, to_program


def roi_align(
    input: Tensor,
    boxes: Tensor | list[Tensor],
    output_size: BroadcastingList2[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """Averages bilinear samples of input [B, C, H, W] over the bins of each box, giving [K, C, height, width].

    `boxes` is [K, 5], each row led by its image's index, or one [N, 4] tensor per image. A `sampling_ratio` of zero
    or less takes about one sample per pixel. `aligned` puts pixel centres at half-integers.
    """
    rois = as_rois(boxes)
    height, width = pair(output_size)
    if not torch.jit.is_scripting():
        if to_onnx():
            attributes: dict = {
                "coordinate_transformation_mode": "half_pixel" if aligned else "output_half_pixel",
                "mode": "avg",
                "output_height": height,
                "output_width": width,
                "sampling_ratio": max(sampling_ratio, 0),
                "spatial_scale": float(spatial_scale),
            }
            inputs = (input, rois[:, 1:], rois[:, 0].long())
            shape = (rois.size(0), input.size(1), height, width)
            return torch.onnx.ops.symbolic("RoiAlign", inputs, attributes, dtype=input.dtype, shape=shape)
        if has_native_kernels(input):
            exact = at_least_float32(input)
            options = ((height, width), spatial_scale, sampling_ratio, aligned)
            return torchvision.ops.roi_align(exact, rois.to(exact.dtype), *options).to(input.dtype)
    corners = rois[:, 1:] * spatial_scale - (0.5 if aligned else 0.0)
    sides = corners[:, 2:] - corners[:, :2]
    if not aligned:
        sides = sides.clamp(min=1.0)
    rows, row_weights = _taps(corners[:, 1], sides[:, 1], height, sampling_ratio, input.size(2))
    columns, column_weights = _taps(corners[:, 0], sides[:, 0], width, sampling_ratio, input.size(3))
    table = _table(input)
    if sampling_ratio <= 0:
        rows = (rows + rois[:, 0, None, None].long() * input.size(2)) * input.size(3)
        return _ragged_sums(table, rows, row_weights, columns, column_weights).to(input.dtype)
    bags = _bags(input, rois, rows, columns)
    weights = (row_weights[:, :, None, :, None] * column_weights[:, None, :, None, :]).reshape(bags.shape)
    pooled = F.embedding_bag(bags, table, mode="sum", per_sample_weights=weights.to(table.dtype))
    return pooled.view(rois.size(0), height, width, input.size(1)).permute(0, 3, 1, 2).to(input.dtype)


def roi_pool(
    input: Tensor,
    boxes: Tensor | list[Tensor],
    output_size: BroadcastingList2[int],
    spatial_scale: float = 1.0,
) -> Tensor:
    """Gives the maximum in each bin of each box, with corners rounded to whole pixels. A bin outside the map is 0."""
    rois = as_rois(boxes)
    height, width = pair(output_size)
    if not torch.jit.is_scripting():
        if to_onnx():
            attributes: dict = {"pooled_shape": [height, width], "spatial_scale": float(spatial_scale)}
            shape = (rois.size(0), input.size(1), height, width)
            return torch.onnx.ops.symbolic("MaxRoiPool", (input, rois), attributes, dtype=input.dtype, shape=shape)
        if has_native_kernels(input):
            exact = at_least_float32(input)
            return torchvision.ops.roi_pool(exact, rois.to(exact.dtype), (height, width), spatial_scale).to(input.dtype)
    corners = rois[:, 1:] * spatial_scale
    corners = (corners + 0.5 * corners.sign()).trunc()  # halves go away from zero, as in C
    rows, rows_filled = _windows(corners[:, 1], corners[:, 3], height, input.size(2))
    columns, columns_filled = _windows(corners[:, 0], corners[:, 2], width, input.size(3))
    pooled = F.embedding_bag(_bags(input, rois, rows, columns), _table(input), mode="max")
    pooled = pooled.view(rois.size(0), height, width, input.size(1)).permute(0, 3, 1, 2).to(input.dtype)
    return pooled.masked_fill(~(rows_filled[:, None, :, None] & columns_filled[:, None, None, :]), 0.0)


def as_rois(boxes: Tensor | list[Tensor]) -> Tensor:
    """Gives the boxes as [K, 5] rows, each led by its image's index."""
    if isinstance(boxes, Tensor):
        if boxes.dim() != 2 or boxes.size(1) != 5:
            raise ValueError(
                "boxes must be one [K, 5] tensor whose rows start with an image index, or a list of [N, 4]"
            )
        rois = boxes
    else:
        rois = torch.cat([torch.cat([torch.full_like(b[:, :1], i), b], 1) for i, b in enumerate(boxes)])
    return at_least_float32(rois.detach())


def pair(size: BroadcastingList2[int]) -> tuple[int, int]:
    if not torch.jit.is_scripting():  # TorchScript has made a list of it already
        if isinstance(size, int):
            return size, size
    return size[0], size[1]


def _table(features: Tensor) -> Tensor:
    return at_least_float32(features.permute(0, 2, 3, 1).reshape(-1, features.size(1))).contiguous()


def _bags(features: Tensor, rois: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Gives table rows [K * bins, taps], from each axis's pixels [K, bins, taps]."""
    rows = (rows + rois[:, 0, None, None].long() * features.size(2)) * features.size(3)
    return (rows[:, :, None, :, None] + columns[:, None, :, None, :]).flatten(3).flatten(0, 2)


def _ragged_sums(table: Tensor, rows: Tensor, row_weights: Tensor, columns: Tensor, column_weights: Tensor) -> Tensor:
    """Gives [K, C, height, width]. Each box reads only its own taps: one long box would else slow all the others."""
    in_use = (row_weights > 0).any(1)[:, :, None] & (column_weights > 0).any(1)[:, None, :]
    box, row_tap, column_tap = in_use.nonzero().unbind(1)
    # Both are [height, width, taps in use], in which each box has one run for each bin.
    index = rows[box, :, row_tap].t()[:, None] + columns[box, :, column_tap].t()[None]
    weights = row_weights[box, :, row_tap].t()[:, None] * column_weights[box, :, column_tap].t()[None]
    counts = in_use.flatten(1).sum(1)
    height, width = rows.size(1), columns.size(1)
    starts = torch.arange(height * width, device=box.device)[:, None] * counts.sum() + counts.cumsum(0) - counts
    weights = weights.flatten().to(table.dtype)
    pooled = F.embedding_bag(index.flatten(), table, starts.flatten(), mode="sum", per_sample_weights=weights)
    return pooled.view(height, width, rows.size(0), table.size(1)).permute(2, 3, 0, 1)


def _taps(start: Tensor, side: Tensor, bins: int, ratio: int, limit: int) -> tuple[Tensor, Tensor]:
    """Gives the pixels that each bin reads along one axis, and their weights, both [K, bins, 2 * samples]."""
    step = (side / bins)[:, None, None]
    samples = torch.full_like(step, ratio) if ratio > 0 else step.ceil()
    sample = torch.arange(ratio if ratio > 0 else _largest(samples), device=start.device)
    share = (sample < samples) / samples.clamp(min=1)
    at = start[:, None, None] + torch.arange(bins, device=start.device)[:, None] * step
    at = (at + (sample + 0.5) * step / samples.clamp(min=1)).nan_to_num(-2.0)
    share = share * ((at >= -1) & (at <= limit))
    at = at.clamp(0, limit - 1)
    low = at.floor()
    pixels = torch.cat([low, (low + 1).clamp(max=limit - 1)], 2).long()
    return pixels, torch.cat([(1 - (at - low)) * share, (at - low) * share], 2)


def _windows(first: Tensor, last: Tensor, bins: int, limit: int) -> tuple[Tensor, Tensor]:
    """Gives each bin's pixels [K, bins, longest] along one axis, with the last repeated, and whether it has any."""
    edges = torch.arange(bins + 1, device=first.device) * ((last - first + 1).clamp(min=1) / bins)[:, None]
    start = (edges[:, :-1].floor() + first[:, None]).clamp(0, limit).long()
    stop = (edges[:, 1:].ceil() + first[:, None]).clamp(0, limit).long()
    pixels = start[:, :, None] + torch.arange(_largest(stop - start), device=first.device)
    return torch.minimum(pixels, stop[:, :, None] - 1).clamp(min=0), stop > start


def _largest(counts: Tensor) -> int:
    largest = torch.cat([counts.flatten(), counts.new_ones([1])]).max().long()
    if not torch.jit.is_scripting():
        if to_program():  # which cannot call int() on a value that it does not know yet
            size: Any = largest.item()
            torch._check(size >= 1)
            return size
    return int(largest)
