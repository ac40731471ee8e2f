"""Fitting an image to a fixed input size, and mapping the detections back."""

import numpy as np

from ..media.bands import rgb_to_input_bands
from ..media.channels import resized
from ..registry.outputs import Outputs, Size
from ..registry.settings import TransformSettings
from .engine import Arrays, transform_detections, with_enclosing_boxes

PADDING = np.array([124, 116, 104])  # ImageNet's mean, which the models see as zero


def letterbox(image: np.ndarray, canvas_size: Size, transform: TransformSettings) -> np.ndarray:
    """Scale an image [H, W, C] to fit a canvas, and pad it at the right and the bottom."""
    size = image.shape[0], image.shape[1]
    if size == canvas_size:
        return image
    height, width = _size_on_canvas(size, canvas_size)
    canvas = np.full((*canvas_size, image.shape[2]), rgb_to_input_bands(PADDING, transform))
    canvas[:height, :width] = resized(image, height, width)
    return canvas


def undo_letterbox(detections: Arrays, outputs: Outputs, size: Size, canvas_size: Size) -> Arrays:
    """Map detections from the canvas to the image of `size`, and cut off whatever lies in the padding."""
    if size == canvas_size:
        return detections
    on_canvas = _size_on_canvas(size, canvas_size)
    image_extent = np.array(size[::-1], np.float32)  # x and y
    scale = image_extent / np.array(on_canvas[::-1], np.float32)
    starts_inside = (detections["boxes"][:, :2] * scale < image_extent).all(1)
    detections = {name: values[starts_inside] for name, values in detections.items()}
    detections = transform_detections(detections, outputs, scale)
    boxes = detections["boxes"]
    cropped = {name: output.cut(detections[name], boxes, size, on_canvas) for name, output in outputs.items()}
    clipped = detections | cropped | {"boxes": np.minimum(boxes, np.tile(image_extent, 2))}
    return with_enclosing_boxes(clipped, size)


def _size_on_canvas(size: Size, canvas_size: Size) -> Size:
    scale = min(canvas_size[0] / size[0], canvas_size[1] / size[1])
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
