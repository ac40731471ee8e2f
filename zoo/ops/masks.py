"""Per-box masks at image size."""

import torch
from torch import Tensor

from .boxes import at_least_float32
from .target import matmul_without_autocast


def paste_masks(masks: Tensor, boxes: Tensor, image_size: tuple[int, int], aligned: bool = False) -> Tensor:
    """Resize each mask into its box, on a canvas of the image's size.

    The resize is bilinear. That is separable, so it is one matrix product per axis.

    Args:
        masks: Mask probabilities `[N, M, M]`.
        boxes: The boxes `[N, 4]` that the masks span, as `(x1, y1, x2, y2)`. They get no gradient.
        image_size: The canvas's `(height, width)`.
        aligned: Use each box as it is, as detectron2 and mmdetection do. The default is torchvision's rule: the mask
            gets a border of zeros, and the box grows to match and is truncated to whole pixels.

    Returns:
        Probabilities `[N, height, width]`, in at least float32. Threshold them at 0.5 for binary masks.

    Example:
        ```python
        import torch
        from zoo import ops

        masks = torch.rand(1, 28, 28)
        boxes = torch.tensor([[10.0, 20.0, 110.0, 220.0]])
        binary = ops.paste_masks(masks, boxes, (240, 320)) > 0.5  # [1, 240, 320]
        ```
    """
    boxes = boxes.detach().float()
    masks = at_least_float32(masks)
    rows = _weights(boxes[:, 1], boxes[:, 3], masks.size(1), image_size[0], aligned).to(masks.dtype)
    columns = _weights(boxes[:, 0], boxes[:, 2], masks.size(2), image_size[1], aligned).to(masks.dtype)
    return matmul_without_autocast(matmul_without_autocast(rows, masks), columns.transpose(1, 2))


def _weights(low: Tensor, high: Tensor, cells: int, pixels: int, aligned: bool) -> Tensor:
    """Return the interpolation weights [N, pixels, cells] from mask cells to image pixels along one axis.

    `low` and `high` [N] are the boxes' edges on that axis.
    """
    pixel = torch.arange(pixels, device=low.device).float()
    if aligned:
        offset = pixel + 0.5 - low[:, None]
        source = offset * cells / (high - low)[:, None].clamp(min=1e-6) - 0.5
    else:
        source = _torchvision_positions(low, high, cells, pixel)
    distance = (source[:, :, None] - torch.arange(cells, device=low.device).float()).abs()
    return (1 - distance).clamp(min=0.0)


def _torchvision_positions(low: Tensor, high: Tensor, cells: int, pixel: Tensor) -> Tensor:
    """Map pixels to mask coordinates [N, pixels] by torchvision's rule. Those outside the box get -2, so no weight."""
    centre = (high + low)[:, None] * 0.5
    half = (high - low)[:, None] * 0.5 * ((cells + 2) / cells)
    first = (centre - half).long().float()
    last = (centre + half).long().float()
    source = (pixel - first + 0.5) * (cells + 2) / (last - first + 1).clamp(min=1.0) - 1.5
    return torch.where((pixel >= first) & (pixel <= last), source, -2.0)
