"""RoIAlign over a pyramid, as gathers and matrix products. It is exact for every box inside the image.

All levels form one table, with a row for each cell. Each bin is a weighted sum of some of its rows.
"""

import math
from collections.abc import Callable
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..boxes import area
from .capture import current_capture
from .selection import batched_gather

# The gathered rows would take most of a gigabyte at once. They are made in blocks, which also fit the cache.
BLOCK_BYTES = 6_000_000
MAX_BLOCKS = 64
MARGIN = 3  # a box's samples touch at most this many cells more than its side


class Axis(NamedTuple):
    """K boxes along x or y, in the cells of their own levels. Each tensor is [K, 1, 1]."""

    start: Tensor
    side: Tensor
    cells: Tensor  # of the level
    bins: int

    @property
    def bin_starts(self) -> Tensor:
        return self.start + torch.arange(self.bins)[:, None] * (self.side / self.bins)


def pooled(pooler: Any, features: dict[str, Tensor], rois: Tensor) -> Tensor:
    """Gives what a `MultiScaleRoIAlign` with strides gives, for rows [K, 5] that start with their image's index."""
    maps = [features[name] for name in pooler.featmap_names]
    tables = current_capture().tables
    if (key := tuple(pooler.featmap_names)) not in tables:
        tables[key] = torch.cat([each.permute(0, 2, 3, 1).reshape(-1, each.size(1)) for each in maps])
    largest_areas = _largest_areas(pooler)
    first_rows, y, x = _in_own_levels(pooler, maps, largest_areas, rois)
    if pooler.sampling_ratio > 0:
        bins = _from_taps(tables[key], first_rows, y, x, pooler.sampling_ratio)
    else:
        shapes = [(each.size(2), each.size(3)) for each in maps]
        cell_areas = [each / stride**2 for each, stride in zip(largest_areas, pooler.strides, strict=True)]
        bins = _from_windows(tables[key], first_rows, y, x, shapes, cell_areas)
    return bins.reshape(rois.size(0), y.bins, x.bins, -1).permute(0, 3, 1, 2)


def _largest_areas(pooler: Any) -> list[float]:
    """Gives the area, in pixels, from which a box leaves each level for the next."""
    first, last = (round(math.log2(pooler.strides[end])) for end in (0, -1))
    levels = range(first, first + len(pooler.strides))
    sides = {level: pooler.canonical_scale * 2 ** (level + 1 - pooler.canonical_level - 1e-6) for level in levels}
    return [side**2 if level < min(last, levels[-1]) else math.inf for level, side in sides.items()]


