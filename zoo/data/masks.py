"""Masks as run lengths (RLE) or polygons, validated before pycocotools' C code sees them."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from ..errors import ZooError

Rle = Any  # pycocotools' {"size": [height, width], "counts": bytes}
Segmentation = bytes | tuple[np.ndarray, ...]  # compressed run lengths, or polygons as flat x, y, x, y, …


def to_rle(shape: Segmentation, height: int, width: int) -> Rle:
    """Convert polygons or compressed run lengths to pycocotools' RLE."""
    if isinstance(shape, bytes):
        return {"size": [height, width], "counts": shape}
    polygons = [polygon.tolist() for polygon in shape]
    return coco_mask.merge(coco_mask.frPyObjects(polygons, height, width))


def to_pixels(rle: Rle) -> np.ndarray:
    """Decode an RLE to uint8 [height, width]. Its runs must fill the image, as `checked_rle` and `to_rle` ensure."""
    with warnings.catch_warnings():
        # pycocotools 2.0.11 gives this warning on every call under NumPy 2. The result is right.
        warnings.filterwarnings("ignore", "__array__ implementation doesn't accept a copy keyword", DeprecationWarning)
        pixels = coco_mask.decode(rle)
    return np.ascontiguousarray(pixels)


def sampled(rle: Rle, rows: np.ndarray, columns: np.ndarray) -> tuple[tuple[slice, slice], np.ndarray]:
    """Sample a mask at ascending `rows` and `columns`, without decoding all of it.

    Returns:
        The two slices of `rows` and `columns` that the mask's box covers, and the mask there as a bool array.
    """
    x, y, width, height = coco_mask.toBbox(rle)
    row_slice = slice(*np.searchsorted(rows, [y, y + height]))
    column_slice = slice(*np.searchsorted(columns, [x, x + width]))
    counts = rle["counts"]
    run_ends = _parse_compressed_runs(counts if isinstance(counts, str) else counts.decode()).cumsum()
    image_height = rle["size"][0]
    flat_indices = columns[column_slice].astype(np.int64) * image_height + rows[row_slice, None]  # column-major
    run_indices = np.searchsorted(run_ends, flat_indices, side="right")
    return (row_slice, column_slice), run_indices % 2 == 1


def resize_rle(rle: Rle, height: int, width: int) -> tuple[tuple[slice, slice], np.ndarray]:
    """Resize a mask by nearest neighbour, and return its window and pixels as `sampled` does."""
    old_height, old_width = rle["size"]
    rows = (np.arange(height) + 0.5) * old_height / height
    columns = (np.arange(width) + 0.5) * old_width / width
    return sampled(rle, rows.astype(int), columns.astype(int))


def from_pixels(inside: np.ndarray) -> bytes:
    """Encode a binary mask [height, width] as compressed run lengths."""
    return coco_mask.encode(np.asfortranarray(inside, np.uint8))["counts"]


def from_patch(patch: np.ndarray, left: int, top: int, size: tuple[int, int]) -> bytes:
    """Paste a cropped mask at `left`, `top` into an image of `size` (height, width), and encode it."""
    canvas = Image.new("L", size[::-1])
    canvas.paste(Image.fromarray((patch > 0).astype(np.uint8)), (left, top))
    return from_pixels(np.asarray(canvas))


def merge_masks(shapes: Sequence[Segmentation], size: tuple[int, int]) -> bytes:
    """Return the union of masks as compressed run lengths."""
    return coco_mask.merge([to_rle(shape, *size) for shape in shapes])["counts"]


def bounding_box(shape: Segmentation, height: int, width: int) -> list[float]:
    """Return the box around a mask, as x1, y1, x2, y2."""
    if isinstance(shape, bytes):
        x, y, box_width, box_height = coco_mask.toBbox(to_rle(shape, height, width)).tolist()
        return [x, y, x + box_width, y + box_height]
    points = np.concatenate(shape).reshape(-1, 2)
    x1, y1 = points.min(axis=0)
    x2, y2 = points.max(axis=0)
    return [x1, y1, x2, y2]


