"""RoIAlign of rotated boxes: the gather from a table of pixels that upright pooling uses, at turned sample points."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.jit.annotations import BroadcastingList2

from .edge import pooling as edge
from .edge.capture import in_edge_export
from .pooler import MultiScaleRoIAlign
from .roi_pooling import as_rois, pair, pixel_table
from .rotated_boxes import rotate
from .target import in_onnx_export


def roi_align_rotated(
    input: Tensor,
    boxes: Tensor | list[Tensor],
    output_size: BroadcastingList2[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = 2,
    aligned: bool = False,
) -> Tensor:
    """Pool each rotated box to a fixed size by averaging bilinear samples in each bin.

    The result's columns run along the box's width. It equals that of mmcv's operation with `clockwise=True`.

    Args:
        input: The feature maps `[B, C, H, W]`. Channels-last memory is fastest.
        boxes: One `[N, 5]` tensor of `(x, y, width, height, angle)` per image, or one `[K, 6]` tensor whose rows start
            with the image's index. The angle is in radians, clockwise in the image. They get no gradient.
        output_size: The pooled `(height, width)`, or one number for both.
        spatial_scale: The factor from the boxes' coordinates to the feature map's, such as 0.25 for a stride of 4.
        sampling_ratio: The samples per bin along each axis. Unlike in `roi_align`, it must be 1 or more.
        aligned: Put pixel centres at half-integers, as mmcv does by default.

    Returns:
        The pooled features `[K, C, height, width]`, in the order of `boxes`.

    Raises:
        ValueError: If `boxes` is a tensor that is not `[K, 6]`, or `sampling_ratio` is below 1.

    Example:
        ```python
        import torch
        from zoo import ops

        features = torch.rand(1, 8, 32, 32)
        boxes = torch.tensor([[60.0, 60, 80, 20, 0.5]])
        pooled = ops.roi_align_rotated(features, [boxes], 7, spatial_scale=0.25)  # [1, 8, 7, 7]
        ```
    """
    rois = as_rois(boxes, 5)
    level = torch.zeros_like(rois[:, 0]).long()
    return _pool([input], [float(spatial_scale)], rois, level, pair(output_size), sampling_ratio, aligned)


class MultiScaleRoIAlignRotated(MultiScaleRoIAlign):
    """`MultiScaleRoIAlign` for rotated boxes. It needs `strides`.

    No standard operator adapts its samples to a rotated box's size, so a `sampling_ratio` of 0 is taken as 2.
    """

    def forward(  # type: ignore[override]
        self, x: dict[str, Tensor], boxes: Tensor | list[Tensor]
    ) -> Tensor:
        """Pool boxes as `roi_align_rotated` does, each from the feature map in `x` that suits its area."""
        rois = as_rois(boxes, 5)
        min_areas = torch.tensor([0.0] + self._areas_of_next_level(), device=rois.device)
        is_large_enough = (rois[:, 3] * rois[:, 4])[:, None] >= min_areas
        level = (is_large_enough.float().sum(1) - 1).relu().long()
        maps = [x[name] for name in self.featmap_names]
        scales = [1 / stride for stride in self.strides]
        samples = self.sampling_ratio if self.sampling_ratio > 0 else 2
        return _pool(maps, scales, rois, level, self.output_size, samples, self.aligned)


def _pool(
    maps: list[Tensor],
    scales: list[float],
    rois: Tensor,
    level: Tensor,
    size: tuple[int, int],
    samples: int,
    aligned: bool,
) -> Tensor:
    """Pool `rois` [K, 6], each from its `level` [K] of the feature maps, to [K, C, height, width]."""
    if samples < 1:
        raise ValueError("Rotated RoIAlign needs a sampling_ratio of 1 or more")
    table = torch.cat([pixel_table(features) for features in maps])

    # The rest is [bins, K, samples], so that each bin's part is contiguous.
    scale = torch.tensor(scales, dtype=rois.dtype, device=rois.device).index_select(0, level)[:, None]
    first_row, height, width = _level_layout(maps, level)
    first_row = first_row + rois[:, :1].long() * height * width
    x, y = _sample_points(rois[:, 1:5] * scale, rois[:, 5:], size, samples, aligned)
    left, right, left_weight, right_weight = _linear_taps(x, width.to(x.dtype))
    top, bottom, top_weight, bottom_weight = _linear_taps(y, height.to(y.dtype))

    top, bottom = first_row + top * width, first_row + bottom * width
    top_weight, bottom_weight = top_weight / samples**2, bottom_weight / samples**2
    index = torch.cat([top + left, top + right, bottom + left, bottom + right], 2)
    top_weights = [top_weight * left_weight, top_weight * right_weight]
    bottom_weights = [bottom_weight * left_weight, bottom_weight * right_weight]
    weights = torch.cat(top_weights + bottom_weights, 2).to(table.dtype)

    pooled = _weighted_sums(table, index, weights)  # [K, bins, C]
    pooled = pooled.reshape(rois.size(0), size[0], size[1], table.size(1))
    return pooled.permute(0, 3, 1, 2).to(maps[0].dtype)


def _level_layout(maps: list[Tensor], level: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the first row in the table, the height and the width, each [K, 1], of the feature maps `level` [K]."""
    numbers: list[Tensor] = []
    first_row = 0
    for features in maps:
        numbers += [level.new_full([1], number) for number in [first_row, features.size(2), features.size(3)]]
        first_row += features.size(0) * features.size(2) * features.size(3)
    layout = torch.cat(numbers).reshape(-1, 3).index_select(0, level)
    return layout[:, :1], layout[:, 1:2], layout[:, 2:]


