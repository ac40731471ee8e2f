"""Per-box masks at image size."""

import torch
from torch import Tensor

from .boxes import at_least_float32
from .target import exact_product


def paste_masks(masks: Tensor, boxes: Tensor, image_size: tuple[int, int], aligned: bool = False) -> Tensor:
    """Resizes masks [N, M, M] into their boxes [N, 4] on a canvas of (height, width), giving [N, height, width].

    By torchvision's rule a border of zeros goes round the mask, and the box grows to match and is cut to whole pixels.
    With `aligned` the box stays as it is, as in detectron2 and mmdetection. The resize is bilinear. That is separable,
    so it is one matrix product per axis.
    """
    boxes = boxes.detach().float()
    masks = at_least_float32(masks)
    rows = _weights(boxes[:, 1], boxes[:, 3], masks.size(1), image_size[0], aligned).to(masks.dtype)
    columns = _weights(boxes[:, 0], boxes[:, 2], masks.size(2), image_size[1], aligned).to(masks.dtype)
    return exact_product(exact_product(rows, masks), columns.transpose(1, 2))


def _weights(low: Tensor, high: Tensor, cells: int, pixels: int, aligned: bool) -> Tensor:
    """Gives how much each pixel of one axis takes from each mask cell, as [N, pixels, cells]."""
    pixel = torch.arange(pixels, device=low.device).float()
    if aligned:
        at = (pixel + 0.5 - low[:, None]) * cells / (high - low)[:, None].clamp(min=1e-6) - 0.5
    else:
        at = _places_in_whole_pixels(low, high, cells, pixel)
    return (1 - (at[:, :, None] - torch.arange(cells, device=low.device).float()).abs()).clamp(min=0.0)


def _places_in_whole_pixels(low: Tensor, high: Tensor, cells: int, pixel: Tensor) -> Tensor:
    centre = (high + low)[:, None] * 0.5
    half = (high - low)[:, None] * 0.5 * ((cells + 2) / cells)
    first = (centre - half).long().float()
    last = (centre + half).long().float()
    at = (pixel - first + 0.5) * (cells + 2) / (last - first + 1).clamp(min=1.0) - 1.5
    return torch.where((pixel >= first) & (pixel <= last), at, -2.0)
