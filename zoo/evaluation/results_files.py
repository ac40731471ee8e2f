"""Reading a COCO results list, ours or another program's, for scoring."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..boxes.rotated import enclosing_boxes
from ..data.file_search import path_parts
from ..data.masks import bounding_box, checked_polygon, checked_rle, to_rle
from ..data.record_builder import MAX_REACH
from ..data.records import Record
from ..data.splits import split_of_parents
from ..data.values import name_key, normalise_id, to_number
from ..errors import ZooError
from ..registry.labels import Labels
from ..text import plural
from ..text_files import read_json
from .detections import Detections, Row
from .scoring import numbered_images, scorable_kinds


def read_results(file: Path, records: Sequence[Record], labels: Labels) -> tuple[Detections, list[str]]:
    """Return a results file's detections, and notes on the rows that were left out.

    A row's image is found by its `file_name`, or else its `image_id`; its class by its `label`, or its `category_id`.
    """
    rows = read_json(file)
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise ZooError(f"{file}: not a COCO results list, which has a row for each detection.")
    images = numbered_images(records)
    index = ImageIndex(records)
    detections = []
    unknown_images = unknown_classes = 0
    for number, row in enumerate(rows, 1):
        try:
            record = index.of(row)
            label = _label_of(row, labels)
            unknown_images += record is None
            unknown_classes += record is not None and label is None
            if record is not None and label is not None:
                detections.append(
                    _checked_row(row, record, labels) | {"image_id": images[record], "category_id": label}
                )
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            cause = error if isinstance(error, ZooError) else "it needs an image_id, a category_id, a score and a bbox"
            raise ZooError(f"{file}, row {number}: {cause}.") from None
    if rows and not detections:
        what = "images" if unknown_images == len(rows) else "classes"
        raise ZooError(f"{file}: none of its rows is for the data's {what}.")

    if not any(row.get("segmentation") for row in rows):  # some programs write an empty list beside each box
        detections = [{key: value for key, value in row.items() if key != "segmentation"} for row in detections]
    is_oriented = bool(detections) and all("rotated_box" in row for row in detections)
    fields = {"bbox": "bbox", "segm": "segmentation", "keypoints": "keypoints"}
    fields["rotated"] = "rotated_box" if is_oriented else "segmentation"
    kinds = [kind for kind in scorable_kinds(records, is_oriented) if all(fields[kind] in row for row in detections)]
    box_kind = "rotated" if is_oriented and "rotated" in kinds else "bbox"
    counts = {"images": unknown_images, "classes": unknown_classes}
    notes = [
        f"Left out {plural(count, 'row')} for {what} that the data does not have."
        for what, count in counts.items()
        if count
    ]
    all_labels = list(range(1, len(labels.names)))
    return Detections(detections, images, labels, all_labels, kinds, notes=tuple(notes), box_kind=box_kind), notes


class ImageIndex:
    """An index of records by image id and by file name, for finding a result row's image."""

    def __init__(self, records: Sequence[Record]) -> None:
        # Formats without ids are scored by their images' numbers, as in COCO's 000000000139.jpg.
        numbered = [(int(record.path.stem), record) for record in records if _has_numeric_name(record)]
        counts = Counter(number for number, _ in numbered)
        self.by_id: dict[Any, Record] = {number: record for number, record in numbered if counts[number] == 1}
        self.by_id |= {normalise_id(record.image_id): record for record in records}
        self.by_name = defaultdict(list)
        for record in records:
            self.by_name[name_key(record.path.name)].append(record)

    def of(self, row: Row) -> Record | None:
        """Find a row's record. Among records of one file name, choose the one whose path ends most like the row's."""
        if not row.get("file_name"):
            return self.by_id.get(normalise_id(row["image_id"]))
        parts = [name_key(part) for part in path_parts(str(row["file_name"]))] or [""]
        split = split_of_parents(Path(*parts))
        candidates = [record for record in self.by_name[parts[-1]] if record.page in (None, row.get("frame") or 0)]
        if split:  # splits often number their images alike
            candidates = [record for record in candidates if split_of_parents(record.path) in (split, None)]
        for length in range(2, len(parts) + 1):
            if len(candidates) > 1:
                candidates = [record for record in candidates if _ends_with(record.path, parts[-length:])]
        if len(candidates) > 1:
            raise ZooError(f"{row['file_name']!r} could be {candidates[0].path} or {candidates[1].path}")
        return candidates[0] if candidates else None


