"""Per-box masks at picture size, in NumPy. docs/export.md gives the rule."""

import numpy as np


def paste_window(mask: np.ndarray, box: np.ndarray, size: tuple[int, int]) -> tuple[tuple[slice, slice], np.ndarray]:
    """The part of a picture of `size` that one mask touches, and the mask's probabilities there."""
    rows, row_weights = _axis(box[1], box[3], mask.shape[0], size[0])
    columns, column_weights = _axis(box[0], box[2], mask.shape[1], size[1])
    return (rows, columns), row_weights @ mask @ column_weights.T


def _axis(low: np.float32, high: np.float32, cells: int, limit: int) -> tuple[slice, np.ndarray]:
    centre = (high + low) * np.float32(0.5)
    half = (high - low) * np.float32(0.5) * np.float32((cells + 2) / cells)
    first, last = int(centre - half), int(centre + half)
    start = max(first, 0)
    stop = max(min(last + 1, limit), start)
    at = (np.arange(start, stop) - first + 0.5) * (cells + 2) / max(last - first + 1, 1) - 1.5
    return slice(start, stop), np.maximum(1 - np.abs(at[:, None] - np.arange(cells)), 0).astype(np.float32)
