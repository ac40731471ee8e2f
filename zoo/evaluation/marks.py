"""Drawing detections and missed objects, each marked with what kind of mistake it is."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from ..data.masks import resize_rle
from ..data.records import Record
from ..media.drawing import Instance, draw
from ..media.large_images import read_for_display, read_window_for_display
from ..registry.settings import TransformSettings
from .mistakes import DUPLICATE, FALSE_ALARM, MISS, POOR_BOX, RIGHT, WRONG_CLASS, Judgement
from .scoring import Detections, Row

# Each kind's caption on a box, and the index of its colour.
KINDS = {RIGHT: ("", 3), MISS: ("missed", 0), FALSE_ALARM: ("false alarm", 4), WRONG_CLASS: ("wrong class", 7)}
KINDS |= {POOR_BOX: ("poor box", 1), DUPLICATE: ("duplicate", 2)}
CLOSE_UP_SIDE = 320
CONTEXT = 1.8  # a close-up's side over its box's
MIN_CONTEXT = 64  # pixels


class Mark(NamedTuple):
    record: Record
    kind: str
    box: np.ndarray
    caption: str
    true_box: np.ndarray | None = None  # of the ground truth that a detection overlaps
    detection: Row | None = None


def marks_of(judgement: Judgement, names: list[str]) -> list[Mark]:
    """Return marks for the detections, by falling score, and then for the missed objects, largest first."""
    marks = []
    for verdict in judgement.verdicts:
        x, y, width, height = verdict.detection["bbox"]
        matched = verdict.matched
        caption = f"{names[verdict.label]} {verdict.score:.2f}"
        if matched and verdict.kind == WRONG_CLASS:
            caption += f", labelled {names[matched.label]}"
        true_box = matched.record.boxes[matched.row] if matched else None
        box = np.array([x, y, x + width, y + height])
        marks.append(Mark(verdict.record, verdict.kind, box, caption, true_box, verdict.detection))
    detected = judgement.matched_by(RIGHT, WRONG_CLASS, POOR_BOX)
    missed = [
        Mark(target.record, MISS, target.record.boxes[target.row], names[target.label])
        for target in judgement.objects
        if target not in detected
    ]
    return marks + sorted(missed, key=lambda mark: -np.prod(mark.box[2:] - mark.box[:2]))


def pick_examples(marks: list[Mark], count: int) -> list[Mark]:
    """Return the first `count` marks, taking a second from an image only after one from every image."""
    turns: Counter[Record] = Counter()
    ranks = []
    for mark in marks:
        ranks.append(turns[mark.record])
        turns[mark.record] += 1
    return [marks[index] for index in np.argsort(ranks, kind="stable")[:count]]


def close_up(mark: Mark, transform: TransformSettings) -> Image.Image:
    """Draw one mistake with its surroundings. The ground truth that it overlaps is a thin white box."""
    true_box = mark.box if mark.true_box is None else mark.true_box
    corners = np.reshape([mark.box, true_box], (-1, 2))  # [4, 2]: x, y
    image_size = np.array([mark.record.width, mark.record.height])
    side = max(CONTEXT * np.ptp(corners, axis=0).max(), MIN_CONTEXT)
    crop_size = np.minimum(side, image_size).astype(int)
    centred = (corners.min(0) + corners.max(0) - crop_size) / 2
    top_left = centred.clip(0, image_size - crop_size).astype(int)
    bottom_right = top_left + crop_size
    image = read_window_for_display(mark.record.source, transform, (*top_left.tolist(), *bottom_right.tolist()))

    scale = CLOSE_UP_SIDE / crop_size.max()
    scaled_size = (crop_size * scale).round().clip(1).astype(int)
    image = image.resize(scaled_size.tolist())
    offset = np.tile(top_left, 2)
    if mark.true_box is not None:
        ImageDraw.Draw(image).rectangle(((mark.true_box - offset) * scale).tolist(), outline="white")
    caption, colour = KINDS[mark.kind]
    return draw(image, [Instance((mark.box - offset) * scale, caption, colour)], line_width=2)


def whole_image(marks: list[Mark], size: tuple[int, int], detections: Detections) -> Image.Image:
    """Draw all of one image's marks at `size` (width, height), with the mistakes on top."""
    record = marks[0].record
    scale = size[0] / record.width

    def instance(mark: Mark) -> Instance:
        row = mark.detection or {}
        mask = resize_rle(row["segmentation"], size[1], size[0]) if "segmentation" in row else None
        keypoints = np.reshape(row["keypoints"], (-1, 3)) * (scale, scale, 1) if "keypoints" in row else None
        return Instance(mark.box * scale, *KINDS[mark.kind], mask, keypoints)

    image = read_for_display(record.source, detections.transform).resize(size, reducing_gap=2)
    ordered = sorted(marks, key=lambda mark: mark.kind == RIGHT)  # `draw` puts earlier instances on top
    return draw(image, map(instance, ordered), detections.data_labels.skeleton)
