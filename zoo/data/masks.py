"""Masks in the compact forms that records keep, checked before pycocotools' C code sees them."""

from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from ..errors import ZooError

Rle = Any  # pycocotools' {"size": [height, width], "counts": bytes}
Shape = bytes | tuple[np.ndarray, ...]  # compressed run lengths, or polygons as flat x, y, x, y, …


def to_rle(shape: Shape, height: int, width: int) -> Rle:
    if isinstance(shape, bytes):
        return {"size": [height, width], "counts": shape}
    polygons = [polygon.tolist() for polygon in shape]
    return coco_mask.merge(coco_mask.frPyObjects(polygons, height, width))


def to_pixels(rle: Rle) -> np.ndarray:
    """pycocotools' own decoder warns under NumPy 2."""
    runs, (height, width) = _runs(rle["counts"]), rle["size"]
    return np.ascontiguousarray((np.arange(len(runs)) % 2).astype(np.uint8).repeat(runs).reshape(width, height).T)


def from_pixels(inside: np.ndarray) -> bytes:
    return coco_mask.encode(np.asfortranarray(inside, np.uint8))["counts"]


def bounding_box(shape: Shape, height: int, width: int) -> list[float]:
    """The box around a mask, as x1, y1, x2, y2."""
    if isinstance(shape, bytes):
        x, y, box_width, box_height = coco_mask.toBbox(to_rle(shape, height, width)).tolist()
        return [x, y, x + box_width, y + box_height]
    points = np.concatenate(shape).reshape(-1, 2)
    x1, y1 = points.min(axis=0)
    x2, y2 = points.max(axis=0)
    return [x1, y1, x2, y2]


def checked_polygon(values: Any, height: int, width: int) -> np.ndarray:
    try:
        polygon = np.array(values, np.float64).ravel()
        points = polygon.reshape(-1, 2)
    except (TypeError, ValueError, OverflowError):
        raise ZooError("a polygon is not a list of x, y pairs") from None
    if len(points) < 3:
        raise ZooError(f"a polygon needs 3 points, and this has {len(points)}")
    # Filling takes memory in proportion to the outline's length.
    if not (np.abs(points) <= (4 * width, 4 * height)).all():
        raise ZooError("a polygon has a point that is not a number or is far outside the picture")
    same_x, same_y = (points == points[0]).all(axis=0)
    if same_x or same_y:
        raise ZooError("a polygon has no area")
    return polygon


def checked_rle(rle: dict[str, Any], height: int, width: int) -> bytes:
    """Compressed run lengths, from COCO's plain or compressed form."""
    if rle.get("size", [height, width]) != [height, width]:
        raise ZooError(f"the mask's size is {rle['size']}, but the picture's height and width are {[height, width]}")
    counts = rle.get("counts")
    try:
        runs = _runs(counts.encode()) if isinstance(counts, str) else np.array(counts, np.int64)
    except (TypeError, ValueError, OverflowError):
        raise ZooError("the mask's run lengths cannot be read") from None
    if runs.ndim != 1 or (runs < 0).any() or sum(runs.tolist()) != height * width:
        raise ZooError("the mask's run lengths do not add up to the picture")
    if not runs[1::2].any():
        raise ZooError("the mask is empty")
    return coco_mask.frPyObjects({"size": [height, width], "counts": runs.tolist()}, height, width)["counts"]


def _runs(text: bytes) -> np.ndarray:
    """Each character holds five bits of a signed number, lowest first, and a sixth that says more follow."""
    codes = np.frombuffer(text, np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(codes & 32 == 0)
    if not len(ends) or ends[-1] != len(codes) - 1 or (codes >> 6).any():
        raise ValueError(text)
    lengths = np.diff(ends, prepend=-1)
    starts = ends - lengths + 1
    places = np.arange(len(codes)) - np.repeat(starts, lengths)
    runs = np.add.reduceat((codes & 31) << 5 * places, starts) - ((codes[ends] >> 4) << 5 * lengths)
    # From the fourth on, a number is the difference from the run two before.
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs
