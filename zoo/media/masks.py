"""Pasting per-box masks into an image, in NumPy. docs/export.md gives the rule.

A mask's M×M probabilities are its cells. A pixel's coordinates are its position in that grid, with cell i at i.
"""

import numpy as np

MAX_PASTED_PIXELS = 50_000_000  # pasting takes 5 bytes a pixel, so a larger mask is measured from its cells
ROWS_AT_A_TIME = 256

Window = tuple[slice, slice]  # the rows and columns of an image


class LargeMask:
    """A stand-in for the bool array of a pasted mask, in memory that grows with its sides and not with its area."""

    def __init__(self, cells: np.ndarray, row_coords: np.ndarray, column_coords: np.ndarray) -> None:
        """Keep the probabilities [M, M], and the cell coordinates of each row and column of pixels."""
        self.cells = cells
        self.row_coords = row_coords
        self.column_coords = column_coords

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        inside = np.empty((len(self.row_coords), len(self.column_coords)), dtype or bool)
        columns = self._columns()
        for top in range(0, len(inside), ROWS_AT_A_TIME):
            strip = slice(top, top + ROWS_AT_A_TIME)
            inside[strip] = _weights(self.row_coords[strip], len(columns)) @ columns > 0.5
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
        return np.searchsorted(self.row_coords, crossings), columns

    def probabilities_at(self, row_coords: np.ndarray, column_coords: np.ndarray) -> np.ndarray:
        """Interpolate the probabilities on a grid of cell coordinates."""
        return _interpolated(self.cells, row_coords, column_coords)

    def _columns(self) -> np.ndarray:
        """Return the probabilities [M, width] of each column of pixels, at each row of cells."""
        return self.cells @ _weights(self.column_coords, self.cells.shape[1]).T


Inside = np.ndarray | LargeMask  # which pixels of a window belong to a mask


def window_of(mask: np.ndarray, box: np.ndarray, size: tuple[int, int], aligned: bool) -> Window:
    """Return the window that one mask touches in an image of `size`."""
    return _sampling_grid(mask, box, size, aligned)[0]


def binary_window(
    mask: np.ndarray, box: np.ndarray, size: tuple[int, int], aligned: bool, rows: slice | None = None
) -> tuple[Window, Inside]:
    """Paste one mask into an image of `size`. Return the window that it touches, and the binary mask there.

    With `rows`, which must overlap the window, only the part in those rows of the image is pasted.
    """
    window, row_coords, column_coords = _sampling_grid(mask, box, size, aligned)
    if rows is not None:
        all_rows, columns = window
        start, stop = max(rows.start, all_rows.start), min(rows.stop, all_rows.stop)
        window = slice(start, stop), columns
        row_coords = row_coords[start - all_rows.start : stop - all_rows.start]
    if len(row_coords) * len(column_coords) > MAX_PASTED_PIXELS:
        return window, LargeMask(mask, row_coords, column_coords)
    return window, _interpolated(mask, row_coords, column_coords) > 0.5


def paste_window(
    mask: np.ndarray, box: np.ndarray, size: tuple[int, int], aligned: bool = False
) -> tuple[Window, np.ndarray]:
    """Paste one mask into an image of `size`. Return the window that it touches, and the probabilities there."""
    window, row_coords, column_coords = _sampling_grid(mask, box, size, aligned)
    return window, _interpolated(mask, row_coords, column_coords)


def _sampling_grid(
    mask: np.ndarray, box: np.ndarray, size: tuple[int, int], aligned: bool
) -> tuple[Window, np.ndarray, np.ndarray]:
    """Return the mask's window, and the cell coordinates of its rows and columns."""
    axis_coords = _aligned_coords if aligned else _whole_pixel_coords
    rows, row_coords = axis_coords(box[1], box[3], mask.shape[0], size[0])
    columns, column_coords = axis_coords(box[0], box[2], mask.shape[1], size[1])
    return (rows, columns), row_coords, column_coords


def _interpolated(mask: np.ndarray, row_coords: np.ndarray, column_coords: np.ndarray) -> np.ndarray:
    return _weights(row_coords, mask.shape[0]) @ mask @ _weights(column_coords, mask.shape[1]).T


