"""Drawing detections and missed objects, each marked with what kind of mistake it is."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from ..data.masks import at_size
from ..data.records import Record
from ..media.drawing import Instance, draw
from ..media.large_images import shown_window, viewed
from ..registry.settings import TransformSettings
from .mistakes import DUPLICATE, FALSE_ALARM, MISS, POOR_BOX, RIGHT, WRONG_CLASS, Judgement
from .scoring import Detections, Row

# Each kind's word on a box, and the index of its colour.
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
    true_box: np.ndarray | None = None  # of the object that a detection came near
    detection: Row | None = None


def marks_of(shown: Judgement, names: list[str]) -> list[Mark]:
    """Gives the detections, surest first, and then the objects that none came near, largest first."""
    marks = []
    for verdict in shown.verdicts:
        x, y, width, height = verdict.detection["bbox"]
        near = verdict.matched
        caption = f"{names[verdict.label]} {verdict.score:.2f}"
        if near and verdict.kind == WRONG_CLASS:
            caption += f", labelled {names[near.label]}"
        true_box = near.record.boxes[near.row] if near else None
        box = np.array([x, y, x + width, y + height])
        marks.append(Mark(verdict.record, verdict.kind, box, caption, true_box, verdict.detection))
    noticed = shown.found_by(RIGHT, WRONG_CLASS, POOR_BOX)
    missed = [
        Mark(each.record, MISS, each.record.boxes[each.row], names[each.label])
        for each in shown.objects
        if each not in noticed
    ]
    return marks + sorted(missed, key=lambda mark: -np.prod(mark.box[2:] - mark.box[:2]))


def varied(marks: list[Mark], count: int) -> list[Mark]:
    """Gives the first marks, but a second of one image only once every image has had its turn."""
    turns: Counter[Record] = Counter()
    ranks = []
    for mark in marks:
        ranks.append(turns[mark.record])
        turns[mark.record] += 1
    return [marks[index] for index in np.argsort(ranks, kind="stable")[:count]]


def close_up(mark: Mark, transform: TransformSettings) -> Image.Image:
    """Draws one mistake with its surroundings. The label that it came near is a thin white box."""
    corners = np.reshape([mark.box, mark.box if mark.true_box is None else mark.true_box], (-1, 2))
    size = np.array([mark.record.width, mark.record.height])
    sides = np.minimum(max(CONTEXT * np.ptp(corners, axis=0).max(), MIN_CONTEXT), size).astype(int)
    corner = ((corners.min(0) + corners.max(0) - sides) / 2).clip(0, size - sides).astype(int)
    scale = CLOSE_UP_SIDE / sides.max()
    image = shown_window(mark.record.source, transform, (*corner.tolist(), *(corner + sides).tolist()))
    image = image.resize((sides * scale).round().clip(1).astype(int).tolist())
    if mark.true_box is not None:
        ImageDraw.Draw(image).rectangle(((mark.true_box - np.tile(corner, 2)) * scale).tolist(), outline="white")
    word, colour = KINDS[mark.kind]
    return draw(image, [Instance((mark.box - np.tile(corner, 2)) * scale, word, colour)], line_width=2)


def whole_image(marks: list[Mark], size: tuple[int, int], detections: Detections) -> Image.Image:
    """Draws all of one image's marks, with the mistakes on top."""
    record = marks[0].record
    scale = size[0] / record.width

    def instance(mark: Mark) -> Instance:
        row = mark.detection or {}
        mask = at_size(row["segmentation"], size[1], size[0]) if "segmentation" in row else None
        keypoints = np.reshape(row["keypoints"], (-1, 3)) * (scale, scale, 1) if "keypoints" in row else None
        return Instance(mark.box * scale, *KINDS[mark.kind], mask, keypoints)

    image = viewed(record.source, detections.transform).resize(size, reducing_gap=2)
    ordered = sorted(marks, key=lambda mark: mark.kind == RIGHT)
    return draw(image, map(instance, ordered), detections.data_labels.skeleton)
