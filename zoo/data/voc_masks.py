"""Pascal VOC's instance masks: one image that holds the masks of all its objects."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ..errors import first_line
from ..media.box_iou import box_iou
from .masks import bounding_box, from_pixels
from .record_builder import Annotation, RecordBuilder

MAX_REGIONS = 4096
MIN_OVERLAP = 0.25
WHITE = 0xFFFFFF
VOID_COLOUR = 0xE0E0C0
VOID_INDEX = 255


def attach_masks(file: Path, annotations: list[Annotation], size: tuple[int, int], builder: RecordBuilder) -> None:
    """Gives each object the region that fits its box best, since tools number and colour regions as they like."""
    height, width = size
    read = read_regions(file, size, builder, "masks dropped")
    if read is None:
        return
    values, regions, void = read
    annotations = [annotation for annotation in annotations if annotation.box and np.isfinite(annotation.box).all()]
    boxes = np.array([annotation.box for annotation in annotations]).reshape(-1, 4)
    boxes = boxes.clip(0, (width, height, width, height))
    if regions in ([255], [WHITE]):
        _attach_white_in_boxes(values, annotations, boxes)
        return

    masks = [from_pixels(values == region) for region in regions if region != void]
    unpaired = len(masks) - _attach_best_fitting(masks, annotations, boxes, size)
    if unpaired:
        cause = f"{unpaired} of its {len(masks)} regions fit no object's box"
        builder.add_fault(file, "", cause, "those are not used")


def read_regions(
    file: Path, size: tuple[int, int], builder: RecordBuilder, action: str
) -> tuple[np.ndarray, list[int], int | None] | None:
    """Gives a number for each pixel, the numbers in use, and that for outlines. A fault is noted with `action`."""
    height, width = size
    try:
        values, void = _read_mask_file(file)
        regions = [value for value in np.unique(values).tolist() if value != 0]
        if values.shape != size:
            raise ValueError(f"the mask is {values.shape[1]}×{values.shape[0]}, but its image is {width}×{height}")
        if len(regions) > MAX_REGIONS:
            raise ValueError(f"the mask has over {MAX_REGIONS} colours")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        builder.add_fault(file, "", first_line(error), action)
        return None
    return values, regions, void


def _attach_white_in_boxes(values: np.ndarray, annotations: list[Annotation], boxes: np.ndarray) -> None:
    # In a black and white mask, an object has the white in its box.
    for annotation, (x1, y1, x2, y2) in zip(annotations, boxes.round().astype(int), strict=True):
        inside = np.zeros(values.shape, bool, order="F")
        inside[y1:y2, x1:x2] = values[y1:y2, x1:x2] > 0
        if inside.any():
            annotation.segmentation = from_pixels(inside)


def _attach_best_fitting(
    masks: list[bytes], annotations: list[Annotation], boxes: np.ndarray, size: tuple[int, int]
) -> int:
    """Pairs masks with objects, the best overlap first, and gives the number of pairs."""
    if not masks or not annotations:
        return 0
    mask_boxes = np.array([bounding_box(mask, *size) for mask in masks])
    overlaps = box_iou(mask_boxes, boxes)
    paired = 0
    while overlaps.max() >= MIN_OVERLAP:
        mask_index, object_index = np.unravel_index(overlaps.argmax(), overlaps.shape)
        annotations[object_index].segmentation = masks[mask_index]
        overlaps[mask_index, :] = 0
        overlaps[:, object_index] = 0
        paired += 1
    return paired


def _read_mask_file(file: Path) -> tuple[np.ndarray, int | None]:
    """Gives one number for each pixel, 0 for the background, and the number that VOC keeps for outlines."""
    with Image.open(file) as stored:
        image = ImageOps.exif_transpose(stored)
    if image.mode == "P":
        return np.asfortranarray(image), VOID_INDEX
    if image.mode == "L" or image.mode.startswith("I"):
        return np.asfortranarray(image), None
    rgb = np.asarray(image.convert("RGB"))
    colours = rgb @ np.array([0x010000, 0x000100, 0x000001], np.int32)  # as 0xRRGGBB
    return np.asfortranarray(colours), VOID_COLOUR