def _weights(coords: np.ndarray, cells: int) -> np.ndarray:
    """Return the matrix [len(coords), cells] of linear interpolation, with zeros beyond the grid."""
    distances = np.abs(coords[:, None] - np.arange(cells))
    return np.maximum(1 - distances, 0).astype(np.float32)


def _whole_pixel_coords(low: np.float32, high: np.float32, cells: int, limit: int) -> tuple[slice, np.ndarray]:
    """Return the pixels that the mask touches along one axis, and their cell coordinates, by torchvision's rule."""
    centre = (high + low) * np.float32(0.5)
    padded_cells = cells + 2  # torchvision pads the mask by one cell on each side
    half = (high - low) * np.float32(0.5) * np.float32(padded_cells / cells)
    first, last = int(centre - half), int(centre + half)
    start = max(first, 0)
    stop = max(min(last + 1, limit), start)
    box_pixels = max(last - first + 1, 1)
    centres = np.arange(start, stop) - first + 0.5
    return slice(start, stop), centres * padded_cells / box_pixels - 1.5  # the padding, and half a cell


def _aligned_coords(low: np.float32, high: np.float32, cells: int, limit: int) -> tuple[slice, np.ndarray]:
    """Return the same as `_whole_pixel_coords`, without rounding the box's edges `low` and `high` to pixels."""
    cell = max(float(high - low), 1e-6) / cells
    start = max(int(low - cell), 0)
    stop = max(min(int(high + cell) + 1, limit), start)
    centres = np.arange(start, stop) + 0.5
    return slice(start, stop), (centres - low) / cell - 0.5


def run_lengths(window: Window, inside: Inside, size: tuple[int, int]) -> str:
    """Encode a mask as COCO's compressed RLE from its window alone, since a full canvas costs time for every pixel."""
    from pycocotools.mask import frPyObjects

    height, width = size
    rows, columns = _changes(inside)
    offsets = (columns + window[1].start) * height + rows + window[0].start
    # A run that leaves the bottom of one column and enters the top of the next is one run.
    offsets, counts = np.unique(offsets, return_counts=True)
    is_edge = (counts % 2 == 1) & (offsets < height * width)
    edges = np.concatenate([[0], offsets[is_edge], [height * width]])
    runs = {"size": [height, width], "counts": np.diff(edges).tolist()}
    return frPyObjects(runs, height, width)["counts"].decode()


def edge_points(window: Window, inside: Inside) -> np.ndarray:
    """Return x and y [P, 2] of the corners of each column's runs of pixels. Their convex hull is the mask's."""
    rows, columns = _changes(inside)
    left_corners = np.column_stack([columns + window[1].start, rows + window[0].start])
    return np.concatenate([left_corners, left_corners + np.array([1, 0])])


def _changes(inside: Inside) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns at which a mask's runs start and stop, going down each column."""
    if isinstance(inside, LargeMask):
        return inside.changes()
    changes = np.diff(inside, axis=0, prepend=False, append=False)
    return np.divmod(np.flatnonzero(changes), max(changes.shape[1], 1))


def mask_in_box(mask: np.ndarray, mask_box: np.ndarray, box: np.ndarray, cells: int) -> np.ndarray:
    """Resample a mask [..., M, M] that spans `mask_box` to `cells` × `cells` probabilities that span `box`."""
    weights = []
    for axis in (1, 0):  # rows, then columns
        low, high = box[axis], box[axis + 2]
        mask_low, mask_high = mask_box[axis], mask_box[axis + 2]
        centres = low + (np.arange(cells) + 0.5) * (high - low) / cells
        relative = (centres - mask_low) / (mask_high - mask_low)
        is_covered = (relative >= 0) & (relative <= 1)
        mask_cells = mask.shape[-1 - axis]
        coords = (relative * mask_cells - 0.5).clip(0, mask_cells - 1)
        weights.append(_weights(coords, mask_cells) * is_covered[:, None])
    row_weights, column_weights = weights
    return row_weights @ mask @ column_weights.T
