"""Fitting an image into a file of one size, and mapping the detections back."""

import numpy as np
from PIL import Image

from ..media.bands import from_8_bits
from ..media.channels import resized
from ..registry.settings import TransformSettings
from .engine import Arrays, moved

PADDING = np.array([124, 116, 104])  # ImageNet's mean, which the models see as zero

Size = tuple[int, int]  # height, width


def letterboxed(image: np.ndarray, canvas_size: Size, transform: TransformSettings) -> np.ndarray:
    """Gives the image, scaled to fit, in the top left corner of a canvas."""
    size = image.shape[0], image.shape[1]
    if size == canvas_size:
        return image
    height, width = _size_on_canvas(size, canvas_size)
    canvas = np.full((*canvas_size, image.shape[2]), from_8_bits(PADDING, transform))
    canvas[:height, :width] = resized(image, height, width)
    return canvas


def mapped_back(found: Arrays, size: Size, canvas_size: Size) -> Arrays:
    """Maps detections from the canvas to the image of `size`, and cuts off whatever lies in the padding."""
    if size == canvas_size:
        return found
    on_canvas = _size_on_canvas(size, canvas_size)
    limit = np.array(size[::-1], np.float32)
    scale = limit / np.array(on_canvas[::-1], np.float32)
    starts_inside = (found["boxes"][:, :2] * scale < limit).all(1)
    found = moved({name: values[starts_inside] for name, values in found.items()}, scale)

    uncut_boxes = found["boxes"]
    found["boxes"] = np.minimum(uncut_boxes, np.tile(limit, 2))
    if "keypoints" in found:
        found["keypoints"][..., :2] = np.minimum(found["keypoints"][..., :2], limit)
    if "masks" in found and found["masks"].dtype == bool:
        rows = _nearest_pixels(size[0], on_canvas[0])
        columns = _nearest_pixels(size[1], on_canvas[1])
        found["masks"] = found["masks"][:, rows[:, None], columns]
    elif "masks" in found:
        _cut_masks(found["masks"], uncut_boxes, found["boxes"])
    return found


def _size_on_canvas(size: Size, canvas_size: Size) -> Size:
    scale = min(canvas_size[0] / size[0], canvas_size[1] / size[1])
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _nearest_pixels(side: int, side_on_canvas: int) -> np.ndarray:
    return ((np.arange(side) + 0.5) * side_on_canvas / side).astype(int)


def _cut_masks(masks: np.ndarray, uncut_boxes: np.ndarray, boxes: np.ndarray) -> None:
    # A mask spans its box, so it is cut with it.
    kept_cells = (boxes[:, 2:] - uncut_boxes[:, :2]) / (uncut_boxes[:, 2:] - uncut_boxes[:, :2]) * masks.shape[-1]
    for index in np.flatnonzero((boxes != uncut_boxes).any(1)):
        part = 0, 0, float(kept_cells[index, 0]), float(kept_cells[index, 1])
        masks[index] = np.asarray(
            Image.fromarray(masks[index]).resize(masks.shape[1:], Image.Resampling.BILINEAR, part)
        )
