"""Pascal VOC's instance masks: one image that holds the masks of all its objects."""

from pathlib import Path

import numpy as np

from ..errors import ZooError
from ..media.box_iou import box_iou
from .label_images import WHITES, read_label_image, run_lengths_by_value
from .masks import bounding_box, from_pixels
from .record_builder import Annotation, RecordBuilder, cause_in

MIN_OVERLAP = 0.25
MIN_HELD = 0.9  # of one object's pixels, which lie in its box


def attach_masks(file: Path, annotations: list[Annotation], size: tuple[int, int], builder: RecordBuilder) -> None:
    """Gives each object the region that fits its box best, since tools number and colour regions as they like."""
    height, width = size
    try:
        values, regions, void = read_label_image(file, size)
    except ZooError as error:
        builder.add_fault(file, "", cause_in(error, file), "masks dropped")
        return
    annotations = [annotation for annotation in annotations if annotation.box and np.isfinite(annotation.box).all()]
    boxes = np.array([annotation.box for annotation in annotations]).reshape(-1, 4)
    boxes = boxes.clip(0, (width, height, width, height))
    if len(regions) == 1 and (regions[0] in WHITES or (len(annotations) > 1 and _fits_no_box(values, boxes))):
        _attach_white_in_boxes(values, annotations, boxes)
        return

    masks = [mask for region, mask in run_lengths_by_value(values).items() if region != void]
    unpaired = len(masks) - _attach_best_fitting(masks, annotations, boxes, size)
    if unpaired:
        cause = f"{unpaired} of its {len(masks)} regions fit no object's box"
        builder.add_fault(file, "", cause, "those are not used")


def _fits_no_box(values: np.ndarray, boxes: np.ndarray) -> bool:
    """Tell whether a mask's only value reaches well beyond any one box, and so stands for all the objects."""
    inside = [np.count_nonzero(values[y1:y2, x1:x2]) for x1, y1, x2, y2 in boxes.round().astype(int)]
    return bool(max(inside) < MIN_HELD * np.count_nonzero(values))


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
