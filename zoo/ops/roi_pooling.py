"""RoIAlign and RoIPool, with torchvision's arguments.

Both read a channels-last feature map as a table with one row per pixel. Each output bin is then a weighted sum, or
the maximum, of a few rows: one `embedding_bag`, which is plain ATen and runs along the channels.
"""

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor
from torch.jit.annotations import BroadcastingList2

from .boxes import at_least_float32
from .target import as_size, has_native_kernels, in_onnx_export


def roi_align(
    input: Tensor,
    boxes: Tensor | list[Tensor],
    output_size: BroadcastingList2[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """Pool each box to a fixed size by averaging bilinear samples in each bin, as in Mask R-CNN.

    Args:
        input: The feature maps `[B, C, H, W]`. Channels-last memory is fastest.
        boxes: One `[N, 4]` tensor of `(x1, y1, x2, y2)` per image, or one `[K, 5]` tensor whose rows start with the
            image's index. They get no gradient.
        output_size: The pooled `(height, width)`, or one number for both.
        spatial_scale: The factor from the boxes' coordinates to the feature map's, such as 0.25 for a stride of 4.
        sampling_ratio: The samples per bin along each axis. With 0 or less, there is about one per feature map pixel.
        aligned: Put pixel centres at half-integers, as detectron2 and mmdetection do.

    Returns:
        The pooled features `[K, C, height, width]`, in the order of `boxes`.

    Raises:
        ValueError: If `boxes` is a tensor that is not `[K, 5]`.

    Example:
        ```python
        import torch
        from zoo import ops

        features = torch.rand(1, 8, 32, 32)
        boxes = torch.tensor([[0.0, 0, 60, 60], [70, 70, 120, 110]])
        pooled = ops.roi_align(features, [boxes], 7, spatial_scale=0.25)  # [2, 8, 7, 7]
        ```
    """
    rois = as_rois(boxes)
    height, width = pair(output_size)
    if not torch.jit.is_scripting():
        if in_onnx_export():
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
            features = at_least_float32(input)
            options = ((height, width), spatial_scale, sampling_ratio, aligned)
            return torchvision.ops.roi_align(features, rois.to(features.dtype), *options).to(input.dtype)
    corners = rois[:, 1:] * spatial_scale - (0.5 if aligned else 0.0)
    sides = corners[:, 2:] - corners[:, :2]
    if not aligned:
        sides = sides.clamp(min=1.0)
    rows, row_weights = _bilinear_taps(corners[:, 1], sides[:, 1], height, sampling_ratio, input.size(2))
    columns, column_weights = _bilinear_taps(corners[:, 0], sides[:, 0], width, sampling_ratio, input.size(3))
    table = pixel_table(input)
    if sampling_ratio <= 0:
        image = rois[:, 0, None, None].long()
        row_starts = (rows + image * input.size(2)) * input.size(3)
        return _adaptive_roi_align(table, row_starts, row_weights, columns, column_weights).to(input.dtype)
    bags = _bags(input, rois, rows, columns)
    weights = row_weights[:, :, None, :, None] * column_weights[:, None, :, None, :]
    weights = weights.reshape(bags.shape).to(table.dtype)
    pooled = F.embedding_bag(bags, table, mode="sum", per_sample_weights=weights)
    pooled = pooled.view(rois.size(0), height, width, input.size(1))
    return pooled.permute(0, 3, 1, 2).to(input.dtype)


def roi_pool(
    input: Tensor,
    boxes: Tensor | list[Tensor],
    output_size: BroadcastingList2[int],
    spatial_scale: float = 1.0,
) -> Tensor:
    """Pool each box to a fixed size by taking the maximum in each bin, as in Fast R-CNN.

    The corners are rounded to whole pixels of the feature map. A bin outside the map is 0.

    Args:
        input: The feature maps `[B, C, H, W]`. Channels-last memory is fastest.
        boxes: One `[N, 4]` tensor of `(x1, y1, x2, y2)` per image, or one `[K, 5]` tensor whose rows start with the
            image's index. They get no gradient.
        output_size: The pooled `(height, width)`, or one number for both.
        spatial_scale: The factor from the boxes' coordinates to the feature map's, such as 0.25 for a stride of 4.

    Returns:
        The pooled features `[K, C, height, width]`, in the order of `boxes`.

    Raises:
        ValueError: If `boxes` is a tensor that is not `[K, 5]`.

    Example:
        ```python
        import torch
        from zoo import ops

        features = torch.rand(1, 8, 32, 32)
        boxes = torch.tensor([[0.0, 0, 60, 60], [70, 70, 120, 110]])
        pooled = ops.roi_pool(features, [boxes], 7, spatial_scale=0.25)  # [2, 8, 7, 7]
        ```
    """
    rois = as_rois(boxes)
    height, width = pair(output_size)
    if not torch.jit.is_scripting():
        if in_onnx_export():
            attributes: dict = {"pooled_shape": [height, width], "spatial_scale": float(spatial_scale)}
            shape = (rois.size(0), input.size(1), height, width)
            return torch.onnx.ops.symbolic("MaxRoiPool", (input, rois), attributes, dtype=input.dtype, shape=shape)
        if has_native_kernels(input):
            features = at_least_float32(input)
            options = ((height, width), spatial_scale)
            return torchvision.ops.roi_pool(features, rois.to(features.dtype), *options).to(input.dtype)
    corners = rois[:, 1:] * spatial_scale
    corners = (corners + 0.5 * corners.sign()).trunc()  # halves go away from zero, as in C
    rows, has_rows = _bin_windows(corners[:, 1], corners[:, 3], height, input.size(2))
    columns, has_columns = _bin_windows(corners[:, 0], corners[:, 2], width, input.size(3))
    pooled = F.embedding_bag(_bags(input, rois, rows, columns), pixel_table(input), mode="max")
    pooled = pooled.view(rois.size(0), height, width, input.size(1))
    pooled = pooled.permute(0, 3, 1, 2).to(input.dtype)
    has_pixels = has_rows[:, None, :, None] & has_columns[:, None, None, :]
    return pooled.masked_fill(~has_pixels, 0.0)


def as_rois(boxes: Tensor | list[Tensor], box_size: int = 4) -> Tensor:
    """Convert boxes to rows [K, 1 + box_size] that start with the image's index, detached and in at least float32."""
    if isinstance(boxes, Tensor):
        if boxes.dim() != 2 or boxes.size(1) != 1 + box_size:
            raise ValueError(
                f"boxes must be one [K, {1 + box_size}] tensor whose rows start with an image index, "
                f"or a list of [N, {box_size}]"
            )
        rois = boxes
    else:
        per_image: list[Tensor] = []
        for image, image_boxes in enumerate(boxes):
            image_column = torch.full_like(image_boxes[:, :1], image)
            per_image.append(torch.cat([image_column, image_boxes], 1))
        rois = torch.cat(per_image)
    return at_least_float32(rois.detach())


def pair(size: BroadcastingList2[int]) -> tuple[int, int]:
    if not torch.jit.is_scripting():  # TorchScript has made a list of it already
        if isinstance(size, int):
            return size, size
    return size[0], size[1]


def pixel_table(features: Tensor) -> Tensor:
    """Flatten feature maps [B, C, H, W] into a table [B * H * W, C]."""
    table = features.permute(0, 2, 3, 1).reshape(-1, features.size(1))
    return at_least_float32(table).contiguous()


def _bags(features: Tensor, rois: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Return the table rows that each bin reads, [K * height * width, taps], from each axis's pixels [K, bins, n]."""
    image = rois[:, 0, None, None].long()
    row_starts = (rows + image * features.size(2)) * features.size(3)
    index = row_starts[:, :, None, :, None] + columns[:, None, :, None, :]
    return index.flatten(3).flatten(0, 2)


def _adaptive_roi_align(
    table: Tensor, rows: Tensor, row_weights: Tensor, columns: Tensor, column_weights: Tensor
) -> Tensor:
    """Pool to [K, C, height, width] when the number of samples differs from box to box.

    Each box reads only the taps that it uses. Otherwise one long box would slow all the others.
    `rows` and `columns` are [K, bins, taps], like their weights. A row plus a column is an index into `table`.
    """
    row_in_use = (row_weights > 0).any(1)[:, :, None]
    column_in_use = (column_weights > 0).any(1)[:, None, :]
    in_use = row_in_use & column_in_use
    box, row_tap, column_tap = in_use.nonzero().unbind(1)
    # Both are [height, width, taps in use], in which each box has one run for each bin.
    index = rows[box, :, row_tap].t()[:, None] + columns[box, :, column_tap].t()[None]
    weights = row_weights[box, :, row_tap].t()[:, None] * column_weights[box, :, column_tap].t()[None]
    counts = in_use.flatten(1).sum(1)
    height, width = rows.size(1), columns.size(1)
    bin_starts = torch.arange(height * width, device=box.device)[:, None] * counts.sum()
    offsets = bin_starts + counts.cumsum(0) - counts
    weights = weights.flatten().to(table.dtype)
    pooled = F.embedding_bag(index.flatten(), table, offsets.flatten(), mode="sum", per_sample_weights=weights)
    return pooled.view(height, width, rows.size(0), table.size(1)).permute(2, 3, 0, 1)


def _bilinear_taps(start: Tensor, side: Tensor, bins: int, ratio: int, map_size: int) -> tuple[Tensor, Tensor]:
    """Return the pixels that each bin reads along one axis, and their weights, both [K, bins, 2 * samples].

    `start` and `side` [K] are the boxes' extents in the feature map's pixels, and `ratio` is the sampling ratio.
    """
    bin_size = (side / bins)[:, None, None]
    samples = torch.full_like(bin_size, ratio) if ratio > 0 else bin_size.ceil()
    max_samples = ratio if ratio > 0 else _max_count(samples)
    sample = torch.arange(max_samples, device=start.device)
    weight = (sample < samples) / samples.clamp(min=1)
    bin_start = start[:, None, None] + torch.arange(bins, device=start.device)[:, None] * bin_size
    position = bin_start + (sample + 0.5) * bin_size / samples.clamp(min=1)
    position = position.nan_to_num(-2.0)  # NaN counts as outside the map
    weight = weight * ((position >= -1) & (position <= map_size))
    position = position.clamp(0, map_size - 1)
    low = position.floor()
    high = (low + 1).clamp(max=map_size - 1)
    pixels = torch.cat([low, high], 2).long()
    low_weight = (1 - (position - low)) * weight
    high_weight = (position - low) * weight
    return pixels, torch.cat([low_weight, high_weight], 2)


def _bin_windows(first: Tensor, last: Tensor, bins: int, map_size: int) -> tuple[Tensor, Tensor]:
    """Return each bin's pixels [K, bins, longest] along one axis, and a mask [K, bins] of the bins that have any.

    Shorter bins repeat their last pixel.
    """
    edge_numbers = torch.arange(bins + 1, device=first.device)
    bin_size = (last - first + 1).clamp(min=1) / bins
    edges = edge_numbers * bin_size[:, None]
    start = (edges[:, :-1].floor() + first[:, None]).clamp(0, map_size).long()
    stop = (edges[:, 1:].ceil() + first[:, None]).clamp(0, map_size).long()
    pixels = start[:, :, None] + torch.arange(_max_count(stop - start), device=first.device)
    return torch.minimum(pixels, stop[:, :, None] - 1).clamp(min=0), stop > start


def _max_count(counts: Tensor) -> int:
    """Return the largest of `counts`, and at least 1, for use as a size."""
    return as_size(torch.cat([counts.flatten(), counts.new_ones([1])]).max().long())
