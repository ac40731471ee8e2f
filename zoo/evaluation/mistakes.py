"""Why boxes are wrong, and what each kind of mistake costs, after TIDE (Bolya et al., 2020)."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pycocotools.mask import iou

from ..data.records import Record
from .scoring import Detections, Row

MATCH = 0.5  # IoU
NEAR = 0.1  # the IoU below which a detection has nothing to do with an object
RIGHT = "right"
WRONG_CLASS = "wrong classes"
POOR_BOX = "poor boxes"
DUPLICATE = "duplicates"
FALSE_ALARM = "false alarms"
MISS = "misses"
MISTAKES = (MISS, FALSE_ALARM, WRONG_CLASS, POOR_BOX, DUPLICATE)


class LabelledObject(NamedTuple):
    record: Record
    row: int

    @property
    def label(self) -> int:
        return int(self.record.labels[self.row])


class Verdict(NamedTuple):
    """What kind of mistake one detection is, if any."""

    record: Record
    detection: Row
    kind: str
    matched: LabelledObject | None  # the object that it found, or nearly did

    @property
    def score(self) -> float:
        return self.detection["exact_score"]

    @property
    def label(self) -> int:
        return self.detection["category_id"]


@dataclass(frozen=True)
class Judgement:
    verdicts: list[Verdict]  # best first, and without those that only found a crowd
    objects: list[LabelledObject]

    def above(self, score: float) -> "Judgement":
        return Judgement([verdict for verdict in self.verdicts if verdict.score >= score], self.objects)

    def found_by(self, *kinds: str) -> set[LabelledObject | None]:
        return {verdict.matched for verdict in self.verdicts if verdict.kind in kinds}


def judge(detections: Detections) -> Judgement:
    rows_of = defaultdict(list)
    for row in sorted(detections.rows, key=lambda row: -row["score"]):
        rows_of[row["image_id"]].append(row)
    verdicts, objects = [], []
    for record, image in detections.images.items():
        counts = np.isin(record.labels, detections.labels) & ~record.crowd
        objects += [LabelledObject(record, row) for row in np.flatnonzero(counts).tolist()]
        verdicts += _judge_image(record, rows_of[image], counts)
    return Judgement(sorted(verdicts, key=lambda verdict: -verdict.score), objects)


def _judge_image(record: Record, rows: list[Row], counts: np.ndarray) -> list[Verdict]:
    if not rows or not len(record.labels):
        return [Verdict(record, row, FALSE_ALARM, None) for row in rows]
    true_boxes = np.hstack([record.boxes[:, :2], record.boxes[:, 2:] - record.boxes[:, :2]]).astype(float)
    is_crowd = record.crowd.astype(np.uint8)
    is_free = counts.copy()
    verdicts = []
    for row in rows:  # one by one, since a large image's pairs would not fit in memory
        overlap = np.nan_to_num(iou(np.array([row["bbox"]], float), true_boxes, is_crowd)[0])
        same_class = record.labels == row["category_id"]
        # The first that applies: which objects are meant, and the least overlap with one of them.
        rules = [
            (RIGHT, is_free & same_class, MATCH),
            ("", record.crowd & same_class, MATCH),
            (DUPLICATE, counts & same_class, MATCH),
            (WRONG_CLASS, counts & ~same_class, MATCH),
            (POOR_BOX, counts & same_class, NEAR),
        ]
        verdict = Verdict(record, row, FALSE_ALARM, None)
        for kind, meant, min_iou in rules:
            best = int((overlap * meant).argmax())
            if meant[best] and overlap[best] >= min_iou:
                verdict = Verdict(record, row, kind, LabelledObject(record, best))
                is_free[best] &= kind != RIGHT
                break
        if verdict.kind:
            verdicts.append(verdict)
    return verdicts


def lost_ap(judgement: Judgement) -> dict[str, float]:
    """Gives the rise in AP50 if each kind of mistake were put right. The parts need not add up to the whole."""
    now = average_precision(judgement)
    return {kind: max(0.0, average_precision(_without(kind, judgement)) - now) for kind in MISTAKES}


def _without(kind: str, judgement: Judgement) -> Judgement:
    # A missed object is taken away. A wrong class or box becomes right if its object is still free, or else goes.
    if kind == MISS:
        noticed = judgement.found_by(RIGHT, WRONG_CLASS, POOR_BOX)
        return Judgement(judgement.verdicts, [each for each in judgement.objects if each in noticed])
    taken = judgement.found_by(RIGHT)
    verdicts = []
    for verdict in judgement.verdicts:
        if verdict.kind != kind:
            verdicts.append(verdict)
        elif verdict.matched is not None and verdict.matched not in taken:
            taken.add(verdict.matched)
            corrected = verdict.detection | {"category_id": verdict.matched.label}
            verdicts.append(verdict._replace(kind=RIGHT, detection=corrected))
    return Judgement(verdicts, judgement.objects)


def average_precision(judgement: Judgement) -> float:
    """Gives COCO's AP50, without its cap on detections."""
    hits = defaultdict(list)
    for verdict in judgement.verdicts:
        hits[verdict.label].append(verdict.kind == RIGHT)
    figures = []
    for label, objects in zip(*np.unique([each.label for each in judgement.objects], return_counts=True), strict=True):
        right = np.cumsum(hits[label])
        precision = np.append(right / np.arange(1, len(right) + 1), 0)
        best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
        figures.append(best_from_here[np.searchsorted(right / objects, np.linspace(0, 1, 101))].mean())
    return float(np.mean(figures)) if figures else 0.0


def precision_and_recall(judgement: Judgement, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives precision and recall at each threshold, with all classes pooled. Precision is NaN where nothing is kept."""
    right = np.cumsum([0, *(verdict.kind == RIGHT for verdict in judgement.verdicts)])
    kept = np.searchsorted([-verdict.score for verdict in judgement.verdicts], -thresholds, side="right")
    return right[kept] / np.where(kept, kept, np.nan), right[kept] / max(len(judgement.objects), 1)


def confusions(judgement: Judgement) -> dict[tuple[int, int], int]:
    """Counts how often each true label was given each label. 0 stands for no object, and for no detection."""
    counts: dict[tuple[int, int], int] = defaultdict(int)
    taken = judgement.found_by(RIGHT)
    for verdict in judgement.verdicts:
        explains = verdict.kind == RIGHT or (verdict.kind == WRONG_CLASS and verdict.matched not in taken)
        counts[verdict.matched.label if verdict.matched and explains else 0, verdict.label] += 1
        if explains:
            taken.add(verdict.matched)
    for each in judgement.objects:
        if each not in taken:
            counts[each.label, 0] += 1
    return dict(counts)
