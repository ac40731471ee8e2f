"""Per-box masks at picture size, in NumPy. docs/export.md gives the rule."""

import numpy as np


def paste_window(
    mask: np.ndarray, box: np.ndarray, size: tuple[int, int], aligned: bool = False
) -> tuple[tuple[slice, slice], np.ndarray]:
    """The part of a picture of `size` that one mask touches, and the mask's probabilities there."""
    places = _aligned_places if aligned else _places_in_whole_pixels
    rows, row_places = places(box[1], box[3], mask.shape[0], size[0])
    columns, column_places = places(box[0], box[2], mask.shape[1], size[1])
    return (rows, columns), _weights(row_places, mask.shape[0]) @ mask @ _weights(column_places, mask.shape[1]).T


def _weights(places: np.ndarray, cells: int) -> np.ndarray:
    return np.maximum(1 - np.abs(places[:, None] - np.arange(cells)), 0).astype(np.float32)


def _places_in_whole_pixels(low: np.float32, high: np.float32, cells: int, limit: int) -> tuple[slice, np.ndarray]:
    """Along one axis, the pixels that the mask touches, and where each lies among its cells."""
    centre = (high + low) * np.float32(0.5)
    half = (high - low) * np.float32(0.5) * np.float32((cells + 2) / cells)
    first, last = int(centre - half), int(centre + half)
    start = max(first, 0)
    stop = max(min(last + 1, limit), start)
    return slice(start, stop), (np.arange(start, stop) - first + 0.5) * (cells + 2) / max(last - first + 1, 1) - 1.5


def _aligned_places(low: np.float32, high: np.float32, cells: int, limit: int) -> tuple[slice, np.ndarray]:
    cell = max(float(high - low), 1e-6) / cells
    start = max(int(low - cell), 0)
    stop = max(min(int(high + cell) + 1, limit), start)
    return slice(start, stop), (np.arange(start, stop) + 0.5 - low) / cell - 0.5
