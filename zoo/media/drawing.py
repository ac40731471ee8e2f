"""Boxes, masks, keypoints and captions on an image."""

import colorsys
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from ..text import printable
from .fonts import legible

KEYPOINT_THRESHOLD = 0.2
PIXELS_PER_LINE_WIDTH = 400
MASK_OPACITY = 128  # of 255
GOLDEN_RATIO = 0.618034
WHITE = (255, 255, 255)
MAX_CAPTION_AREA = 0.1  # of the image; more would hide the objects of a crowded one


class Instance(NamedTuple):
    box: np.ndarray  # x1, y1, x2, y2
    caption: str
    colour: int  # an index into the palette
    mask: tuple[tuple[slice, slice], np.ndarray] | None = None  # a window of the image, and bools of its shape
    keypoints: np.ndarray | None = None  # [K, 3]: x, y, confidence or visibility


def draw(
    image: Image.Image,
    instances: Iterable[Instance],
    skeleton: Sequence[tuple[int, int]] = (),
    view: int | None = None,
    line_width: int | None = None,
) -> Image.Image:
    """Draw instances on an RGB image in place, and return it. Earlier instances come out on top.

    Lines and captions are sized for a view of `view` pixels across, by default the whole image.
    """
    outlines = []
    has_masks = False
    for instance in instances:
        if instance.mask is not None:
            has_masks = True
            (rows, columns), inside = instance.mask
            if inside.size:
                shade = Image.fromarray(inside.astype(np.uint8) * MASK_OPACITY)
                image.paste(_colour(instance.colour), (columns.start, rows.start), shade)
        outlines.append(instance._replace(mask=None))

    pen = ImageDraw.Draw(image)
    longest = max(image.size)
    visible_side = min(longest, view or longest)
    thickness = line_width or max(1, round(visible_side / PIXELS_PER_LINE_WIDTH))
    for instance in reversed(outlines):
        colour = _colour(instance.colour)
        x1, y1, x2, y2 = instance.box.tolist()
        pen.rectangle((x1, y1, max(x1, x2), max(y1, y2)), outline=colour, width=thickness)
        if instance.keypoints is not None:
            bone_colour = WHITE if has_masks else colour  # they would vanish on a mask of their own colour
            _draw_keypoints(pen, instance.keypoints, skeleton, bone_colour, thickness)
    captions = list(_captions(pen, outlines, thickness, image.size))
    for instance, caption, font, (width, height) in reversed(captions):
        x = max(0, min(float(instance.box[0]), image.width - width))
        y = max(0, float(instance.box[1]) - height)
        pen.rectangle((x, y, x + width, y + height), fill=_colour(instance.colour))
        pen.text((x + thickness, y), caption, "black", font)
    return image


def _captions(
    pen: ImageDraw.ImageDraw, instances: list[Instance], thickness: int, size: tuple[int, int]
) -> Iterator[tuple]:
    """Yield each instance with its caption's text, font and size, until they cover `MAX_CAPTION_AREA`."""
    area_left = MAX_CAPTION_AREA * size[0] * size[1]
    for instance in instances:
        if area_left <= 0:
            return
        caption = " ".join(printable(instance.caption).split())
        if caption:
            caption, font = legible(caption, max(11, 7 * thickness))
            _, _, width, height = pen.textbbox((2 * thickness, thickness), caption, font)
            area_left -= width * height
            yield instance, caption, font, (width, height)


def _draw_keypoints(
    pen: ImageDraw.ImageDraw,
    keypoints: np.ndarray,
    skeleton: Sequence[tuple[int, int]],
    colour: tuple[int, ...],
    thickness: int,
) -> None:
    is_visible = keypoints[:, 2] >= KEYPOINT_THRESHOLD
    for start, end in skeleton:
        if is_visible[start] and is_visible[end]:
            pen.line(keypoints[[start, end], :2].ravel().tolist(), colour, thickness + 1)
    radius = 1.5 * thickness + 1
    for index in np.flatnonzero(is_visible).tolist():
        pen.circle(keypoints[index, :2].tolist(), radius, fill=_colour(index), outline="white")


def _colour(index: int) -> tuple[int, ...]:
    """Return an RGB colour, light enough for black text. Successive hues are a golden angle apart."""
    hue = (0.5 + int(index) * GOLDEN_RATIO) % 1
    return tuple(round(255 * value) for value in colorsys.hsv_to_rgb(hue, 0.7, 1))