def _ends_with(path: Path, keys: list[str]) -> bool:
    return [name_key(part) for part in path.parts[-len(keys) :]] == keys


def _has_numeric_name(record: Record) -> bool:
    return isinstance(record.image_id, str) and record.path.stem.isascii() and record.path.stem.isdecimal()


def _label_of(row: Row, labels: Labels) -> int | None:
    """Return the data's label for a row by its class name or, if it has no real name, by its category id."""
    name = str(row.get("label", ""))
    category = normalise_id(row.get("category_id") if name else row["category_id"])
    foreground = range(1, len(labels.names))
    by_id = [label for label in foreground if labels.ids[label] == category]
    by_name = [label for label in foreground if name_key(labels.names[label]) == name_key(name)]
    if by_name and isinstance(row["label"], str):
        return next((label for label in by_name if label in by_id), by_name[0])
    is_unnamed = not name or name.removeprefix("class_").isdecimal()
    return by_id[0] if by_id and is_unnamed else None


def _checked_row(row: Row, record: Record, labels: Labels) -> Row:
    """Validate a row's score, boxes, mask and keypoints. Without a bbox, use the box around one of the others."""
    size = record.height, record.width
    checked: Row = {}
    corners = None  # [2, 2]: top left and bottom right
    if row.get("segmentation") is not None:
        segmentation = _checked_segmentation(row["segmentation"], size)
        checked["segmentation"] = to_rle(segmentation, *size)
        corners = np.reshape(bounding_box(segmentation, *size), (2, 2))
    if row.get("rotated_box") is not None:
        rotated_box = _checked_rotated_box(row["rotated_box"])
        checked["rotated_box"] = rotated_box.tolist()
        corners = enclosing_boxes(rotated_box).reshape(2, 2).clip(0, size[::-1])
    if row.get("keypoints") and record.keypoints is not None:
        keypoints = np.array(row["keypoints"], float).reshape(-1, 3)
        if len(keypoints) == len(labels.keypoint_names) and np.isfinite(keypoints).all():
            checked["keypoints"] = keypoints.ravel().tolist()
            if corners is None:
                corners = np.array([keypoints[:, :2].min(0), keypoints[:, :2].max(0)])
    if row.get("bbox") or corners is None:
        box = row["bbox"]
    else:
        top_left, bottom_right = corners
        box = [*top_left, *(bottom_right - top_left)]
    x, y, width, height, score = numbers = np.array([*box, row["score"]], float).tolist()
    if not np.isfinite(numbers).all() or min(width, height) < 0:
        raise ZooError("its score must be finite, and its bbox a finite x, y, width and height with no negative side")
    return checked | {"bbox": [x, y, width, height], "area": width * height, "score": score, "exact_score": score}


def _checked_rotated_box(values: Any) -> np.ndarray:
    box = np.array([to_number(value) for value in values] if isinstance(values, list) else [])
    if len(box) != 5 or not (np.abs(box) <= MAX_REACH).all() or box[2:4].min() < 0:
        raise ZooError("its rotated_box must be a finite x, y, width, height and angle with no negative side")
    return box


def _checked_segmentation(segmentation: Any, size: tuple[int, int]) -> Any:
    if isinstance(segmentation, dict):
        return checked_rle(segmentation, *size, may_be_empty=True)
    polygons = []
    for values in segmentation:
        with suppress(ZooError):  # a contour of a pixel or two
            polygons.append(checked_polygon(values, *size))
    empty_mask = {"counts": [size[0] * size[1]]}
    return tuple(polygons) or checked_rle(empty_mask, *size, may_be_empty=True)
