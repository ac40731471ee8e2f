"""Partitioning a feature map into attention windows, by gathers, which export for any size."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.target import opaque_size


class Windows(NamedTuple):
    """How the cells of a feature map, in row-major order, fall into W windows of S cells."""

    cells: Tensor  # [W, S]; the index after the last cell marks padding
    places: Tensor  # each cell's index in the flattened `cells`, which undoes the partition
    penalty: Tensor  # [W, 1, S, S]: the attention mask between cells that only the shift has brought together


def windows_of(height: int, width: int, side: int, shift: int, device: torch.device) -> Windows:
    """Lay out windows of `side` × `side` cells on a feature map, after a cyclic shift by `shift` cells."""
    rows, row_positions, rows_wrap = _along_axis(height, side, shift, device)
    columns, column_positions, columns_wrap = _along_axis(width, side, shift, device)
    # These broadcast to [windows down, windows across, side, side].
    rows = rows[:, None, :, None]
    rows_wrap = rows_wrap[:, None, :, None]
    columns = columns[None, :, None, :]
    columns_wrap = columns_wrap[None, :, None, :]
    in_map = (rows < height) & (columns < width)
    cells = torch.where(in_map, rows * width + columns, height * width)

    window = (row_positions // side)[:, None] * columns.size(1) + column_positions // side
    index_in_window = (row_positions % side)[:, None] * side + column_positions % side
    quadrant = (rows_wrap * 2 + columns_wrap).flatten(2).flatten(0, 1)
    are_apart = quadrant[:, None, :, None] != quadrant[:, None, None, :]
    penalty = are_apart.float() * -100.0
    cells = cells.flatten(2).flatten(0, 1)
    places = (window * side * side + index_in_window).flatten()
    return Windows(cells, places, penalty)


def _along_axis(length: int, side: int, shift: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """Pad one axis to whole windows, and shift it cyclically.

    Return the cell that each position [windows, side] reads, the position of each cell, and which positions wrapped.
    """
    count = opaque_size((length + side - 1) // side)
    window_starts = torch.arange(count, device=device)[:, None] * side
    cells = window_starts + torch.arange(side, device=device) + shift
    wraps = (cells >= count * side).long()
    positions = torch.arange(length, device=device) - shift
    cells = cells - wraps * (count * side)
    positions = positions + (positions < 0).long() * (count * side)
    return cells, positions, wraps


def partition_windows(x: Tensor, windows: Windows) -> Tensor:
    """Reorder cells [B, cells, C] window by window, as [B, W * S, C], with zeros for the padding."""
    return F.pad(x, [0, 0, 0, 1]).index_select(1, windows.cells.flatten())
