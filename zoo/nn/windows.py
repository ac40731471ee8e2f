"""Dividing a map into the windows of a transformer, by gathers, which export for any size."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.target import plain_size


class Windows(NamedTuple):
    """How the cells of a map, numbered by rows, fall into W windows of S cells."""

    cells: Tensor  # [W, S]; the number after the last cell stands for padding
    places: Tensor  # each cell's place in the flattened `cells`
    penalty: Tensor  # [W, 1, S, S], between cells that only the shift has brought together


def windows_of(height: int, width: int, side: int, shift: int, device: torch.device) -> Windows:
    rows, row_places, rows_wrap = _along_axis(height, side, shift, device)
    columns, column_places, columns_wrap = _along_axis(width, side, shift, device)
    rows, rows_wrap = rows[:, None, :, None], rows_wrap[:, None, :, None]
    columns, columns_wrap = columns[None, :, None, :], columns_wrap[None, :, None, :]
    cells = torch.where((rows < height) & (columns < width), rows * width + columns, height * width)

    window = (row_places // side)[:, None] * columns.size(1) + column_places // side
    inside = (row_places % side)[:, None] * side + column_places % side
    part = (rows_wrap * 2 + columns_wrap).flatten(2).flatten(0, 1)
    penalty = (part[:, None, :, None] != part[:, None, None, :]).float() * -100.0
    return Windows(cells.flatten(2).flatten(0, 1), (window * side * side + inside).flatten(), penalty)


def _along_axis(length: int, side: int, shift: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """The axis is padded to whole windows, and turned by `shift` as a ring.

    Gives the position that each place [windows, side] reads, the place of each position, and which places wrapped.
    """
    count = plain_size((length + side - 1) // side)
    read = torch.arange(count, device=device)[:, None] * side + torch.arange(side, device=device) + shift
    wraps = (read >= count * side).long()
    places = torch.arange(length, device=device) - shift
    return read - wraps * (count * side), places + (places < 0).long() * (count * side), wraps


def in_windows(x: Tensor, windows: Windows) -> Tensor:
    """Turns cells [B, cells, C] into [B, W * S, C], window by window and padded with zeros."""
    return F.pad(x, [0, 0, 0, 1]).index_select(1, windows.cells.flatten())
