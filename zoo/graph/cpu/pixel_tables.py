"""Feature maps as tables, from which a Gather reads whole pixels at the speed of a copy."""

from typing import NamedTuple

import numpy as np

from ..builder import Builder


class Table(NamedTuple):
    """A row for each pixel, in any order, so that a layer's tiles need not be put back before the next reads them."""

    rows: str  # [N, C]. Where a layer may read it, the last row is zeros: a place of -1 stands for padding.
    places: str  # [B, H, W]: each pixel's row


def as_table(build: Builder, feature_map: str, channels: int) -> Table:
    """Turns a map [B, C, H, W] into a table."""
    channels_last = build.add("Transpose", feature_map, perm=[0, 2, 3, 1])
    places = build.counting(*(build.size(channels_last, axis) for axis in range(3)))
    return Table(build.reshape(channels_last, -1, channels), places)


def with_row_of_zeros(build: Builder, parts: list[str], channels: int) -> str:
    return build.add("Concat", *parts, np.zeros((1, channels), np.float32), axis=0)


def write_map(build: Builder, table: Table, name: str) -> None:
    """Gives the map [B, C, H, W] its name. If all its readers take the table, these nodes are dropped."""
    build.add("Transpose", build.add("Gather", table.rows, table.places), output=name, perm=[0, 3, 1, 2])
