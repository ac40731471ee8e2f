"""COCO's procedure for rotated boxes. Rows hold theirs under `rotated_box`."""

from collections.abc import Sequence

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ..boxes.rotated import rotated_intersection, smallest_rectangle
from ..data.masks import outline_points
from .detections import Row


class RotatedCOCOeval(COCOeval):
    """pycocotools' evaluation of boxes, with the exact overlap of rotated ones as its IoU."""

    def __init__(self, truth: COCO, detections: COCO) -> None:
        super().__init__(truth, detections, "bbox")

    def computeIoU(self, imgId: int, catId: int) -> np.ndarray:
        """Return the overlaps [detections, objects] of one class in one image, with the best detections first."""
        truth = self._gts[imgId, catId]
        detections = sorted(self._dts[imgId, catId], key=lambda row: -row["score"])[: self.params.maxDets[-1]]
        if not truth or not detections:
            return np.zeros((0, 0))
        is_crowd = [row["iscrowd"] for row in truth]
        return rotated_overlaps(rotated_boxes_of(detections), rotated_boxes_of(truth), is_crowd)


def rotated_boxes_of(rows: Sequence[Row]) -> np.ndarray:
    """Return the rows' rotated boxes [N, 5]."""
    return np.array([row["rotated_box"] for row in rows], float).reshape(-1, 5)


def rotated_overlaps(detected: np.ndarray, labelled: np.ndarray, is_crowd: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return the IoU [M, N] of boxes [M, 5] and [N, 5]. For a crowd, it is the detection's share inside, as in COCO."""
    shared = rotated_intersection(detected, labelled)
    detected_areas = detected[:, None, 2:4].prod(-1, dtype=float)
    unions = detected_areas + labelled[:, 2:4].prod(-1, dtype=float) - shared
    return shared / np.where(is_crowd, detected_areas, unions).clip(1e-12)


def as_rotated_rows(rows: list[Row]) -> list[Row]:
    """Give each row a rotated box, and that box's area, which decides whether it is small, medium or large."""
    boxes = [row.get("rotated_box") or _mask_rectangle(row) for row in rows]
    return [row | {"rotated_box": box, "area": box[2] * box[3]} for row, box in zip(rows, boxes, strict=True)]


def _mask_rectangle(row: Row) -> list[float]:
    """Return the rectangle of `Result.corners` for a mask, from its run lengths, which a results file has too."""
    counts, (image_height, _) = row["segmentation"]["counts"], row["segmentation"]["size"]
    points = outline_points(counts.encode() if isinstance(counts, str) else counts, image_height)
    if len(points):
        return smallest_rectangle(points).tolist()
    x, y, width, height = row["bbox"]
    return [x + width / 2, y + height / 2, width, height, 0]
