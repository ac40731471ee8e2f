"""Why boxes are wrong, and what each kind of mistake costs, after TIDE (Bolya et al., 2020)."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pycocotools.mask import iou

from ..data.records import Record
from .scoring import Detections, Row

FOREGROUND_IOU = 0.5  # from which a detection matches an object
BACKGROUND_IOU = 0.1  # below which a detection has nothing to do with an object
RECALL_POINTS = np.linspace(0, 1, 101)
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

    def matched_by(self, *kinds: str) -> set[LabelledObject | None]:
        return {verdict.matched for verdict in self.verdicts if verdict.kind in kinds}


def judge(detections: Detections) -> Judgement:
    """Classify every detection as right or as one kind of mistake."""
    rows_by_image = defaultdict(list)
    for row in sorted(detections.rows, key=lambda row: -row["score"]):
        rows_by_image[row["image_id"]].append(row)
    verdicts, objects = [], []
    for record, image in detections.images.items():
        is_scored = np.isin(record.labels, detections.labels) & ~record.crowd
        objects += [LabelledObject(record, row) for row in np.flatnonzero(is_scored).tolist()]
        verdicts += _judge_image(record, rows_by_image[image], is_scored)
    return Judgement(sorted(verdicts, key=lambda verdict: -verdict.score), objects)


def _judge_image(record: Record, rows: list[Row], is_scored: np.ndarray) -> list[Verdict]:
    """Match one image's detections, which `rows` holds by falling score, to its N objects.

    `is_scored` is bool [N], and False for crowds and for classes that the model does not know.
    """
    if not rows or not len(record.labels):
        return [Verdict(record, row, FALSE_ALARM, None) for row in rows]
    top_left, bottom_right = record.boxes[:, :2], record.boxes[:, 2:]
    true_boxes = np.hstack([top_left, bottom_right - top_left]).astype(float)
    is_crowd = record.crowd.astype(np.uint8)
    is_unmatched = is_scored.copy()
    verdicts = []
    for row in rows:  # one by one, since a large image's pairs would not fit in memory
        overlap = np.nan_to_num(iou(np.array([row["bbox"]], float), true_boxes, is_crowd)[0])  # [N]
        same_class = record.labels == row["category_id"]
        # The first rule that applies wins. Each has its eligible objects, and the least IoU with one of them.
        rules = [
            (RIGHT, is_unmatched & same_class, FOREGROUND_IOU),
            ("", record.crowd & same_class, FOREGROUND_IOU),  # ignored
            (DUPLICATE, is_scored & same_class, FOREGROUND_IOU),
            (WRONG_CLASS, is_scored & ~same_class, FOREGROUND_IOU),
            (POOR_BOX, is_scored & same_class, BACKGROUND_IOU),
        ]
        verdict = Verdict(record, row, FALSE_ALARM, None)
        for kind, eligible, min_iou in rules:
            best = int((overlap * eligible).argmax())
            if eligible[best] and overlap[best] >= min_iou:
                verdict = Verdict(record, row, kind, LabelledObject(record, best))
                is_unmatched[best] &= kind != RIGHT  # only a right detection uses up its object
                break
        if verdict.kind:
            verdicts.append(verdict)
    return verdicts


def lost_ap(judgement: Judgement) -> dict[str, float]:
    """Return the rise in AP50 if each kind of mistake were put right. The parts need not add up to the whole."""
    baseline = average_precision(judgement)
    return {kind: max(0.0, average_precision(_without(kind, judgement)) - baseline) for kind in MISTAKES}


def _without(kind: str, judgement: Judgement) -> Judgement:
    # A missed object is removed. A wrong class or box becomes right if its object is unmatched, or else is removed.
    if kind == MISS:
        detected = judgement.matched_by(RIGHT, WRONG_CLASS, POOR_BOX)
        return Judgement(judgement.verdicts, [target for target in judgement.objects if target in detected])
    taken = judgement.matched_by(RIGHT)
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
    """Return COCO's AP50, without its cap on detections."""
    hits = defaultdict(list)
    for verdict in judgement.verdicts:
        hits[verdict.label].append(verdict.kind == RIGHT)
    labels, object_counts = np.unique([target.label for target in judgement.objects], return_counts=True)
    class_aps = []
    for label, object_count in zip(labels, object_counts, strict=True):
        true_positives = np.cumsum(hits[label])
        recall = true_positives / object_count
        precision = true_positives / np.arange(1, len(true_positives) + 1)
        precision = np.append(precision, 0)  # for the recall that is never reached
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        class_aps.append(envelope[np.searchsorted(recall, RECALL_POINTS)].mean())
    return float(np.mean(class_aps)) if class_aps else 0.0


def precision_and_recall(judgement: Judgement, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return precision and recall at each threshold, over all classes. Precision is NaN where nothing is kept."""
    is_right = [verdict.kind == RIGHT for verdict in judgement.verdicts]
    negated_scores = [-verdict.score for verdict in judgement.verdicts]  # ascending
    kept = np.searchsorted(negated_scores, -thresholds, side="right")
    true_positives = np.cumsum([0, *is_right])[kept]
    precision = true_positives / np.where(kept, kept, np.nan)
    return precision, true_positives / max(len(judgement.objects), 1)


def confusions(judgement: Judgement) -> dict[tuple[int, int], int]:
    """Count each pair of true and predicted labels. 0 stands for no object, and for no detection."""
    counts: dict[tuple[int, int], int] = defaultdict(int)
    taken = judgement.matched_by(RIGHT)
    for verdict in judgement.verdicts:
        explains = verdict.kind == RIGHT or (verdict.kind == WRONG_CLASS and verdict.matched not in taken)
        true_label = verdict.matched.label if verdict.matched and explains else 0
        counts[true_label, verdict.label] += 1
        if explains:
            taken.add(verdict.matched)
    for target in judgement.objects:
        if target not in taken:
            counts[target.label, 0] += 1
    return dict(counts)
