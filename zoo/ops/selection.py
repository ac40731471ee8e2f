"""Choosing rows of padded batches, and putting them back."""

import torch
from torch import Tensor

from .edge import selection as edge
from .edge.capture import to_edge
from .target import to_onnx, to_program


def topk(values: Tensor, k: int, dim: int = -1) -> tuple[Tensor, Tensor]:
    """Gives the `min(k, size)` largest values along `dim`, in order, and their indices. Ties go to the lower index.

    NaN ranks last, below -inf.
    """
    values = values.transpose(dim, -1)
    index = _top_indices_with_nan_last(values, k)
    present = torch.arange(min(k, values.size(-1)), device=values.device)
    index = index.index_select(-1, present)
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
    """Gives exactly k of the last axis. If that is too short, the rest are -inf, with indices that are safe to use."""
    if not torch.jit.is_scripting():
        if to_edge():
            return edge.padded_topk(values, k)
    shape = list(values.shape[:-1]) + [k]
    if values.is_floating_point():
        padding = values.new_full(shape, float("-inf"))
    else:
        padding = values.new_full(shape, -(1 << (8 * values.element_size() - 1)) if values.is_signed() else 0)
    best, index = _ordered_topk(torch.cat([values, padding], -1), k)
    return best, index * (index < values.size(-1))


def _ordered_topk(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    if not torch.jit.is_scripting():
        if to_onnx():  # the ONNX operator breaks ties by index already
            best, index = values.topk(k)
            return best, index
    # torch.topk breaks ties in no fixed order, and a blank image is all ties. Two passes cost less than a sort.
    size = values.size(-1)
    last = values.topk(k).values[..., -1:] if k > 0 else values
    earliness = torch.arange(size, 0, -1, dtype=torch.int32, device=values.device)
    index = torch.where(values > last, earliness + size, earliness * (values == last)).topk(k).indices
    best, order = values.gather(-1, index).sort(dim=-1, descending=True, stable=True)
    return best, index.gather(-1, order)


def batched_gather(values: Tensor, index: Tensor) -> Tensor:
    """Gives `values[b, index[b, i]]`, for values [B, N, ...] and index [B, I]. B may be several axes."""
    if not torch.jit.is_scripting():
        if to_edge():
            return edge.batched_gather(values, index)
    axes = index.dim()
    if axes == values.dim():
        return values.gather(axes - 1, index)
    for _ in range(values.dim() - axes):
        index = index.unsqueeze(-1)
    return values.gather(axes - 1, index.expand([-1] * axes + list(values.shape[axes:])))


def valid_rows(valid: Tensor) -> Tensor:
    """Gives the rows in which the flattened `valid` holds, and always row 0, as runtimes differ on an empty batch."""
    if not torch.jit.is_scripting():
        if to_edge():  # where the layers run on every row
            return torch.arange(valid.numel())
    flat = valid.flatten()
    rows = (flat | (torch.arange(flat.size(0), device=flat.device) == 0)).nonzero()[:, 0]
    if not torch.jit.is_scripting():
        if to_program():
            torch._check(rows.size(0) >= 1)
    return rows


def scatter_rows(values: Tensor, valid: Tensor) -> Tensor:
    """Puts values [R, ...], one for each of `valid_rows(valid)`, back in the shape of `valid`, among zeros."""
    if not torch.jit.is_scripting():
        if to_edge():
            return edge.zeroed_rows(values, valid)
    flat = valid.flatten().long()
    position = (flat.cumsum(0) + (1 - flat[0])) * flat
    padded = torch.cat([values.new_zeros([1] + list(values.shape[1:])), values])
    return padded.index_select(0, position).reshape(list(valid.shape) + list(values.shape[1:]))
