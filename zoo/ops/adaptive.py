"""Adaptive pooling that exports for any input size. torch's own exports only where the windows are all equal."""

from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._jit_internal import boolean_dispatch

from .target import in_onnx_export


def adaptive_avg_pool(input: Tensor, output_size: list[int]) -> Tensor:
    """Average-pool the last one, two or three axes to a given size.

    Unlike torch's adaptive pooling, this exports to ONNX for any input size.

    Args:
        input: A tensor with a channel axis, and optionally a batch axis, before the pooled axes.
        output_size: The new size of each pooled axis, which may be larger than the old one. Its length is the
            number of axes to pool.

    Returns:
        The pooled tensor, of shape `[..., *output_size]`.

    Raises:
        ValueError: If `output_size` is not a list or tuple of one to three sizes.

    Example:
        ```python
        import torch
        from zoo import ops

        pooled = ops.adaptive_avg_pool(torch.rand(1, 8, 30, 45), [7, 7])  # [1, 8, 7, 7]
        ```
    """
    _check_output_size(output_size)
    if not torch.jit.is_scripting():
        if in_onnx_export():
            first_axis = input.dim() - len(output_size)
            for axis, size in enumerate(output_size, first_axis):
                windows, _, inside = _windows(input, axis, size)
                total = torch.where(inside, windows, 0.0).sum(-1)
                count = inside.to(input.dtype).sum(-1)
                input = (total / count).movedim(-1, axis)
            return input
    if len(output_size) == 1:
        return F.adaptive_avg_pool1d(input, output_size)
    if len(output_size) == 2:
        return F.adaptive_avg_pool2d(input, output_size)  # type: ignore[arg-type]
    return F.adaptive_avg_pool3d(input, output_size)  # type: ignore[arg-type]


# `boolean_dispatch` raises if this has a docstring as well as `adaptive_max_pool`.
def _max_pool_with_indices(input: Tensor, output_size: list[int], return_indices: bool = True) -> tuple[Tensor, Tensor]:
    _check_output_size(output_size)
    if not torch.jit.is_scripting():
        if in_onnx_export():
            # Going from the last axis to the first picks the first of equal maxima, as torch does.
            indices = torch.zeros_like(input, dtype=torch.int64)
            stride = 1
            first_axis = input.dim() - len(output_size)
            for axis, size in reversed(list(enumerate(output_size, first_axis))):
                windows, pixels, _ = _windows(input, axis, size)
                values, best = windows.max(-1, keepdim=True)
                flat_indices = _windows(indices, axis, size)[0] + pixels * stride
                indices = flat_indices.gather(-1, best)
                stride *= input.size(axis)
                input = values[..., 0].movedim(-1, axis)
                indices = indices[..., 0].movedim(-1, axis)
            return input, indices
    if len(output_size) == 1:
        return F.adaptive_max_pool1d_with_indices(input, output_size)
    if len(output_size) == 2:
        return F.adaptive_max_pool2d_with_indices(input, output_size)  # type: ignore[arg-type]
    return F.adaptive_max_pool3d_with_indices(input, output_size)  # type: ignore[arg-type]


def adaptive_max_pool(input: Tensor, output_size: list[int], return_indices: bool = False) -> Tensor:
    """Max-pool the last one, two or three axes to a given size.

    Unlike torch's adaptive pooling, this exports to ONNX for any input size.

    Args:
        input: A tensor with a channel axis, and optionally a batch axis, before the pooled axes.
        output_size: The new size of each pooled axis, which may be larger than the old one. Its length is the
            number of axes to pool.
        return_indices: Also return the index of each maximum in the flattened pooled axes, as torch does. Under
            TorchScript it must be a constant.

    Returns:
        The pooled tensor, of shape `[..., *output_size]`. With `return_indices`, a tuple of it and the indices.

    Raises:
        ValueError: If `output_size` is not a list or tuple of one to three sizes.

    Example:
        ```python
        import torch
        from zoo import ops

        pooled, indices = ops.adaptive_max_pool(torch.rand(1, 8, 30, 45), [7, 7], return_indices=True)
        ```
    """
    return _max_pool_with_indices(input, output_size)[0]


# This is how torch.nn.functional lets a flag choose the return type under TorchScript. Editors and the reference, which
# only read the source, keep the signature and the docstring above.
if not TYPE_CHECKING:
    adaptive_max_pool = boolean_dispatch(
        "return_indices", 2, False, _max_pool_with_indices, adaptive_max_pool, __name__, "adaptive_max_pool"
    )


def _check_output_size(output_size: list[int]) -> None:
    if not isinstance(output_size, (list, tuple)) or len(output_size) < 1 or len(output_size) > 3:
        raise ValueError("output_size must be a list with one size for each of the last 1, 2 or 3 axes")


def _windows(values: Tensor, axis: int, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Replace `axis` by trailing axes [size, longest] that hold each pooling window.

    Shorter windows repeat their last pixel. Also return the pixel indices, and a mask that is false for the repeats.
    """
    length = values.size(axis)
    bins = torch.arange(size, device=values.device)[:, None]
    start = bins * length // size
    stop = ((bins + 1) * length + size - 1) // size
    pixels = start + torch.arange(length // size + 2, device=values.device)
    clamped = torch.minimum(pixels, stop - 1)
    return values.movedim(axis, -1)[..., clamped], clamped, pixels < stop
