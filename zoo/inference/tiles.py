"""The views of a large image that a model is shown: overlapping tiles, and the whole."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from ..errors import ZooError
from ..media.channels import resized
from ..media.large_images import LargeImage, Pixels
from ..registry.outputs import Outputs
from .engine import Arrays, moved

OVERLAP = 0.25  # of a tile's side, at least
MIN_TILE = 32
MAX_TILES = 100_000

Box = tuple[int, int, int, int]  # x1, y1, x2, y2 in the image


class View(NamedTuple):
    box: Box
    image: np.ndarray  # what the model is shown of it


def tiles_of(height: int, width: int, side: int) -> list[Box]:
    """Gives overlapping tiles of one size, evenly spread, row by row."""
    tops, lefts = _starts(height, side), _starts(width, side)
    if (count := len(tops) * len(lefts)) > MAX_TILES:
        raise ZooError(
            f"at {width}×{height} it has {count:,} tiles of {side} pixels, over the limit of {MAX_TILES:,} tiles. "
            "Choose a larger tile."
        )
    return [(x, y, x + min(side, width), y + min(side, height)) for y, x in product(tops, lefts)]


def views_with_data(image: Pixels, tiles: list[Box]) -> Iterator[View]:
    """Reads each tile in its turn. One that is all of one colour, as those without data are, is passed over."""
    for x1, y1, x2, y2 in tiles:
        pixels = image[y1:y2, x1:x2]
        if (pixels[0] != pixels[0, 0]).any() or (pixels != pixels[0]).any():
            yield View((x1, y1, x2, y2), pixels)


def _starts(length: int, side: int) -> list[int]:
    last = max(length - side, 0)
    steps = math.ceil(last / (side * (1 - OVERLAP)))
    return np.linspace(0, last, steps + 1).round().astype(int).tolist()


def whole_of(image: Pixels, scale: float) -> View:
    """Gives the whole image shrunk by the model's `scale`, since a graph would first make floats of every pixel."""
    height, width = image.shape[:2]
    if isinstance(image, LargeImage):
        samples = image.overview()
        scale = min(scale, len(samples) / height)
    elif scale >= 1:
        return View((0, 0, width, height), image)
    else:
        step = max(1, int(1 / scale / 4))  # four samples each way are enough for a pixel
        samples = image[::step, ::step]
    return View((0, 0, width, height), resized(samples, max(1, round(height * scale)), max(1, round(width * scale))))


def in_image(found: Arrays, outputs: Outputs, view: View) -> Arrays:
    """Return a view's detections in the image's pixels. What a file has pasted goes back into its box."""
    found = found | {name: output.unpasted(found[name], found["boxes"]) for name, output in outputs.items()}
    height, width = view.image.shape[:2]
    corner, far_corner = np.array(view.box, np.float32).reshape(2, 2)
    return moved(found, outputs, (far_corner - corner) / np.array([width, height], np.float32), corner)
