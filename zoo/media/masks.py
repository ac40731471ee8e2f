"""Per-box masks at image size, in NumPy. docs/export.md gives the rule."""

import numpy as np

MAX_PASTED_PIXELS = 50_000_000  # pasting takes 5 bytes a pixel, so a larger mask is measured from its cells
ROWS_AT_A_TIME = 256

Window = tuple[slice, slice]  # the rows and columns of an image


class LargeMask:
    """Stand in for the bool array of a pasted mask, in memory that grows with its sides and not with its area."""

    def __init__(self, cells: np.ndarray, row_places: np.ndarray, column_places: np.ndarray) -> None:
        """Keep the probabilities [M, M], and where each row and column of pixels lies among them."""
        self.cells = cells
        self.row_places = row_places
        self.column_places = column_places

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        inside = np.empty((len(self.row_places), len(self.column_places)), dtype or bool)
        columns = self._columns()
        for top in range(0, len(inside), ROWS_AT_A_TIME):
            strip = slice(top, top + ROWS_AT_A_TIME)
            inside[strip] = _weights(self.row_places[strip], len(columns)) @ columns > 0.5
        return inside

    def sum(self) -> int:
        """Return the number of pixels inside the mask."""
        rows, _ = self.changes()
        return int((rows[1::2] - rows[::2]).sum())

    def changes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and columns at which runs start and stop, in turn, going down each column."""
        # Down a column, the probability is linear from one cell to the next, and falls to 0 beyond the last.
        profiles = np.pad(self._columns().T.astype(float), ((0, 0), (1, 1)))
        columns, cells = np.nonzero(np.diff(profiles > 0.5, axis=1))
        before, after = profiles[columns, cells], profiles[columns, cells + 1]
        crossings = cells - 1 + (0.5 - before) / (after - before)
        return np.searchsorted(self.row_places, crossings), columns

    def probabilities_at(self, row_places: np.ndarray, column_places: np.ndarray) -> np.ndarray:
        """Return the probabilities on a grid of places among the cells."""
        return _interpolated(self.cells, row_places, column_places)

    def _columns(self) -> np.ndarray:
        """Return the probabilities [M, width] of each column of pixels, at each row of cells."""
        return self.cells @ _weights(self.column_places, self.cells.shape[1]).T


Inside = np.ndarray | LargeMask  # which pixels of a window belong to a mask


def binary_window(mask: np.ndarray, box: np.ndarray, size: tuple[int, int], aligned: bool) -> tuple[Window, Inside]:
    """Return the part of an image of `size` that one mask touches, and which of its pixels are inside the mask."""
    window, row_places, column_places = _placed(mask, box, size, aligned)
    if len(row_places) * len(column_places) > MAX_PASTED_PIXELS:
        return window, LargeMask(mask, row_places, column_places)
    return window, _interpolated(mask, row_places, column_places) > 0.5


def paste_window(
    mask: np.ndarray, box: np.ndarray, size: tuple[int, int], aligned: bool = False
) -> tuple[Window, np.ndarray]:
    """Return the part of an image of `size` that one mask touches, and the mask's probabilities there."""
    window, row_places, column_places = _placed(mask, box, size, aligned)
    return window, _interpolated(mask, row_places, column_places)


def _placed(
    mask: np.ndarray, box: np.ndarray, size: tuple[int, int], aligned: bool
) -> tuple[Window, np.ndarray, np.ndarray]:
    """Return the mask's window, and where each of its rows and columns lies among the mask's cells."""
    places = _aligned_places if aligned else _places_in_whole_pixels
    rows, row_places = places(box[1], box[3], mask.shape[0], size[0])
    columns, column_places = places(box[0], box[2], mask.shape[1], size[1])
    return (rows, columns), row_places, column_places


def _interpolated(mask: np.ndarray, row_places: np.ndarray, column_places: np.ndarray) -> np.ndarray:
    return _weights(row_places, mask.shape[0]) @ mask @ _weights(column_places, mask.shape[1]).T


def _weights(places: np.ndarray, cells: int) -> np.ndarray:
    return np.maximum(1 - np.abs(places[:, None] - np.arange(cells)), 0).astype(np.float32)


def _places_in_whole_pixels(low: np.float32, high: np.float32, cells: int, limit: int) -> tuple[slice, np.ndarray]:
    """Return the pixels that the mask touches along one axis, and where each lies among its cells."""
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


def run_lengths(window: Window, inside: Inside, size: tuple[int, int]) -> str:
    """Return COCO's compressed runs from the window alone, since a canvas would cost time for every pixel."""
    from pycocotools.mask import frPyObjects

    height, width = size
    if isinstance(inside, LargeMask):
        rows, columns = inside.changes()
    else:
        changes = np.diff(inside, axis=0, prepend=False, append=False)  # down each column
        rows, columns = np.divmod(np.flatnonzero(changes), max(changes.shape[1], 1))
    places = (columns + window[1].start) * height + rows + window[0].start
    # A run that leaves the bottom of one column and enters the top of the next is one run.
    places, uses = np.unique(places, return_counts=True)
    edges = np.concatenate([[0], places[(uses % 2 == 1) & (places < height * width)], [height * width]])
    runs = {"size": [height, width], "counts": np.diff(edges).tolist()}
    return frPyObjects(runs, height, width)["counts"].decode()


def mask_in_box(mask: np.ndarray, own_box: np.ndarray, box: np.ndarray, cells: int) -> np.ndarray:
    """Return a mask [..., M, M] that spans `own_box`, as `cells` × `cells` probabilities that span `box`."""
    weights = []
    for axis in (1, 0):
        centres = box[axis] + (np.arange(cells) + 0.5) * (box[axis + 2] - box[axis]) / cells
        share = (centres - own_box[axis]) / (own_box[axis + 2] - own_box[axis])
        own_cells = mask.shape[-1 - axis]
        places = (share * own_cells - 0.5).clip(0, own_cells - 1)
        weights.append(_weights(places, own_cells) * ((share >= 0) & (share <= 1))[:, None])
    return weights[0] @ mask @ weights[1].T