def outline_points(shape: Segmentation, height: int) -> np.ndarray:
    """Return points [P, 2] with the convex hull of a shape. A mask's come from its runs, so it is never decoded."""
    if not isinstance(shape, bytes):
        return np.concatenate(shape).reshape(-1, 2)
    bounds = _parse_compressed_runs(shape.decode()).cumsum()
    runs = bounds[: len(bounds) // 2 * 2].reshape(-1, 2)  # where each of the object's runs starts and stops
    starts, stops = runs[runs[:, 0] < runs[:, 1]].T
    ends = stops - 1
    # Runs go down the columns. One that goes on in a later column touches the bottom and the top of the image.
    wraps = starts // height < ends // height
    first_bottoms = (starts[wraps] // height + 1) * height - 1
    last_tops = ends[wraps] // height * height
    tops = np.concatenate([starts, first_bottoms + 1, last_tops])
    bottoms = np.concatenate([ends, first_bottoms, last_tops - 1])
    left_corners = np.column_stack(np.divmod(np.concatenate([tops, bottoms]), height))
    left_corners[len(tops) :, 1] += 1
    right_corners = np.add(left_corners, (1, 0))
    return np.concatenate([left_corners, right_corners])


def checked_polygon(values: Any, height: int, width: int) -> np.ndarray:
    """Validate a polygon, and return it as flat float64 x, y, x, y, …"""
    try:
        polygon = np.array(values, np.float64).ravel()
        points = polygon.reshape(-1, 2)
    except (TypeError, ValueError, OverflowError):
        raise ZooError("a polygon is not a list of x, y pairs") from None
    if len(points) < 3:
        raise ZooError(f"a polygon needs 3 points, and this has {len(points)}")
    # Filling takes memory in proportion to the outline's length.
    if not (np.abs(points) <= (4 * width, 4 * height)).all():
        raise ZooError("a polygon has a point that is not a number or is far outside the image")
    same_x, same_y = (points == points[0]).all(axis=0)
    if same_x or same_y:
        raise ZooError("a polygon has no area")
    return polygon


def checked_rle(rle: dict[str, Any], height: int, width: int, may_be_empty: bool = False) -> bytes:
    """Validate an RLE in COCO's plain or compressed form, and return its compressed run lengths."""
    if rle.get("size", [height, width]) != [height, width]:
        raise ZooError(f"the mask's size is {rle['size']}, but the image's height and width are {[height, width]}")
    counts = rle.get("counts")
    try:
        runs = _parse_compressed_runs(counts) if isinstance(counts, str) else np.array(counts, np.int64)
    except (TypeError, ValueError, OverflowError):
        raise ZooError("the mask's run lengths cannot be read") from None
    if runs.ndim != 1 or (runs < 0).any() or sum(runs.tolist()) != height * width:
        raise ZooError("the mask's run lengths do not add up to the image")
    object_runs = runs[1::2]  # the runs alternate, starting with the background
    if not object_runs.any() and not may_be_empty:
        raise ZooError("the mask is empty")
    return coco_mask.frPyObjects({"size": [height, width], "counts": runs.tolist()}, height, width)["counts"]


def _parse_compressed_runs(text: str) -> np.ndarray:
    """Parse COCO's compressed run lengths.

    Each character holds five bits of a signed number, lowest first, and a sixth that says more follow.

    pycocotools cannot do this check. Measured with 2.0.11:

    - It returns no run lengths, only pixels, and it trusts the text. For runs that stop short of the image it returns
      uninitialised memory (values up to 234) with no error, and it reads past the end of text cut off in a number.
    - Decoding costs time for every pixel. Loading 1,000 masks on 4000×3000 images takes 0.2 s with this parser, and
      13 s if each is decoded and encoded again to check it.
    """
    codes = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - ord("0")
    if len(codes) == 0 or codes.min() < 0 or codes.max() > 0b111111:
        raise ValueError("not the characters of compressed run lengths")
    more_follow = (codes & 0b100000) != 0
    if more_follow[-1]:
        raise ValueError("the last number is cut off")

    # Where each number's characters are, and each character's place in its number.
    ends = np.flatnonzero(~more_follow)
    lengths = np.diff(ends, prepend=-1)
    starts = ends - lengths + 1
    places = np.arange(len(codes)) - np.repeat(starts, lengths)

    shifted_bits = (codes & 0b11111) << (5 * places)
    unsigned = np.add.reduceat(shifted_bits, starts)
    sign_bits = codes[ends] >> 4  # the top bit of a number's last five, as in two's complement
    runs = unsigned - (sign_bits << (5 * lengths))
    # From the fourth on, a number is the difference from the run two before.
    runs[1::2] = runs[1::2].cumsum()
    runs[2::2] = runs[2::2].cumsum()
    return runs
