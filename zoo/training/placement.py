"""Where an image lands on a training canvas: its zoom, position, flips and turns."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2 import functional as F

from ..boxes.rotated import transformed
from .recipe import Recipe

ROTATED_SHARE = 0.35  # of the images, where the recipe rotates. A rotated object's box is only an estimate.


@dataclass(frozen=True)
class Placement:
    """A window of the image is resized, flipped, turned clockwise, and cut to `size`. All pairs are x and y."""

    corner: np.ndarray  # the window's top left, which may lie outside the image
    window_size: np.ndarray
    resized: np.ndarray  # the window's size after resizing
    size: tuple[int, int]  # of the canvas
    flips: tuple[bool, bool] = (False, False)
    quarters: int = 0  # turns of 90 degrees
    degrees: float = 0.0  # a further rotation

    @property
    def is_mirrored(self) -> bool:
        return self.flips[0] != self.flips[1]

    @cached_property
    def matrix(self) -> np.ndarray:
        """The linear part [2, 2] of the map from the image to the canvas."""
        scales = self.resized / self.window_size * np.where(self.flips, -1, 1)
        return _rotation(self.degrees) @ _rotation(90 * self.quarters).round() @ np.diag(scales)

    @property
    def window(self) -> tuple[slice, slice]:
        """The rows and columns of the image that appear on the canvas."""
        left, top = self.corner.clip(0).astype(int)
        right, bottom = (self.corner + self.window_size).clip(0).astype(int)
        return slice(top, bottom), slice(left, right)

    def points(self, points: np.ndarray) -> np.ndarray:
        """Map points [..., 2] from the image to the canvas."""
        centred = points - self.corner - self.window_size / 2
        return centred @ self.matrix.T + np.array(self.size) / 2

    def boxes(self, boxes: np.ndarray) -> np.ndarray:
        """Map boxes [N, 4] to the canvas, unclipped. A rotated box encloses its inner ellipse (Kalra et al., 2021)."""
        centre = self.points((boxes[:, :2] + boxes[:, 2:]) / 2)
        half_size = (boxes[:, 2:] - boxes[:, :2]) / 2
        half_extent = np.linalg.norm(self.matrix * half_size[:, None, :], axis=2)  # [N, 2, 2] -> [N, 2]
        return np.concatenate([centre - half_extent, centre + half_extent], 1)

    def rotated_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """Map rotated boxes [N, 5] to the canvas."""
        return transformed(boxes, self.matrix, self.points(np.zeros(2)))

    def pixels(self, image: Tensor, mode: InterpolationMode) -> Tensor:
        """Map the pixels [C, H, W] of the `window` to the canvas, without antialiasing, as the model resizes."""
        # `image` is already cut to the window. A negative corner makes `resized_crop` pad what lies outside it.
        left, top = map(int, self.corner.clip(max=0))
        width, height = map(int, self.window_size)
        resized_size = self.resized[::-1].tolist()
        pixels = F.resized_crop(image, top, left, height, width, resized_size, mode, antialias=False)
        flipped_axes = [axis for axis, flips in zip((2, 1), self.flips, strict=True) if flips]
        pixels = pixels.flip(flipped_axes).rot90(-self.quarters, (1, 2))
        if not self.degrees:
            return pixels
        # `rotate` has no NEAREST_EXACT.
        mode = mode if mode == InterpolationMode.BILINEAR else InterpolationMode.NEAREST
        rotated = F.rotate(pixels, -self.degrees, mode)
        return F.center_crop(rotated, list(self.size[::-1]))


def random_placement(
    image_size: np.ndarray,
    scale: np.ndarray,
    size: tuple[int, int],
    focus: np.ndarray | None,
    may_mirror: bool,
    recipe: Recipe,
    rng: np.random.Generator,
) -> Placement:
    """Draw a placement of an image, at about `scale`, on a canvas of `size`. All pairs are x and y.

    The window contains the box `focus` if it can.
    """
    quarters = int(rng.integers(4)) if recipe.quarter_turns else 0
    cell = np.array(size[::-1] if quarters % 2 else size)  # the canvas's size before the quarter turns
    zoom = recipe.zoom ** rng.uniform(-1, 1)
    stretch = recipe.stretch ** rng.uniform(-1, 1, 2)[::-1]
    factors = zoom * stretch
    window_size = np.maximum(cell / scale * factors, 1).round()

    # The window is a part of the image, or all of it with a margin. Its corner is drawn between `first` and `last`.
    first, last = np.zeros(2), image_size - window_size
    if focus is not None:
        limits = np.sort([first, last], axis=0)
        first = focus[:2].clip(*limits)
        last = (focus[2:] - window_size).clip(*limits)
    corner = (first + (last - first) * rng.random(2)[::-1]).astype(int)

    mirrored = rng.random() < 0.5 and recipe.flip and may_mirror
    upside_down = recipe.vertical_flip and rng.random() < 0.5 and may_mirror
    flips = mirrored, upside_down
    if not recipe.rotate or rng.random() >= ROTATED_SHARE:
        return Placement(corner, window_size, cell, size, flips, quarters)
    # A larger window fills the corners.
    margin = np.ceil((math.hypot(*cell) - cell) / 2).astype(int)
    window_margin = (margin * window_size / cell).round()
    degrees = rng.uniform(-recipe.rotate, recipe.rotate)
    padded_window = window_size + 2 * window_margin
    return Placement(corner - window_margin, padded_window, cell + 2 * margin, size, flips, quarters, degrees)


def _rotation(degrees: float) -> np.ndarray:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


def mosaic_cells(size: tuple[int, int], rng: np.random.Generator) -> list[tuple[int, int, int, int]]:
    """Split a canvas at a random point into up to four cells, each as x1, y1, x2, y2."""
    width, height = size
    x, y = (rng.uniform(0.3, 0.7, 2) * size).round().astype(int).tolist()
    cells = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
    return [(x1, y1, x2, y2) for x1, y1, x2, y2 in cells if x1 < x2 and y1 < y2]
