"""Feature maps as tables with one row per pixel, from which a Gather reads whole pixels at the speed of a copy."""

from typing import NamedTuple

import numpy as np

from ..builder import Builder


class Table(NamedTuple):
    """A feature map with its pixels in any order, so that one layer's tiles need no reordering for the next."""

    rows: str  # [N, C]. If a layer may read it, the last row is zeros, so that an index of -1 reads padding.
    row_index: str  # [B, H, W]: each pixel's row


def as_table(build: Builder, feature_map: str, channels: int) -> Table:
    """Convert a feature map [B, C, H, W] to a table."""
    channels_last = build.add("Transpose", feature_map, perm=[0, 2, 3, 1])
    batch, height, width = (build.size(channels_last, axis) for axis in range(3))
    row_index = build.arange(batch, height, width)
    return Table(build.reshape(channels_last, -1, channels), row_index)


def with_row_of_zeros(build: Builder, parts: list[str], channels: int) -> str:
    """Concatenate rows [N, C], and end them with the row that padding reads."""
    return build.add("Concat", *parts, np.zeros((1, channels), np.float32), axis=0)


def write_feature_map(build: Builder, table: Table, name: str) -> None:
    """Convert a table to the feature map `name` [B, C, H, W]. If all consumers read the table, this is pruned."""
    channels_last = build.add("Gather", table.rows, table.row_index)
    build.add("Transpose", channels_last, output=name, perm=[0, 3, 1, 2])
