"""Pascal VOC's instance masks: one image that holds the masks of all its objects."""

from pathlib import Path

import numpy as np

from ..boxes.upright import box_iou
from ..errors import ZooError
from ..text import plural
from .label_images import WHITES, read_label_image, run_lengths_by_value
from .masks import bounding_box, from_pixels
from .record_builder import Annotation, RecordBuilder, cause_in

MIN_IOU = 0.25  # between a region's box and an object's
MIN_SHARE_IN_BOX = 0.9  # of one object's pixels


def attach_masks(file: Path, annotations: list[Annotation], size: tuple[int, int], builder: RecordBuilder) -> None:
    """Assign each object the region that fits its box best, since tools number and colour regions as they like."""
    height, width = size
    try:
        values, regions, void = read_label_image(file, size)
    except ZooError as error:
        builder.add_fault(file, "", cause_in(error, file), "masks dropped")
        return
    annotations = [annotation for annotation in annotations if annotation.box and np.isfinite(annotation.box).all()]
    boxes = np.array([annotation.box for annotation in annotations]).reshape(-1, 4)
    boxes = boxes.clip(0, (width, height, width, height))
    if len(regions) == 1:
        is_binary = regions[0] in WHITES or (len(annotations) > 1 and _fits_no_box(values, boxes))
        if is_binary:
            _attach_binary_mask(values, annotations, boxes)
            return

    masks = [mask for region, mask in run_lengths_by_value(values).items() if region != void]
    unpaired = len(masks) - _attach_best_fitting(masks, annotations, boxes, size)
    if unpaired:
        cause = f"no object's box fits {unpaired:,} of its {plural(len(masks), 'region')}"
        builder.add_fault(file, "", cause, "those are not used")


def _fits_no_box(values: np.ndarray, boxes: np.ndarray) -> bool:
    """Return whether a mask's only value reaches well beyond any one box, and so stands for all the objects."""
    pixel_boxes = boxes.round().astype(int)
    inside = [np.count_nonzero(values[y1:y2, x1:x2]) for x1, y1, x2, y2 in pixel_boxes]
    return bool(max(inside) < MIN_SHARE_IN_BOX * np.count_nonzero(values))


def _attach_binary_mask(values: np.ndarray, annotations: list[Annotation], boxes: np.ndarray) -> None:
    """Assign each object the foreground pixels inside its box."""
    pixel_boxes = boxes.round().astype(int)
    for annotation, (x1, y1, x2, y2) in zip(annotations, pixel_boxes, strict=True):
        inside = np.zeros(values.shape, bool, order="F")
        inside[y1:y2, x1:x2] = values[y1:y2, x1:x2] > 0
        if inside.any():
            annotation.segmentation = from_pixels(inside)


def _attach_best_fitting(
    masks: list[bytes], annotations: list[Annotation], boxes: np.ndarray, size: tuple[int, int]
) -> int:
    """Match masks to objects greedily by box IoU, and return the number of matches."""
    if not masks or not annotations:
        return 0
    mask_boxes = np.array([bounding_box(mask, *size) for mask in masks])
    ious = box_iou(mask_boxes, boxes)  # [masks, objects]
    paired = 0
    while ious.max() >= MIN_IOU:
        mask_index, object_index = np.unravel_index(ious.argmax(), ious.shape)
        annotations[object_index].segmentation = masks[mask_index]
        ious[mask_index, :] = 0
        ious[:, object_index] = 0
        paired += 1
    return paired