def _in_own_levels(pooler: Any, maps: list[Tensor], areas: list[float], rois: Tensor) -> tuple[Tensor, Axis, Axis]:
    """Gives the table's first row for each box's level and image, and the box along y and x."""
    starts = accumulate((each.numel() // each.size(1) for each in maps), initial=0)
    facts = [
        [1 / stride, each.size(2), each.size(3), start]
        for stride, each, start in zip(pooler.strides, maps, starts, strict=False)
    ]
    bounds = torch.tensor([0.0] + [each for each in areas if each < math.inf])
    level = ((area(rois[:, 1:])[:, None] >= bounds).sum(1) - 1).relu()
    own = torch.tensor(facts, dtype=torch.float32)[level][:, :, None]
    scale, height, width, start = (own[:, column : column + 1] for column in range(4))

    corners = rois[:, 1:, None] * scale - (0.5 if pooler.aligned else 0.0)
    sides = (corners[:, 2:] - corners[:, :2]).clamp(min=0.0 if pooler.aligned else 1.0)
    y = Axis(corners[:, 1:2], sides[:, 1:], height, pooler.output_size[0])
    x = Axis(corners[:, :1], sides[:, :1], width, pooler.output_size[1])
    return start + rois[:, :1, None] * height * width, y, x


def _from_taps(table: Tensor, first_rows: Tensor, y: Axis, x: Axis, samples: int) -> Tensor:
    """Pools with a fixed number of samples, each of which lies between four cells."""
    rows, row_weights = _taps(y, samples)
    columns, column_weights = _taps(x, samples)
    taps = (2 * samples) ** 2
    rows = first_rows + rows * x.cells
    index = (rows[:, :, None, :, None] + columns[:, None, :, None]).reshape(-1, taps)
    weights = (row_weights[:, :, None, :, None] * column_weights[:, None, :, None]).reshape(-1, 1, taps)
    return _weighted_sums(table, index, lambda block: weights[block])


def _taps(axis: Axis, samples: int) -> tuple[Tensor, Tensor]:
    """Gives the cells that each bin reads, and their weights, both [K, bins, 2 * samples]."""
    at = axis.bin_starts + (torch.arange(samples) + 0.5) * (axis.side / axis.bins / samples)
    share = (at <= axis.cells) / samples
    at = torch.minimum(at.relu(), axis.cells - 1)
    low = at.floor()
    high_share = (at - low) * share
    return torch.cat([low, torch.minimum(low + 1, axis.cells - 1)], 2), torch.cat([share - high_share, high_share], 2)


def _from_windows(
    table: Tensor, first_rows: Tensor, y: Axis, x: Axis, shapes: list[tuple[int, int]], areas: list[float]
) -> Tensor:
    """Pools with samples that follow the box's size. Each bin weighs all the cells of the window that the box touches.

    A long box has many samples, but its level limits its area. So the cells of a window have a bound that always holds.
    """
    top, height, row_weights = _window(y, max(shape[0] for shape in shapes))
    left, width, column_weights = _window(x, max(shape[1] for shape in shapes))
    cell = torch.arange(max(map(_largest_window, shapes, areas)))
    row = cell // width
    column = cell - row * width
    is_inside = row < height
    row = row * is_inside
    index = (first_rows + (top + row) * x.cells + left + column)[:, 0]

    def weights(block: slice) -> Tensor:
        along_y = batched_gather(row_weights[block], row[block, 0]).transpose(1, 2) * is_inside[block]
        along_x = batched_gather(column_weights[block], column[block, 0]).transpose(1, 2)
        return (along_y[:, :, None] * along_x[:, None]).flatten(1, 2)

    return _weighted_sums(table, index, weights)


def _window(axis: Axis, longest: int) -> tuple[Tensor, Tensor, Tensor]:
    """Gives the first cell that a box's samples touch, the number of those cells, and weights [K, longest, bins]."""
    step = axis.side / axis.bins
    samples = step.ceil()
    divisor = samples.clamp(min=1.0)
    spacing = (step / divisor).clamp(min=1e-6)
    last_cell = axis.cells - 1
    first = torch.minimum((axis.start + spacing / 2).floor().relu(), last_cell)
    last = torch.minimum((axis.start + axis.side - spacing / 2).floor().relu() + 1, last_cell)

    def count_up_to(place: Tensor, most: Tensor) -> Tensor:
        return torch.minimum((((place - origin) / spacing).floor() + 1).relu(), most)

    # A sample at s gives the cells before cell q a share of q - s, cut to between 0 and 1. A bin's samples are evenly
    # spaced, so their shares add up in closed form. Those beyond the map are left out.
    origin = axis.bin_starts + spacing / 2 - first
    in_map = count_up_to(axis.cells - first, samples)
    q = torch.arange(longest + 1)
    whole, reached = count_up_to(q - 1, in_map), count_up_to(q, in_map)
    before = whole + (reached - whole) * (q - origin - spacing * (whole + reached - 1) / 2)
    # The cells at the map's edges also take what falls beyond them.
    before = torch.where(q > last - first, in_map, before) * (q > 0)
    return first, last - first + 1, ((before[:, :, 1:] - before[:, :, :-1]) / divisor).transpose(1, 2)


def _largest_window(shape: tuple[int, int], largest_area: float) -> int:
    """Gives the most cells that a box of this area, in cells, can touch in a map of this shape."""
    height, width = shape
    tallest = (max(largest_area / max(columns - MARGIN, 1e-6), 1) + MARGIN for columns in range(1, width + 1))
    return max(columns * int(min(rows, height)) for columns, rows in enumerate(tallest, 1))


def _weighted_sums(table: Tensor, index: Tensor, weights: Callable[[slice], Tensor]) -> Tensor:
    """Gives [N, S, C], from the table's rows `index` [N, T]. `weights` gives those [n, S, T] of a block of N."""
    blocks = min(math.ceil(index.numel() * table.size(1) * 4 / BLOCK_BYTES), MAX_BLOCKS)
    size = math.ceil(index.size(0) / blocks)
    index = index.int()
    parts = [slice(start, start + size) for start in range(0, index.size(0), size)]
    return torch.cat([weights(block).bmm(table[index[block]]) for block in parts])
