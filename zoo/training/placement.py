"""Where an image lands on a training canvas: its zoom, position, flips and turns."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2 import functional as F

from .recipe import Recipe

ROTATED_SHARE = 0.35  # of the images, where the recipe rotates. A rotated object's box is only an estimate.


@dataclass(frozen=True)
class Placement:
    """A window of the image is resized, flipped, turned clockwise, and cut to `size`. All pairs are x and y."""

    corner: np.ndarray
    shown: np.ndarray  # the window's sides
    resized: np.ndarray
    size: tuple[int, int]
    flips: tuple[bool, bool] = (False, False)
    quarters: int = 0
    degrees: float = 0.0

    @property
    def is_mirrored(self) -> bool:
        return self.flips[0] != self.flips[1]

    @cached_property
    def matrix(self) -> np.ndarray:
        scales = self.resized / self.shown * np.where(self.flips, -1, 1)
        return _rotation(self.degrees) @ _rotation(90 * self.quarters).round() @ np.diag(scales)

    @property
    def window(self) -> tuple[slice, slice]:
        """Gives the rows and columns of the image that are shown."""
        (left, top), (right, bottom) = (each.clip(0).astype(int) for each in (self.corner, self.corner + self.shown))
        return slice(top, bottom), slice(left, right)

    def points(self, points: np.ndarray) -> np.ndarray:
        return (points - self.corner - self.shown / 2) @ self.matrix.T + np.array(self.size) / 2

    def boxes(self, boxes: np.ndarray) -> np.ndarray:
        """Places boxes [N, 4], uncut. A rotated one goes round the ellipse inside it (Kalra et al., 2021)."""
        centre = self.points((boxes[:, :2] + boxes[:, 2:]) / 2)
        half = (boxes[:, 2:] - boxes[:, :2]) / 2
        reach = np.linalg.norm(self.matrix * half[:, None, :], axis=2)
        return np.concatenate([centre - reach, centre + reach], 1)

    def pixels(self, image: Tensor, mode: InterpolationMode) -> Tensor:
        """Places an image's `window`, as [C, H, W]. It is resized without smoothing, as the model does."""
        left, top, width, height = map(int, (*self.corner.clip(max=0), *self.shown))
        pixels = F.resized_crop(image, top, left, height, width, self.resized[::-1].tolist(), mode, antialias=False)
        flipped_axes = [axis for axis, flips in zip((2, 1), self.flips, strict=True) if flips]
        pixels = pixels.flip(flipped_axes).rot90(-self.quarters, (1, 2))
        if not self.degrees:
            return pixels
        mode = mode if mode == InterpolationMode.BILINEAR else InterpolationMode.NEAREST
        return F.center_crop(F.rotate(pixels, -self.degrees, mode), list(self.size[::-1]))


def random_placement(
    sides: np.ndarray,
    scale: np.ndarray,
    size: tuple[int, int],
    focus: np.ndarray | None,
    may_mirror: bool,
    recipe: Recipe,
    random: np.random.Generator,
) -> Placement:
    """Places an image of `sides`, at about `scale`, in a cell of `size`. It shows the box `focus` if it can."""
    quarters = int(random.integers(4)) if recipe.quarter_turns else 0
    cell = np.array(size[::-1] if quarters % 2 else size)
    factors = recipe.zoom ** random.uniform(-1, 1) * recipe.stretch ** random.uniform(-1, 1, 2)[::-1]
    shown = np.maximum(cell / scale * factors, 1).round()

    # The window is a part of the image, or all of it with a margin.
    first, last = np.zeros(2), sides - shown
    if focus is not None:
        limits = np.sort([first, last], axis=0)
        first, last = (corner.clip(*limits) for corner in (focus[:2], focus[2:] - shown))
    corner = (first + (last - first) * random.random(2)[::-1]).astype(int)

    mirrored = random.random() < 0.5 and recipe.flip and may_mirror
    upside_down = recipe.vertical_flip and random.random() < 0.5 and may_mirror
    flips = mirrored, upside_down
    if not recipe.rotate or random.random() >= ROTATED_SHARE:
        return Placement(corner, shown, cell, size, flips, quarters)
    # A larger window fills the corners.
    margin = np.ceil((math.hypot(*cell) - cell) / 2).astype(int)
    shown_margin = (margin * shown / cell).round()
    degrees = random.uniform(-recipe.rotate, recipe.rotate)
    return Placement(corner - shown_margin, shown + 2 * shown_margin, cell + 2 * margin, size, flips, quarters, degrees)


def _rotation(degrees: float) -> np.ndarray:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


def mosaic_cells(size: tuple[int, int], random: np.random.Generator) -> list[tuple[int, int, int, int]]:
    """Gives four parts of a canvas, each as x1, y1, x2, y2."""
    width, height = size
    x, y = (random.uniform(0.3, 0.7, 2) * size).round().astype(int).tolist()
    cells = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
    return [cell for cell in cells if cell[0] < cell[2] and cell[1] < cell[3]]
