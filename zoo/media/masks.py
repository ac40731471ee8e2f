"""Per-box masks at image size, in NumPy. docs/export.md gives the rule."""

import numpy as np


def paste_window(
    mask: np.ndarray, box: np.ndarray, size: tuple[int, int], aligned: bool = False
) -> tuple[tuple[slice, slice], np.ndarray]:
    """Gives the part of an image of `size` that one mask touches, and the mask's probabilities there."""
    places = _aligned_places if aligned else _places_in_whole_pixels
    rows, row_places = places(box[1], box[3], mask.shape[0], size[0])
    columns, column_places = places(box[0], box[2], mask.shape[1], size[1])
    return (rows, columns), _weights(row_places, mask.shape[0]) @ mask @ _weights(column_places, mask.shape[1]).T


def _weights(places: np.ndarray, cells: int) -> np.ndarray:
    return np.maximum(1 - np.abs(places[:, None] - np.arange(cells)), 0).astype(np.float32)


def _places_in_whole_pixels(low: np.float32, high: np.float32, cells: int, limit: int) -> tuple[slice, np.ndarray]:
    """Gives the pixels that the mask touches along one axis, and where each lies among its cells."""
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


def run_lengths(window: tuple[slice, slice], inside: np.ndarray, size: tuple[int, int]) -> str:
    """Gives COCO's compressed runs from the window alone, since a canvas would cost time for every pixel."""
    from pycocotools.mask import frPyObjects

    height, width = size
    changes = np.diff(inside, axis=0, prepend=False, append=False)  # down each column
    rows, columns = np.divmod(np.flatnonzero(changes), max(changes.shape[1], 1))
    places = (columns + window[1].start) * height + rows + window[0].start
    # A run that leaves the bottom of one column and enters the top of the next is one run.
    places, uses = np.unique(places, return_counts=True)
    edges = np.concatenate([[0], places[(uses == 1) & (places < height * width)], [height * width]])
    runs = {"size": [height, width], "counts": np.diff(edges).tolist()}
    return frPyObjects(runs, height, width)["counts"].decode()


def mask_in_box(mask: np.ndarray, own_box: np.ndarray, box: np.ndarray, cells: int) -> np.ndarray:
    """Gives a mask that spans `own_box`, as `cells` × `cells` probabilities that span `box`."""
    weights = []
    for axis in (1, 0):
        centres = box[axis] + (np.arange(cells) + 0.5) * (box[axis + 2] - box[axis]) / cells
        share = (centres - own_box[axis]) / (own_box[axis + 2] - own_box[axis])
        own_cells = mask.shape[1 - axis]
        places = (share * own_cells - 0.5).clip(0, own_cells - 1)
        weights.append(_weights(places, own_cells) * ((share >= 0) & (share <= 1))[:, None])
    return weights[0] @ mask @ weights[1].T
