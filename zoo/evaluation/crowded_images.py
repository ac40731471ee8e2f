"""Scoring an image with thousands of objects in parts, since pycocotools compares every pair in an image."""

import math
from collections import Counter, defaultdict

import numpy as np
from pycocotools.mask import iou

from ..data.records import Record
from .detections import Row
from .rotated import rotated_boxes_of, rotated_overlaps

MAX_WHOLE = 1000  # labelled objects
OBJECTS_PER_PART = 50


def in_parts(
    truth: list[Row], detections: list[Row], images: dict[Record, int], kind: str = "bbox"
) -> tuple[list[Row], list[Row], dict[int, Record]]:
    """Split each crowded image into parts with image ids of their own, for scoring the IoU type `kind`.

    Returns:
        The ground truth and the detections, both in their original order, and the record of each image id.
    """
    records = {image_id: record for record, image_id in images.items()}
    truth, detections = list(truth), list(detections)
    for image_id, count in Counter(row["image_id"] for row in truth).items():
        if count <= MAX_WHOLE:
            continue
        record = records[image_id]
        true_indices = [index for index, row in enumerate(truth) if row["image_id"] == image_id]
        detected_indices = [index for index, row in enumerate(detections) if row["image_id"] == image_id]
        image_truth = [truth[index] for index in true_indices]
        image_detections = [detections[index] for index in detected_indices]
        true_parts, detected_parts = _parts(image_truth, image_detections, record, kind)
        first_id = max(records) + 1
        for rows, indices, parts in ((truth, true_indices, true_parts), (detections, detected_indices, detected_parts)):
            for index, part in zip(indices, parts, strict=True):
                rows[index] = rows[index] | {"image_id": first_id + part}
                records[first_id + part] = record
    return truth, detections, records


def _parts(truth: list[Row], detections: list[Row], record: Record, kind: str) -> tuple[list[int], list[int]]:
    """Assign each object to the grid cell that holds its centre, and each detection to its best object's cell."""
    side = math.sqrt(record.height * record.width * OBJECTS_PER_PART / len(truth))  # of a cell, in pixels
    columns = int(record.width / side) + 1

    def cell(row: Row) -> int:
        x, y, width, height = row["bbox"]
        grid_row = int(max(y + height / 2, 0) / side)
        grid_column = int(max(x + width / 2, 0) / side)
        return grid_row * columns + grid_column

    true_parts = list(map(cell, truth))
    detected_parts = list(map(cell, detections))
    true_boxes = np.array([row["bbox"] for row in truth], float)  # [objects, 4]: x, y, width, height
    true_labels = np.array([row["category_id"] for row in truth])
    groups = defaultdict(list)
    for index, row in enumerate(detections):
        groups[detected_parts[index], row["category_id"]].append(index)
    for (_, label), indices in groups.items():
        boxes = np.array([detections[index]["bbox"] for index in indices], float)
        # Only the objects that touch the hull of this group's boxes are compared.
        top_left = boxes[:, :2].min(0)
        bottom_right = (boxes[:, :2] + boxes[:, 2:]).max(0)
        starts_before = (true_boxes[:, :2] < bottom_right).all(1)
        ends_after = (true_boxes[:, :2] + true_boxes[:, 2:] > top_left).all(1)
        candidates = np.flatnonzero(starts_before & ends_after & (true_labels == label))
        if len(candidates):
            nearby = [truth[candidate] for candidate in candidates]
            is_crowd = [row["iscrowd"] for row in nearby]
            if kind == "rotated":
                rotated_boxes = rotated_boxes_of([detections[index] for index in indices])
                overlaps = rotated_overlaps(rotated_boxes, rotated_boxes_of(nearby), is_crowd)
            else:
                overlaps = iou(boxes, true_boxes[candidates], is_crowd)
            for index, best in zip(indices, candidates[overlaps.argmax(1)], strict=True):
                detected_parts[index] = true_parts[best]
    return true_parts, detected_parts
