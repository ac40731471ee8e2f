"""Pascal VOC's instance masks: one picture that holds the masks of all its objects."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from pycocotools.mask import iou

from ..errors import first_line
from .building import Builder, Stated
from .masks import extent, from_pixels

MAX_REGIONS = 4096
MIN_OVERLAP = 0.25
WHITE, VOID_COLOUR, VOID_INDEX = 0xFFFFFF, 0xE0E0C0, 255


def attach_masks(file: Path, objects: list[Stated], size: tuple[int, int], builder: Builder) -> None:
    """Gives each object the region that fits its box best, since tools number and colour regions as they like."""
    try:
        values, void = _read(file)
        regions = [value for value in np.unique(values).tolist() if value]
        if values.shape != size:
            raise ValueError(f"the mask is {values.shape[1]}×{values.shape[0]}, but its picture is {size[1]}×{size[0]}")
        if len(regions) > MAX_REGIONS:
            raise ValueError(f"the mask has over {MAX_REGIONS} colours")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        builder.note(file, "", first_line(error), "masks dropped")
        return

    objects = [stated for stated in objects if stated.box and np.isfinite(stated.box).all()]
    boxes = np.array([stated.box for stated in objects]).reshape(-1, 4).clip(0, size[::-1] * 2)
    if regions in ([255], [WHITE]):  # black and white: an object has the white in its box
        for stated, (x1, y1, x2, y2) in zip(objects, boxes.round().astype(int), strict=True):
            inside = np.zeros(size, bool, order="F")
            inside[y1:y2, x1:x2] = values[y1:y2, x1:x2] > 0
            if inside.any():
                stated.segmentation = from_pixels(inside)
        return

    masks = [from_pixels(values == value) for value in regions if value != void]
    unpaired = len(masks)
    if masks and objects:
        extents = np.array([extent(mask, *size) for mask in masks])
        corner_and_size = [np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]]) for xyxy in (extents, boxes)]
        overlaps = np.nan_to_num(iou(*corner_and_size, [0] * len(boxes)))
        while overlaps.max() >= MIN_OVERLAP:
            region, index = np.unravel_index(overlaps.argmax(), overlaps.shape)
            objects[index].segmentation = masks[region]
            overlaps[region], overlaps[:, index] = 0, 0
            unpaired -= 1
    if unpaired:
        builder.note(file, "", f"{unpaired} of its {len(masks)} regions fit no object's box", "those are not used")


def _read(file: Path) -> tuple[np.ndarray, int | None]:
    """One number for each pixel, 0 for the background, and the number that VOC keeps for outlines."""
    with Image.open(file) as stored:
        image = ImageOps.exif_transpose(stored)
    if image.mode in ("P", "L") or image.mode.startswith("I"):
        return np.asfortranarray(image), VOID_INDEX if image.mode == "P" else None
    return np.asfortranarray(np.asarray(image.convert("RGB")) @ np.array([1 << 16, 1 << 8, 1], np.int32)), VOID_COLOUR
