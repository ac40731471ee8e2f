"""Adaptive pooling that exports for any input size. torch's own exports only where the windows are all equal."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._jit_internal import boolean_dispatch

from .target import to_onnx


def adaptive_avg_pool(input: Tensor, output_size: list[int]) -> Tensor:
    """Averages the last one, two or three axes down, or up, to `output_size`, which has one entry for each."""
    _check(output_size)
    if not torch.jit.is_scripting():
        if to_onnx():
            for axis, size in enumerate(output_size, input.dim() - len(output_size)):
                windows, _, inside = _windows(input, axis, size)
                total = torch.where(inside, windows, 0.0).sum(-1)
                input = (total / inside.to(input.dtype).sum(-1)).movedim(-1, axis)
            return input
    if len(output_size) == 1:
        return F.adaptive_avg_pool1d(input, output_size)
    if len(output_size) == 2:
        return F.adaptive_avg_pool2d(input, output_size)  # type: ignore[arg-type]
    return F.adaptive_avg_pool3d(input, output_size)  # type: ignore[arg-type]


def _max_pool_with_indices(input: Tensor, output_size: list[int], return_indices: bool = True) -> tuple[Tensor, Tensor]:
    _check(output_size)
    if not torch.jit.is_scripting():
        if to_onnx():
            # Going from the last axis to the first picks the first of equal maxima, as torch does.
            indices = torch.zeros_like(input, dtype=torch.int64)
            stride = 1
            for axis, size in reversed(list(enumerate(output_size, input.dim() - len(output_size)))):
                windows, pixels, _ = _windows(input, axis, size)
                values, best = windows.max(-1, keepdim=True)
                indices = (_windows(indices, axis, size)[0] + pixels * stride).gather(-1, best)
                stride *= input.size(axis)
                input = values[..., 0].movedim(-1, axis)
                indices = indices[..., 0].movedim(-1, axis)
            return input, indices
    if len(output_size) == 1:
        return F.adaptive_max_pool1d_with_indices(input, output_size)
    if len(output_size) == 2:
        return F.adaptive_max_pool2d_with_indices(input, output_size)  # type: ignore[arg-type]
    return F.adaptive_max_pool3d_with_indices(input, output_size)  # type: ignore[arg-type]


def _max_pool(input: Tensor, output_size: list[int], return_indices: bool = False) -> Tensor:
    """Pools as `adaptive_avg_pool` does, with maxima. `return_indices=True` adds where each lies."""
    return _max_pool_with_indices(input, output_size)[0]


# How torch.nn.functional lets a flag choose the return type under TorchScript.
adaptive_max_pool = boolean_dispatch(
    "return_indices", 2, False, _max_pool_with_indices, _max_pool, __name__, "adaptive_max_pool"
)


def _check(output_size: list[int]) -> None:
    if not isinstance(output_size, (list, tuple)) or len(output_size) < 1 or len(output_size) > 3:
        raise ValueError("output_size must be a list with one size for each of the last 1, 2 or 3 axes")


def _windows(values: Tensor, axis: int, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Replaces `axis` by [size, longest] windows at the end. Also gives their pixels, and which are not repeats."""
    length = values.size(axis)
    bins = torch.arange(size, device=values.device)[:, None]
    start = bins * length // size
    stop = ((bins + 1) * length + size - 1) // size
    pixels = start + torch.arange(length // size + 2, device=values.device)
    clamped = torch.minimum(pixels, stop - 1)
    return values.movedim(axis, -1)[..., clamped], clamped, pixels < stop
