"""The exact overlap of rotated boxes, with no sorting and no cases.

In the second box's frame, that box is |x| ≤ w and |y| ≤ h. By Green's theorem, the shared area is the integral of
clamp(x, -w, w) dy around the first box's four edges, taken where |y| ≤ h.
"""

import torch
from torch import Tensor

from .boxes import at_least_float32
from .rotated_boxes import rotate


def box_iou_rotated(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """Return the IoU of every pair of rotated boxes.

    Args:
        boxes1: Boxes `[..., M, 5]`, as `(x, y, width, height, angle)`. The angle is in radians, clockwise in the image.
        boxes2: Boxes `[..., N, 5]`.

    Returns:
        The IoU `[..., M, N]`, in at least float32. It is 0 for an empty box.

    Example:
        ```python
        import math
        import torch
        from zoo import ops

        square = torch.tensor([[0.0, 0.0, 10.0, 10.0, 0.0]])
        diamond = torch.tensor([[0.0, 0.0, 10.0, 10.0, math.pi / 4]])
        iou = ops.box_iou_rotated(square, diamond)  # [[0.7071]]
        ```
    """
    return paired_iou(at_least_float32(boxes1).unsqueeze(-2), at_least_float32(boxes2).unsqueeze(-3))


def paired_iou(first: Tensor, second: Tensor) -> Tensor:
    """Return the IoU [...] of each box of `first` [..., 5] with the one in its place in `second`. They broadcast."""
    first_area = first[..., 2] * first[..., 3]
    second_area = second[..., 2] * second[..., 3]
    overlap = torch.minimum(_intersection(first, second).relu(), torch.minimum(first_area, second_area))
    return overlap / (first_area + second_area - overlap).clamp(min=1e-12)


def _intersection(first: Tensor, second: Tensor) -> Tensor:
    # The four edges go on a new first axis, so that every loop runs along the pairs.
    shape = [4] + [1] * (first.dim() - 1)
    along = torch.tensor([-0.5, 0.5, 0.5, -0.5], device=first.device).reshape(shape) * first[..., 2]
    across = torch.tensor([-0.5, -0.5, 0.5, 0.5], device=first.device).reshape(shape) * first[..., 3]
    centre_x, centre_y = rotate(first[..., 0] - second[..., 0], first[..., 1] - second[..., 1], -second[..., 4])
    x, y = rotate(along, across, first[..., 4] - second[..., 4])
    x, y = x + centre_x, y + centre_y
    dx = torch.cat([x[1:], x[:1]]) - x
    dy = torch.cat([y[1:], y[:1]]) - y

    half_height = second[..., 3] * 0.5
    start_y = _clamp(y, half_height)
    end_y = _clamp(y + dy, half_height)
    per_y = dy / (dy * dy).clamp(min=1e-20)  # the share of an edge for each unit of y, and 0 for a level edge
    start_x = x + ((start_y - y) * per_y).clamp(0.0, 1.0) * dx
    end_x = x + ((end_y - y) * per_y).clamp(0.0, 1.0) * dx
    return (_mean_when_clamped(start_x, end_x, second[..., 2] * 0.5) * (end_y - start_y)).sum(0)


def _mean_when_clamped(start: Tensor, end: Tensor, limit: Tensor) -> Tensor:
    """Return the mean of clamp(x, -limit, limit) while x goes evenly from `start` to `end`."""
    low, high = torch.minimum(start, end), torch.maximum(start, end)
    length = (high - low).clamp(min=1e-12)
    share_below = ((-limit - low) / length).clamp(0.0, 1.0)
    share_above = ((high - limit) / length).clamp(0.0, 1.0)
    mean_between = (_clamp(low, limit) + _clamp(high, limit)) * 0.5
    return (share_above - share_below) * limit + (1 - share_below - share_above) * mean_between


def _clamp(values: Tensor, limit: Tensor) -> Tensor:
    return torch.minimum(torch.maximum(values, -limit), limit)


def exceeds(iou: Tensor, threshold: Tensor) -> Tensor:
    """Return where an IoU is above NMS's threshold. Boxes that are apart have a rounding error in place of 0."""
    return iou > threshold.clamp(min=1e-5)
