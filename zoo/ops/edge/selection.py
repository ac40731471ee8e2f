"""Top-k and gathers in their plainest forms: along the last axis of a matrix, and of a table's rows."""

import math

import torch
from torch import Tensor

from .capture import current_capture
from .floats import LOWEST

EXACT_UP_TO = 2**24  # float32 holds integers exactly up to this


def padded_topk(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return exactly k values and indices of the last axis, with ties by index. A short axis is padded with LOWEST."""
    rows = values.reshape(-1, values.size(-1))
    size = rows.size(1)
    if size <= k:  # LiteRT's converter turns a top-k of the whole axis into a sort, which LiteRT lacks
        padding = torch.full([rows.size(0), k + 1 - size], LOWEST)
        rows = torch.cat([rows, padding], 1)
    best, index = rows.topk(k) if current_capture().topk_orders_ties else _topk_with_ties_in_order(rows, k)
    if size <= k:
        index = index.clamp(max=size - 1)
    return best.reshape(*values.shape[:-1], k), index.reshape(*values.shape[:-1], k)


def _topk_with_ties_in_order(rows: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Break ties by index on a runtime whose top-k does not, by selecting on keys that all differ."""
    size = rows.size(1)
    kth_value = rows.topk(k)[0][:, -1:]
    reverse_index = torch.arange(size, 0, -1)
    priority = (rows > kth_value) * size + (rows >= kth_value) * reverse_index
    chosen = priority.topk(k)[1]
    best, order = batched_gather(rows, chosen).topk(k)
    # Equal values form a run, in which the earlier choice goes first.
    previous = torch.cat([best[:, :1], best[:, :-1]], 1)
    runs = (previous > best).cumsum(1)
    order = batched_gather(order, (runs * -k - order).topk(k)[1])
    return best, batched_gather(chosen, order)


def batched_gather(values: Tensor, index: Tensor) -> Tensor:
    """Compute `values[b, index[b, i]]` as one lookup in a flat table, for values [B, N, ...] and index [B, I]."""
    axis = index.dim() - 1
    groups, size = math.prod(values.shape[:axis]), values.size(axis)
    rows = index.reshape(groups, -1)
    if groups * size > EXACT_UP_TO:  # the row numbers must be added as integers
        rows = rows.int() + torch.arange(groups)[:, None].int() * size
    elif groups > 1:
        rows = rows + torch.arange(0, groups * size, size)[:, None]
    table = values.reshape(groups * size, -1)
    return table[rows].reshape(index.shape + values.shape[axis + 1 :])


def zeroed_rows(values: Tensor, valid: Tensor) -> Tensor:
    """Reshape values [R, ...], one for each entry of `valid`, to [*valid.shape, ...], and zero the invalid ones."""
    masked = values.reshape(valid.numel(), -1) * valid.reshape(-1, 1)
    return masked.reshape(valid.shape + values.shape[1:])
