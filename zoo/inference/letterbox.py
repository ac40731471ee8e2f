"""Fitting an image into a file of one size, and mapping the detections back."""

import numpy as np

from ..media.bands import from_8_bits
from ..media.channels import resized
from ..registry.outputs import Outputs, Size
from ..registry.settings import TransformSettings
from .engine import Arrays, moved

PADDING = np.array([124, 116, 104])  # ImageNet's mean, which the models see as zero


def letterboxed(image: np.ndarray, canvas_size: Size, transform: TransformSettings) -> np.ndarray:
    """Gives the image, scaled to fit, in the top left corner of a canvas."""
    size = image.shape[0], image.shape[1]
    if size == canvas_size:
        return image
    height, width = _size_on_canvas(size, canvas_size)
    canvas = np.full((*canvas_size, image.shape[2]), from_8_bits(PADDING, transform))
    canvas[:height, :width] = resized(image, height, width)
    return canvas


def mapped_back(found: Arrays, outputs: Outputs, size: Size, canvas_size: Size) -> Arrays:
    """Maps detections from the canvas to the image of `size`, and cuts off whatever lies in the padding."""
    if size == canvas_size:
        return found
    on_canvas = _size_on_canvas(size, canvas_size)
    limit = np.array(size[::-1], np.float32)
    scale = limit / np.array(on_canvas[::-1], np.float32)
    starts_inside = (found["boxes"][:, :2] * scale < limit).all(1)
    found = moved({name: values[starts_inside] for name, values in found.items()}, outputs, scale)
    cut = {name: output.cut(found[name], found["boxes"], size, on_canvas) for name, output in outputs.items()}
    return found | cut | {"boxes": np.minimum(found["boxes"], np.tile(limit, 2))}


def _size_on_canvas(size: Size, canvas_size: Size) -> Size:
    scale = min(canvas_size[0] / size[0], canvas_size[1] / size[1])
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
