"""Boxes, masks, keypoints and captions on an image."""

import colorsys
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from ..text import printable
from .fonts import legible

KEYPOINT_THRESHOLD = 0.2
WHITE = (255, 255, 255)
CAPTIONS_SHARE = 0.1  # of the image; more would hide the objects of a crowded one


class Instance(NamedTuple):
    box: np.ndarray  # x1, y1, x2, y2
    caption: str
    colour: int  # any index; equal ones give equal colours
    mask: tuple[tuple[slice, slice], np.ndarray] | None = None  # a window of the image, and bools of its shape
    keypoints: np.ndarray | None = None  # [K, 3]: x, y, confidence or visibility


def draw(
    image: Image.Image,
    instances: Iterable[Instance],
    skeleton: Sequence[tuple[int, int]] = (),
    view: int | None = None,
    line_width: int | None = None,
) -> Image.Image:
    """Draws on an RGB image, and returns it. Earlier instances come out on top.

    Lines and captions suit a view of `view` pixels of it, by default the whole.
    """
    outlines = []
    has_masks = False
    for instance in instances:
        if instance.mask is not None:
            has_masks = True
            (rows, columns), inside = instance.mask
            if inside.size:
                shade = Image.fromarray(inside.astype(np.uint8) * 128)
                image.paste(_colour(instance.colour), (columns.start, rows.start), shade)
        outlines.append(instance._replace(mask=None))

    pen = ImageDraw.Draw(image)
    longest = max(image.size)
    unit = line_width or max(1, round(min(longest, view or longest) / 400))
    for instance in reversed(outlines):
        colour = _colour(instance.colour)
        x1, y1, x2, y2 = instance.box.tolist()
        pen.rectangle((x1, y1, max(x1, x2), max(y1, y2)), outline=colour, width=unit)
        if instance.keypoints is not None:
            bone_colour = WHITE if has_masks else colour  # they would vanish on a mask of their own colour
            _draw_keypoints(pen, instance.keypoints, skeleton, bone_colour, unit)
    for instance, caption, font, (width, height) in reversed(list(_captions(pen, outlines, unit, image.size))):
        x = max(0, min(float(instance.box[0]), image.width - width))
        y = max(0, float(instance.box[1]) - height)
        pen.rectangle((x, y, x + width, y + height), fill=_colour(instance.colour))
        pen.text((x + unit, y), caption, "black", font)
    return image


def _captions(pen: ImageDraw.ImageDraw, instances: list[Instance], unit: int, size: tuple[int, int]) -> Iterator[tuple]:
    """Yields each instance with its caption's text, font and size, until they cover their share of the image."""
    room = CAPTIONS_SHARE * size[0] * size[1]
    for instance in instances:
        if room > 0 and (caption := " ".join(printable(instance.caption).split())):
            caption, font = legible(caption, max(11, 7 * unit))
            _, _, width, height = pen.textbbox((2 * unit, unit), caption, font)
            room -= width * height
            yield instance, caption, font, (width, height)


def _draw_keypoints(
    pen: ImageDraw.ImageDraw,
    keypoints: np.ndarray,
    skeleton: Sequence[tuple[int, int]],
    colour: tuple[int, ...],
    unit: int,
) -> None:
    seen = keypoints[:, 2] >= KEYPOINT_THRESHOLD
    for a, b in skeleton:
        if seen[a] and seen[b]:
            pen.line(keypoints[[a, b], :2].ravel().tolist(), colour, unit + 1)
    for index in np.flatnonzero(seen).tolist():
        pen.circle(keypoints[index, :2].tolist(), 1.5 * unit + 1, fill=_colour(index), outline="white")


def _colour(index: int) -> tuple[int, ...]:
    """Hues a golden angle apart, light enough for black text."""
    return tuple(round(255 * value) for value in colorsys.hsv_to_rgb((0.5 + int(index) * 0.618034) % 1, 0.7, 1))
