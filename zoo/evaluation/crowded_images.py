"""Scoring an image with thousands of objects in parts, since pycocotools compares every pair in an image."""

import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np
from pycocotools.mask import iou

from ..data.records import Record

Row = dict[str, Any]
MAX_WHOLE = 1000  # labelled objects
OBJECTS_PER_PART = 50


def in_parts(
    truth: list[Row], found: list[Row], images: dict[Record, int]
) -> tuple[list[Row], list[Row], dict[int, Record]]:
    """Gives the rows in their order, with an image id for each part of a crowded image, and the record of each id."""
    records = {image: record for record, image in images.items()}
    truth, found = list(truth), list(found)
    for image, count in Counter(row["image_id"] for row in truth).items():
        if count <= MAX_WHOLE:
            continue
        own_truth, own_found = (
            [n for n, row in enumerate(rows) if row["image_id"] == image] for rows in (truth, found)
        )
        parts = _parts([truth[n] for n in own_truth], [found[n] for n in own_found], records[image])
        first = max(records) + 1
        for rows, places, own_parts in zip((truth, found), (own_truth, own_found), parts, strict=True):
            for place, part in zip(places, own_parts, strict=True):
                rows[place] = rows[place] | {"image_id": first + part}
                records[first + part] = records[image]
    return truth, found, records


def _parts(truth: list[Row], found: list[Row], record: Record) -> tuple[list[int], list[int]]:
    """An object's part is the cell of a grid that holds its centre. A detection goes with the best-fitting object."""
    side = math.sqrt(record.height * record.width * OBJECTS_PER_PART / len(truth))

    def cell(row: Row) -> int:
        x, y, width, height = row["bbox"]
        return int(max(y + height / 2, 0) / side) * (int(record.width / side) + 1) + int(max(x + width / 2, 0) / side)

    true_parts, parts = list(map(cell, truth)), list(map(cell, found))
    true_boxes = np.array([row["bbox"] for row in truth], float)
    true_labels = np.array([row["category_id"] for row in truth])
    groups = defaultdict(list)
    for place, row in enumerate(found):
        groups[parts[place], row["category_id"]].append(place)
    for (_, label), places in groups.items():
        boxes = np.array([found[place]["bbox"] for place in places], float)
        starts_before = (true_boxes[:, :2] < (boxes[:, :2] + boxes[:, 2:]).max(0)).all(1)
        ends_after = (true_boxes[:, :2] + true_boxes[:, 2:] > boxes[:, :2].min(0)).all(1)
        near = np.flatnonzero(starts_before & ends_after & (true_labels == label))
        if len(near):
            overlaps = iou(boxes, true_boxes[near], [truth[each]["iscrowd"] for each in near])
            for place, best in zip(places, near[overlaps.argmax(1)], strict=True):
                parts[place] = true_parts[best]
    return true_parts, parts
