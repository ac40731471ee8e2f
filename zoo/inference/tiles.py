"""The views of a large image that a model is shown: overlapping tiles, and the whole."""

import math
from typing import NamedTuple

import numpy as np

from ..media.channels import resized
from ..media.masks import mask_in_box
from .engine import Arrays, moved

OVERLAP = 0.25  # of a tile's side, at least
MIN_TILE = 32
MAX_TILES = 20_000


class View(NamedTuple):
    box: tuple[int, int, int, int]  # x1, y1, x2, y2 in the image
    image: np.ndarray  # what the model is shown of it


def tiles_of(image: np.ndarray, side: int) -> list[View]:
    """Gives overlapping tiles of one size, evenly spread."""
    height, width = (min(side, length) for length in image.shape[:2])
    views = []
    for y in _starts(image.shape[0], side):
        for x in _starts(image.shape[1], side):
            views.append(View((x, y, x + width, y + height), image[y : y + height, x : x + width]))
    return views


def _starts(length: int, side: int) -> list[int]:
    last = max(length - side, 0)
    steps = math.ceil(last / (side * (1 - OVERLAP)))
    return np.linspace(0, last, steps + 1).round().astype(int).tolist()


def whole_of(image: np.ndarray, scale: float) -> View:
    """Gives the whole image shrunk by the model's `scale`, since a graph would first make floats of every pixel."""
    height, width = image.shape[:2]
    if scale >= 1:
        return View((0, 0, width, height), image)
    step = max(1, int(1 / scale / 4))  # four samples each way are enough for a pixel
    shrunk = resized(image[::step, ::step], max(1, round(height * scale)), max(1, round(width * scale)))
    return View((0, 0, width, height), shrunk)


def in_image(found: Arrays, view: View, mask_size: int) -> Arrays:
    """Gives a view's detections in the image's pixels. Masks that a file has pasted go back into their boxes."""
    found = dict(found)
    height, width = view.image.shape[:2]
    if "masks" in found and found["masks"].dtype == bool:
        frame = np.array([0, 0, width, height])
        pairs = zip(found["masks"], found["boxes"], strict=True)
        masks = [mask_in_box(mask, frame, box, mask_size) for mask, box in pairs]
        found["masks"] = np.array(masks, np.float32).reshape(-1, mask_size, mask_size)
    corner, far_corner = np.array(view.box, np.float32).reshape(2, 2)
    return moved(found, (far_corner - corner) / np.array([width, height], np.float32), corner)
