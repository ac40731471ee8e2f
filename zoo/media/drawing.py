"""Boxes, masks, keypoints and captions on an image."""

import colorsys
from collections.abc import Iterable, Sequence
from typing import Annotated, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from ..registry.checks import Between
from ..text import printable
from .captions import font_size_for, place_captions
from .fonts import legible

KEYPOINT_THRESHOLD = 0.2
PIXELS_PER_LINE_WIDTH = 400
MASK_OPACITY = 128  # of 255
GOLDEN_RATIO = 0.618034
WHITE = (255, 255, 255)
GREY = (170, 170, 170)

LineWidth = Annotated[int, Between(1, 100)]  # that a user may ask for


class Instance(NamedTuple):
    box: np.ndarray  # x1, y1, x2, y2
    caption: str
    colour: int  # an index into the palette, or -1 for grey
    mask: tuple[tuple[slice, slice], np.ndarray] | None = None  # a window of the image, and bools of its shape
    keypoints: np.ndarray | None = None  # [K, 3]: x, y, confidence or visibility
    corners: np.ndarray | None = None  # [4, 2] of a rotated box, which is drawn in place of `box`


def draw(
    image: Image.Image,
    instances: Iterable[Instance],
    skeleton: Sequence[tuple[int, int]] = (),
    view: int | None = None,
    line_width: int | None = None,
    *,
    boxes: bool = True,
    captions: bool | None = None,
) -> Image.Image:
    """Draw instances on an RGB image in place, and return it. Earlier instances come out on top.

    Args:
        image: The image.
        instances: What to draw. Only one mask is held at a time.
        skeleton: The pairs of keypoints to join.
        view: The side in pixels that lines and captions are sized for, by default the whole image's.
        line_width: The width of lines, in place of the one that suits `view`.
        boxes: Whether to draw the boxes. Without them, each mask gets an outline.
        captions: True for all, False for none, and None for those that hide no small object.
    """
    longest = max(image.size)
    visible_side = min(longest, view or longest)
    thickness = line_width or _line_width_for(visible_side)
    outlines = []
    has_masks = False
    for instance in instances:
        if instance.mask is not None:
            has_masks = True
            _draw_mask(image, *instance.mask, _colour(instance.colour), outline_width=0 if boxes else thickness)
        outlines.append(instance._replace(mask=None))

    pen = ImageDraw.Draw(image)
    for instance in reversed(outlines):
        colour = _colour(instance.colour)
        if boxes:
            _draw_box(pen, instance, colour, thickness)
        if instance.keypoints is not None:
            bone_colour = WHITE if has_masks else colour  # they would vanish on a mask of their own colour
            _draw_keypoints(pen, instance.keypoints, skeleton, bone_colour, thickness)
    if captions or captions is None:
        _draw_captions(image, outlines, thickness, keep_all=bool(captions))
    return image


def draw_line(
    image: Image.Image, ends: Sequence[float], legend: Sequence[str], line_width: int | None = None
) -> Image.Image:
    """Draw a line from x1, y1 to x2, y2 in place, with rows of text in the bottom left corner. Return the image."""
    thickness = line_width or _line_width_for(max(image.size))
    pen = ImageDraw.Draw(image)
    pen.line(ends, "black", 2 * thickness + 3)  # so that it shows on any background
    pen.line(ends, WHITE, 2 * thickness + 1)
    font_size = round(1.5 * font_size_for(thickness))
    row_height = round(1.4 * font_size)
    for row, text in enumerate(legend):
        spelt, font = legible(" ".join(printable(text).split()), font_size)
        top = image.height - (len(legend) - row) * row_height
        pen.rectangle((0, top, font.getlength(spelt) + font_size, top + row_height), WHITE)
        pen.text((font_size // 2, top + thickness), spelt, "black", font)
    return image


def _line_width_for(side: int) -> int:
    return max(1, round(side / PIXELS_PER_LINE_WIDTH))


def _draw_box(pen: ImageDraw.ImageDraw, instance: Instance, colour: tuple[int, ...], thickness: int) -> None:
    if instance.corners is None:
        x1, y1, x2, y2 = instance.box.tolist()
        pen.rectangle((x1, y1, max(x1, x2), max(y1, y2)), outline=colour, width=thickness)
    else:
        path = instance.corners[[0, 1, 2, 3, 0, 1]]  # the first side twice, so that every corner has a joint
        pen.line(path.ravel().tolist(), colour, thickness, joint="curve")


def _draw_mask(
    image: Image.Image, window: tuple[slice, slice], inside: np.ndarray, colour: tuple[int, ...], outline_width: int
) -> None:
    if not inside.size:
        return
    opacity = inside.astype(np.uint8) * MASK_OPACITY
    if outline_width:
        opacity[_edge_of(inside.astype(bool), outline_width)] = 255
    rows, columns = window
    image.paste(colour, (columns.start, rows.start), Image.fromarray(opacity))


def _edge_of(inside: np.ndarray, width: int) -> np.ndarray:
    """Return the pixels of a mask that lie within `width` steps of its outside."""
    core = inside
    for _ in range(min(width, *inside.shape)):
        padded = np.pad(core, 1)
        core = core & padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
    return inside & ~core


def _draw_captions(image: Image.Image, instances: list[Instance], thickness: int, keep_all: bool) -> None:
    texts = [instance.caption for instance in instances]
    boxes = [instance.box if instance.corners is None else instance.corners for instance in instances]
    captions = list(place_captions(texts, boxes, image.size, thickness, keep_all))
    pen = ImageDraw.Draw(image)
    for caption in reversed(captions):
        left, top, right, bottom = caption.box
        pen.rectangle((left, top, right - 1, bottom - 1), fill=_colour(instances[caption.instance].colour))
        pen.text((left + thickness, top), caption.text, "black", caption.font)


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
    if index < 0:
        return GREY
    hue = (0.5 + int(index) * GOLDEN_RATIO) % 1
    return tuple(round(255 * value) for value in colorsys.hsv_to_rgb(hue, 0.7, 1))
