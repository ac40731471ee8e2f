"""Cutting objects out of an image, which may be larger than memory."""

import math

import numpy as np
from PIL import Image

from ..boxes.rotated import corners_of, enclosing_boxes, nearest_upright
from .image_files import MAX_PIXELS
from .large_images import LargeImage, shown

RESAMPLING_REACH = 2  # pixels, of a bicubic filter

Canvas = Image.Image | LargeImage


def crop_box(image: Canvas, box: np.ndarray) -> Image.Image:
    """Crop x1, y1, x2, y2, rounded outwards to whole pixels. A box of too many pixels comes from an overview."""
    return _read(image, *_whole_pixels(image, box))


def crop_rotated_box(image: Canvas, box: np.ndarray) -> Image.Image:
    """Crop a rotated box [5], and turn it upright by the smallest angle. What lies beyond the image is black."""
    box = nearest_upright(box)
    left, top, right, bottom = _whole_pixels(image, enclosing_boxes(box) + np.repeat([-1, 1], 2) * RESAMPLING_REACH)
    window = _read(image, left, top, right, bottom)
    window_scale = np.divide(window.size, (right - left, bottom - top))  # below 1 for an overview
    scale = min(window_scale[0], math.sqrt(MAX_PIXELS / max(box[2] * box[3], 1)))
    width, height = (max(1, round(side * scale)) for side in box[2:4])

    top_left, top_right, _, bottom_left = (corners_of(box) - (left, top)) * window_scale
    crop_to_window = np.column_stack([(top_right - top_left) / width, (bottom_left - top_left) / height, top_left])
    coefficients = crop_to_window.ravel().tolist()
    return window.transform((width, height), Image.Transform.AFFINE, coefficients, Image.Resampling.BICUBIC)


def _whole_pixels(image: Canvas, box: np.ndarray) -> tuple[int, int, int, int]:
    """Round x1, y1, x2, y2 outwards, and clip it to the image."""
    height, width = image.shape[:2] if isinstance(image, LargeImage) else (image.height, image.width)
    x1, y1, x2, y2 = box.tolist()
    return max(int(x1), 0), max(int(y1), 0), min(math.ceil(x2), width), min(math.ceil(y2), height)


def _read(image: Canvas, left: int, top: int, right: int, bottom: int) -> Image.Image:
    if not isinstance(image, LargeImage):
        return image.crop((left, top, right, bottom))
    if (right - left) * (bottom - top) <= MAX_PIXELS:
        return shown(image[top:bottom, left:right], image.transform)
    overview = shown(image.overview(), image.transform)
    scale = overview.width / image.shape[1]
    return overview.crop((left * scale, top * scale, right * scale, bottom * scale))
