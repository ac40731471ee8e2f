"""Placing captions beside their boxes, where they hide no small object."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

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
        boxes: Each box, as x1, y1, x2, y2.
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
    for box in boxes:
        if np.prod(box[2:] - box[:2]) < (SMALL_OBJECT_SIDE * font_size) ** 2:
            space.take(space.rounded_outwards(box))

    area_left = math.inf if keep_all else MAX_CAPTION_AREA * math.prod(size)
    for instance, (text, box) in enumerate(zip(texts, boxes, strict=True)):
        if area_left <= 0:
            return
        if not text.strip():
            continue
        spelt, font, width, height = typeset(text)
        places = _places(space.rounded_outwards(box), width, height, size)
        place = next(filter(space.is_free, places), places[0] if keep_all else None)
        if place:
            space.take(place)
            area_left -= width * height
            yield Caption(instance, spelt, font, place)


def _places(box: Sequence[int], width: int, height: int, size: tuple[int, int]) -> list[tuple[int, int, int, int]]:
    """Return the places for a caption of a box, the best first, each moved into an image of `size` (width, height)."""
    left, top, _, bottom = box
    x = max(0, min(left, size[0] - width))
    tops = [max(0, min(y, size[1] - height)) for y in (top - height, top, bottom)]
    return [(x, y, x + width, y + height) for y in tops]