def _sample_points(
    boxes: Tensor, angle: Tensor, size: tuple[int, int], samples: int, aligned: bool
) -> tuple[Tensor, Tensor]:
    """Return the x and y [bins, K, samples²] of each bin's samples. `boxes` [K, 4] are centres and sides, in cells."""
    along: list[float] = []
    across: list[float] = []
    for row in range(size[0]):
        for column in range(size[1]):
            for sample in range(samples * samples):
                along.append((column + (sample % samples + 0.5) / samples) / size[1] - 0.5)
                across.append((row + (sample // samples + 0.5) / samples) / size[0] - 0.5)
    shares = torch.tensor([along, across], dtype=boxes.dtype, device=boxes.device)
    shares = shares.reshape(2, -1, 1, samples * samples)

    centre = boxes[:, :2] - 0.5 if aligned else boxes[:, :2]
    sides = boxes[:, 2:] if aligned else boxes[:, 2:].clamp(min=1.0)
    x, y = rotate(shares[0] * sides[:, :1], shares[1] * sides[:, 1:], angle)
    return x + centre[:, :1], y + centre[:, 1:]


def _linear_taps(position: Tensor, cells: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the cell before and the cell after each position on one axis, and the weights of the two."""
    is_inside = (position >= -1) & (position <= cells)  # false for NaN too
    position = torch.minimum(torch.where(is_inside, position, 0.0).relu(), cells - 1)
    before = position.floor()
    after = torch.minimum(before + 1, cells - 1)
    after_weight = position - before
    return before.long(), after.long(), is_inside.to(position.dtype) - after_weight, after_weight


def _weighted_sums(table: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    """Return the sums [K, bins, C] of the rows `index` [bins, K, taps] of a table, with `weights` of that shape."""
    taps = index.size(2)
    if not torch.jit.is_scripting():
        if in_edge_export():
            by_box = weights.transpose(0, 1).reshape(-1, 1, taps)
            return edge.weighted_sums(table, index.transpose(0, 1).reshape(-1, taps), by_box.__getitem__)
        if in_onnx_export():  # one bin at a time, since the rows of all would take gigabytes
            weights = weights[:, :, None]
            return torch.cat([weights[i].bmm(F.embedding(index[i], table)) for i in range(index.size(0))], 1)
    bags = index.transpose(0, 1).reshape(-1, taps)
    pooled = F.embedding_bag(bags, table, mode="sum", per_sample_weights=weights.transpose(0, 1).reshape(-1, taps))
    return pooled.view(index.size(1), index.size(0), table.size(1))
