"""Top-k, gathers and scatters on padded batches."""

import torch
from torch import Tensor

from .edge import selection as edge
from .edge.capture import in_edge_export
from .target import has_native_kernels, in_onnx_export, in_torch_export


def topk(values: Tensor, k: int, dim: int = -1) -> tuple[Tensor, Tensor]:
    """Return the k largest values along an axis, in the same order in every runtime.

    Ties go to the lower index, except in ONNX Runtime's CUDA provider. NaN ranks last, below -inf.

    Args:
        values: The tensor to select from.
        k: The number of values. Unlike in `torch.topk`, it may exceed the size of the axis.
        dim: The axis to select along.

    Returns:
        values: The `min(k, values.size(dim))` largest values, in decreasing order.
        indices: Their int64 indices along `dim`.

    Example:
        ```python
        import torch
        from zoo import ops

        values, indices = ops.topk(torch.tensor([0.2, 0.9, 0.9]), k=5)  # [0.9, 0.9, 0.2] and [1, 2, 0]
        ```
    """
    values = values.transpose(dim, -1)
    index = _top_indices_with_nan_last(values, k)
    ranks = torch.arange(min(k, values.size(-1)), device=values.device)
    index = index.index_select(-1, ranks)
    best = values.gather(-1, index)
    return best.transpose(dim, -1), index.transpose(dim, -1)


def _top_indices_with_nan_last(values: Tensor, k: int) -> Tensor:
    # Each runtime orders NaN in its own way, so none is given one to compare.
    if not values.is_floating_point():
        return padded_topk(values, k)[1]
    is_nan = values.isnan()
    without_nan = values.masked_fill(is_nan, float("-inf"))
    best, index = padded_topk(without_nan, k)
    # That ties NaN with -inf. A second ranking settles those last places: 2 for the rest, 1 for -inf and 0 for NaN.
    tiers = (without_nan > float("-inf")).float() + (~is_nan).float()
    index_by_tier = padded_topk(tiers, k)[1]
    return torch.where(best > float("-inf"), index, index_by_tier)


def padded_topk(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return exactly k values and indices of the last axis. A shorter axis is padded with -inf, at index 0."""
    if not torch.jit.is_scripting():
        if in_edge_export():
            return edge.padded_topk(values, k)
    shape = list(values.shape[:-1]) + [k]
    if values.is_floating_point():
        padding = values.new_full(shape, float("-inf"))
    else:
        bits = 8 * values.element_size()
        lowest = -(1 << (bits - 1)) if values.is_signed() else 0
        padding = values.new_full(shape, lowest)
    best, index = _ordered_topk(torch.cat([values, padding], -1), k)
    return best, index * (index < values.size(-1))


def _ordered_topk(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return the top k values and indices of the last axis, with ties going to the lower index."""
    if not torch.jit.is_scripting():
        if in_onnx_export():
            return _onnx_topk(values, k)
        if has_native_kernels(values):
            best, index = values.sort(dim=-1, descending=True, stable=True)
            return best[..., :k], index[..., :k]
    # torch.topk breaks ties in no fixed order, and a blank image is all ties. Two passes cost less than a sort.
    size = values.size(-1)
    kth_value = values.topk(k).values[..., -1:] if k > 0 else values
    reverse_index = torch.arange(size, 0, -1, dtype=torch.int32, device=values.device)
    # Values above the k-th come first, and the earliest of those that equal it fill the rest.
    priority = torch.where(values > kth_value, reverse_index + size, reverse_index * (values == kth_value))
    index = priority.topk(k).indices
    best, order = values.gather(-1, index).sort(dim=-1, descending=True, stable=True)
    return best, index.gather(-1, order)


@torch.jit.unused
def _onnx_topk(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Emit ONNX's TopK, which breaks ties by index already, and give it no -inf.

    ONNX Runtime's CUDA kernel pads its input with the lowest finite number. That would outrank -inf, and be returned
    with an index that is out of range.
    """
    ranked = values
    if values.is_floating_point():
        limits = torch.finfo(values.dtype)
        ranked = values.clamp(min=limits.min * (1 - limits.eps))
    index = ranked.topk(k)[1]
    return values.gather(-1, index), index


def stable_argsort(values: Tensor) -> Tensor:
    """Return the indices that sort the last axis in increasing order, with ties going to the lower index."""
    if not torch.jit.is_scripting():
        if in_onnx_export():
            return _onnx_topk(-values, values.size(-1))[1]
    return values.sort(dim=-1, stable=True)[1]


def batched_gather(values: Tensor, index: Tensor) -> Tensor:
    """Return `values[b, index[b, i]]`, for values [B, N, ...] and index [B, I]. B may be several axes."""
    if not torch.jit.is_scripting():
        if in_edge_export():
            return edge.batched_gather(values, index)
    axes = index.dim()
    if axes == values.dim():
        return values.gather(axes - 1, index)
    for _ in range(values.dim() - axes):
        index = index.unsqueeze(-1)
    index = index.expand([-1] * axes + list(values.shape[axes:]))
    return values.gather(axes - 1, index)


def valid_rows(valid: Tensor) -> Tensor:
    """Return the flat indices at which `valid` is true. Index 0 is always there: runtimes differ on an empty batch."""
    if not torch.jit.is_scripting():
        if in_edge_export():  # where the layers run on every row
            return torch.arange(valid.numel())
    flat = valid.flatten()
    is_first = torch.arange(flat.size(0), device=flat.device) == 0
    rows = (flat | is_first).nonzero()[:, 0]
    if not torch.jit.is_scripting():
        if in_torch_export():
            torch._check(rows.size(0) >= 1)
    return rows


def scatter_rows(values: Tensor, valid: Tensor) -> Tensor:
    """Scatter values [R, ...], one for each of `valid_rows(valid)`, into zeros of shape [*valid.shape, ...]."""
    if not torch.jit.is_scripting():
        if in_edge_export():
            return edge.zeroed_rows(values, valid)
    flat = valid.flatten().long()
    # Invalid entries read a row of zeros at position 0. `values` has a row for the first entry even if it is invalid.
    position = (flat.cumsum(0) + (1 - flat[0])) * flat
    row_shape = list(values.shape[1:])
    padded = torch.cat([values.new_zeros([1] + row_shape), values])
    return padded.index_select(0, position).reshape(list(valid.shape) + row_shape)
