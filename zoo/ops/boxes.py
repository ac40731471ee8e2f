"""Arithmetic on boxes of the form x1, y1, x2, y2. Leading dimensions broadcast."""

import math

import torch
from torch import Tensor

Weights = tuple[float, float, float, float]


def encode_boxes(boxes: Tensor, references: Tensor, weights: Weights = (1.0, 1.0, 1.0, 1.0)) -> Tensor:
    """Gives the weighted dx, dy, log dw and log dh that move `references` [..., 4] onto `boxes` [..., 4]."""
    centre, size = _centre_and_size(boxes)
    base_centre, base_size = _centre_and_size(references)
    deltas = torch.cat([(centre - base_centre) / base_size, (size / base_size).log()], -1)
    return deltas * torch.tensor(list(weights), dtype=deltas.dtype, device=deltas.device)


def decode_boxes(
    deltas: Tensor, references: Tensor, weights: Weights = (1.0, 1.0, 1.0, 1.0), limit_shrinking: bool = False
) -> Tensor:
    """Applies the deltas of `encode_boxes` to the references, in float32 at least.

    A side grows by a factor of 1000 / 16 at most. With `limit_shrinking` it also shrinks by no more, as in mmdetection.
    """
    deltas = at_least_float32(deltas)
    deltas = deltas / torch.tensor(list(weights), dtype=deltas.dtype, device=deltas.device)
    base_centre, base_size = _centre_and_size(references)
    centre = deltas[..., :2] * base_size + base_centre
    growth = deltas[..., 2:].clamp(max=math.log(1000 / 16))
    if limit_shrinking:
        growth = growth.clamp(min=-math.log(1000 / 16))
    half = growth.exp() * base_size * 0.5
    return torch.cat([centre - half, centre + half], -1)


def clip_boxes(boxes: Tensor, sizes: Tensor) -> Tensor:
    """Keeps boxes [B, N, 4] inside images of `sizes` [B, 2], given as width and height."""
    return torch.minimum(boxes.clamp(min=0.0), sizes.repeat(1, 2)[:, None])


def sides_at_least(boxes: Tensor, side: float) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0] >= side) & (boxes[..., 3] - boxes[..., 1] >= side)


def area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(first: Tensor, second: Tensor) -> Tensor:
    """Gives the area shared by each of first [..., M, 4] with each of second [..., N, 4], as [..., M, N]."""
    # Coordinates go first, so that the loops over N read adjacent numbers.
    a = first.movedim(-1, 0).unsqueeze(-1)
    b = second.movedim(-1, 0).contiguous().unsqueeze(-2)
    width = torch.minimum(a[2], b[2]).sub_(torch.maximum(a[0], b[0])).clamp_(min=0)
    height = torch.minimum(a[3], b[3]).sub_(torch.maximum(a[1], b[1])).clamp_(min=0)
    return width.mul_(height)


def iou(first: Tensor, second: Tensor) -> Tensor:
    """Gives the intersection over union, shaped like `intersection`. It is NaN between two empty boxes."""
    shared = intersection(first, second)
    return shared.div_((area(first).unsqueeze(-1) + area(second).unsqueeze(-2)).sub_(shared))


def at_least_float32(values: Tensor) -> Tensor:
    """Areas overflow in half precision, and coordinates lose whole pixels."""
    return values if values.dtype == torch.float64 else values.float()


def _centre_and_size(boxes: Tensor) -> tuple[Tensor, Tensor]:
    boxes = at_least_float32(boxes)
    size = boxes[..., 2:] - boxes[..., :2]
    return boxes[..., :2] + 0.5 * size, size
