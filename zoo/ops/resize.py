"""Bilinear resizing, with or without the antialiasing that Pillow applies when it shrinks an image."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .edge.capture import in_edge_export
from .target import in_onnx_export, opaque_size


def resize(images: Tensor, size: list[int], antialias: bool) -> Tensor:
    """Resize images [B, C, H, W] to `size`, which is (height, width)."""
    if not torch.jit.is_scripting():
        if in_edge_export() and list(images.shape[2:]) == size:
            return images
        # Resize has `antialias` only from opset 18, and few runtimes support it.
        if antialias and (in_onnx_export() or in_edge_export()):
            images = _resize_height_antialiased(images, size[0])
            return _resize_height_antialiased(images.transpose(2, 3), size[1]).transpose(2, 3)
    return F.interpolate(images, size, mode="bilinear", align_corners=False, antialias=antialias)


def _resize_height_antialiased(images: Tensor, height: int) -> Tensor:
    """Resize [B, C, H, W] along its height, with a triangle filter that reaches one row of the coarser image."""
    old_height = images.size(2)
    scale = torch.full([], old_height, dtype=torch.float32) / torch.full([], height, dtype=torch.float32)
    support = scale.clamp(min=1.0)
    centres = (torch.arange(height).float()[:, None] + 0.5) * scale
    taps = opaque_size(2 * ((old_height + height - 1) // height))
    rows = (centres - support + 0.5).floor() + torch.arange(taps).float()  # [height, taps]
    distance = ((rows + 0.5 - centres) / support).abs()
    weights = (1 - distance).clamp(min=0.0)
    weights = torch.where((rows >= 0) & (rows < old_height), weights, 0.0)
    weights = weights / weights.sum(1, keepdim=True)
    rows = rows.clamp(min=0.0)
    last_row = torch.full([], old_height - 1, dtype=torch.float32)
    index = torch.minimum(rows, last_row).long()
    if in_edge_export():
        terms = (images.index_select(2, index[:, tap]) * weights[:, tap, None] for tap in range(taps))
        return sum(terms)  # type: ignore[return-value]
    shape = (images.size(0), images.size(1), height, taps, images.size(3))
    gathered = torch.onnx.ops.symbolic("Gather", (images, index), {"axis": 2}, dtype=images.dtype, shape=shape)
    return (weights[:, None] @ gathered).squeeze(3)


def resampled(table: Tensor, length: int, cubic: bool) -> Tensor:
    """Resize a small table [..., rows, C] to `length` rows, as `F.interpolate` does, by one matrix product."""
    rows = table.size(-2)
    taps = torch.arange(-2, rows + 2, device=table.device)  # beyond the table, its edge is repeated
    step = rows / torch.full([], length, dtype=torch.float32, device=table.device)
    source = (torch.arange(length, device=table.device).float() + 0.5) * step - 0.5
    distance = (source[:, None] - taps.float()).abs()
    weights = (1 - distance).relu()
    if cubic:  # Keys's kernel, with torch's coefficient of -0.75
        near = (1.25 * distance - 2.25) * distance * distance + 1
        far = -0.75 * (distance - 1) * (distance - 2) * (distance - 2)
        weights = torch.where(distance <= 1, near, torch.where(distance < 2, far, 0.0))
    return weights.to(table.dtype) @ table.index_select(table.dim() - 2, taps.clamp(0, rows - 1))
