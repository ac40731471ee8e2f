"""The views of a large image that a model is run on: overlapping tiles, and the whole image."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from ..errors import ZooError
from ..media.channels import resized
from ..media.large_images import LargeImage, Pixels
from ..registry.outputs import Outputs
from .engine import Arrays, transform_detections

OVERLAP = 0.25  # of a tile's side, at least
MIN_TILE = 32
MAX_TILES = 100_000

Box = tuple[int, int, int, int]  # x1, y1, x2, y2 in the image


class View(NamedTuple):
    box: Box
    image: np.ndarray  # the pixels that the model is run on


def tile_boxes(height: int, width: int, side: int) -> list[Box]:
    """Return the boxes of overlapping tiles of one size, evenly spread, row by row."""
    tops, lefts = _tile_offsets(height, side), _tile_offsets(width, side)
    count = len(tops) * len(lefts)
    if count > MAX_TILES:
        raise ZooError(
            f"at {width}×{height} it has {count:,} tiles of {side} pixels, over the limit of {MAX_TILES:,} tiles. "
            "Choose a larger tile."
        )
    tile_width, tile_height = min(side, width), min(side, height)
    return [(x, y, x + tile_width, y + tile_height) for y, x in product(tops, lefts)]


def views_with_data(image: Pixels, tiles: list[Box]) -> Iterator[View]:
    """Read the tiles one by one. Skip any that is all of one colour, as no-data regions are."""
    for x1, y1, x2, y2 in tiles:
        pixels = image[y1:y2, x1:x2]
        # The first row usually decides, which saves comparing the whole tile.
        has_several_colours = (pixels[0] != pixels[0, 0]).any() or (pixels != pixels[0]).any()
        if has_several_colours:
            yield View((x1, y1, x2, y2), pixels)


def _tile_offsets(length: int, side: int) -> list[int]:
    last = max(length - side, 0)
    steps = math.ceil(last / (side * (1 - OVERLAP)))
    return np.linspace(0, last, steps + 1).round().astype(int).tolist()


def whole_view(image: Pixels, scale: float) -> View:
    """Downscale the whole image by the model's `scale`, since a graph would first convert every pixel to float."""
    height, width = image.shape[:2]
    if isinstance(image, LargeImage):
        samples = image.overview()
        scale = min(scale, len(samples) / height)
    elif scale >= 1:
        return View((0, 0, width, height), image)
    else:
        step = max(1, int(1 / scale / 4))  # four samples each way are enough for a pixel
        samples = image[::step, ::step]
    new_height = max(1, round(height * scale))
    new_width = max(1, round(width * scale))
    return View((0, 0, width, height), resized(samples, new_height, new_width))


def to_image_coordinates(detections: Arrays, outputs: Outputs, view: View) -> Arrays:
    """Map a view's detections to the image's pixels. Pasted masks are first cropped back to their boxes."""
    boxes = detections["boxes"]
    unpasted = {name: output.unpasted(detections[name], boxes) for name, output in outputs.items()}
    height, width = view.image.shape[:2]
    corner, far_corner = np.array(view.box, np.float32).reshape(2, 2)
    scale = (far_corner - corner) / np.array([width, height], np.float32)
    return transform_detections(detections | unpasted, outputs, scale, corner)
