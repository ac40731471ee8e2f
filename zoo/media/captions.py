"""Placing captions beside their boxes, where they hide no small object."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from ..text import printable
from .fonts import Font, legible

MAX_CAPTION_AREA = 0.1  # of the image; more would hide the objects that were not detected
SMALL_OBJECT_SIDE = 8  # in font sizes. A box with less area than a square of this side is small.
MAX_CELLS = 4_000_000


class Caption(NamedTuple):
    instance: int  # the index of its box
    text: str
    font: Font
    box: tuple[int, int, int, int]  # x1, y1, x2, y2, without the last row and column


class FreeSpace:
    """The parts of an image that a caption may cover, as a grid whose cells are pixels unless the image is large."""

    def __init__(self, width: int, height: int) -> None:
        self.cell = math.ceil(math.sqrt(width * height / MAX_CELLS))
        self.is_taken = np.zeros((math.ceil(height / self.cell), math.ceil(width / self.cell)), bool)

    def take(self, box: Sequence[int]) -> None:
        self._cells(box)[:] = True

    def take_polygon(self, corners: np.ndarray) -> None:
        box = np.maximum(self.rounded_outwards(np.concatenate([corners.min(0), corners.max(0)])), 0)
        cells = self._cells(box.tolist())
        covered = Image.new("1", cells.shape[::-1])
        ImageDraw.Draw(covered).polygon(((corners - box[:2]) // self.cell).ravel().tolist(), fill=1)
        cells |= np.asarray(covered)

    def is_free(self, box: Sequence[int]) -> bool:
        return not self._cells(box).any()

    def rounded_outwards(self, box: np.ndarray) -> list[int]:
        """Return the whole cells that a drawn box touches, as x1, y1, x2, y2 in pixels."""
        cells = np.floor(box / self.cell).astype(int) + (0, 0, 1, 1)
        return (cells * self.cell).tolist()

    def _cells(self, box: Sequence[int]) -> np.ndarray:
        left, top, right, bottom = (max(0, edge) / self.cell for edge in box)
        return self.is_taken[int(top) : math.ceil(bottom), int(left) : math.ceil(right)]


def font_size_for(line_width: int) -> int:
    return max(11, 7 * line_width)


def place_captions(
    texts: Sequence[str], boxes: Sequence[np.ndarray], size: tuple[int, int], line_width: int, keep_all: bool = False
) -> Iterator[Caption]:
    """Put each caption in turn above, inside or below its box, where it covers no small box and no earlier caption.

    Args:
        texts: Each box's caption, or an empty string.
        boxes: Each box, as x1, y1, x2, y2, or as the corners [4, 2] of a rotated one.
        size: The image's width and height.
        line_width: The width of the boxes' lines, which sets the font's size.
        keep_all: Whether to place a caption even if it has no free place, or the captions cover `MAX_CAPTION_AREA`.
    """
    font_size = font_size_for(line_width)

    @cache
    def typeset(text: str) -> tuple[str, Font, int, int]:
        spelt, font = legible(" ".join(printable(text).split()), font_size)
        _, _, right, bottom = font.getbbox(spelt)
        return spelt, font, math.ceil(right) + 2 * line_width, math.ceil(bottom) + line_width

    space = FreeSpace(*size)
    small_area = (SMALL_OBJECT_SIDE * font_size) ** 2
    for box in boxes:
        if box.ndim == 1 and np.prod(box[2:] - box[:2]) < small_area:
            space.take(space.rounded_outwards(box))
        elif box.ndim == 2 and math.dist(box[0], box[1]) * math.dist(box[1], box[2]) < small_area:
            space.take_polygon(box)

    area_left = math.inf if keep_all else MAX_CAPTION_AREA * math.prod(size)
    for instance, (text, box) in enumerate(zip(texts, boxes, strict=True)):
        if area_left <= 0:
            return
        if not text.strip():
            continue
        spelt, font, width, height = typeset(text)
        anchor = box if box.ndim == 1 else _part_beneath_caption(box, width, size, margin=2 * space.cell)
        places = _places(space.rounded_outwards(anchor), width, height, size)
        place = next(filter(space.is_free, places), places[0] if keep_all else None)
        if place:
            space.take(place)
            area_left -= width * height
            yield Caption(instance, spelt, font, place)


def _part_beneath_caption(corners: np.ndarray, width: int, size: tuple[int, int], margin: int) -> np.ndarray:
    """Return the upright box around the part of a rotated one in the columns of a caption at its top left corner.

    A caption above or below that part touches the outline. The corners of the whole upright box may be far from it.
    """
    import shapely  # late, since torch.hub's users may lack it

    polygon = shapely.convex_hull(shapely.multipoints(corners))
    visible = polygon.intersection(shapely.box(0, 0, *size))
    if visible.is_empty:
        return np.array(polygon.bounds)
    points = shapely.get_coordinates(visible)
    left = min(points[points.sum(1).argmin(), 0], size[0] - width)
    columns = shapely.box(left - margin, 0, left + width + margin, size[1])
    _, top, right, bottom = visible.intersection(columns).bounds
    return np.array([left, top, right, bottom])


def _places(box: Sequence[int], width: int, height: int, size: tuple[int, int]) -> list[tuple[int, int, int, int]]:
    """Return the places for a caption of a box, the best first, each moved into an image of `size` (width, height)."""
    left, top, _, bottom = box
    x = max(0, min(left, size[0] - width))
    tops = [max(0, min(y, size[1] - height)) for y in (top - height, top, bottom)]
    return [(x, y, x + width, y + height) for y in tops]
