"""Why boxes are wrong, and what each kind of mistake costs, after TIDE (Bolya et al., 2020)."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from pycocotools.mask import iou

from ..data.records import Record
from .detections import Detections, Row
from .rotated import rotated_boxes_of, rotated_overlaps

FOREGROUND_IOU = 0.5  # from which a detection matches an object
BACKGROUND_IOU = 0.1  # below which a detection has nothing to do with an object
MAX_PAIRS = 1_000_000  # of detections and objects that are compared at once
RECALL_POINTS = np.linspace(0, 1, 101)
RIGHT = "right"
WRONG_CLASS = "wrong classes"
POOR_BOX = "poor boxes"
DUPLICATE = "duplicates"
FALSE_ALARM = "false alarms"
WRONG_CLASS_AND_BOX = "wrong classes and boxes"
MISS = "misses"
LOW_SCORE = "low scores"  # those of TIDE's misses that a lower threshold would find
MISTAKES = (MISS, LOW_SCORE, FALSE_ALARM, WRONG_CLASS, POOR_BOX, WRONG_CLASS_AND_BOX, DUPLICATE)


class LabelledObject(NamedTuple):
    record: Record
    row: int

    @property
    def label(self) -> int:
        return int(self.record.labels[self.row])

    @property
    def box(self) -> np.ndarray:
        return self.record.boxes[self.row]

    def size(self, box_kind: str) -> np.ndarray:
        """Return the width and the height of the box that the object is judged by."""
        return self.record.rotated_box(self.row)[2:4] if box_kind == "rotated" else self.box[2:] - self.box[:2]

    @property
    def keypoints(self) -> np.ndarray:
        assert self.record.keypoints is not None
        return self.record.keypoints[self.row]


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
    dropped: list[Verdict] = field(default_factory=list)  # the right ones below the threshold

    def above(self, score: float) -> "Judgement":
        """Apply a threshold. No verdict changes, since none depends on a detection with a lower score."""
        kept = [verdict for verdict in self.verdicts if verdict.score >= score]
        dropped = [verdict for verdict in self.verdicts[len(kept) :] if verdict.kind == RIGHT]
        return Judgement(kept, self.objects, dropped + self.dropped)

    @cached_property
    def found(self) -> dict[LabelledObject, Verdict]:
        """Return the right verdict of each object that has one."""
        return {verdict.matched: verdict for verdict in self.verdicts if verdict.matched and verdict.kind == RIGHT}

    @cached_property
    def low_scores(self) -> list[Verdict]:
        """Return the right verdicts below the threshold, for the objects that no other verdict accounts for."""
        return [verdict for verdict in self.dropped if verdict.matched not in self._detected]

    @cached_property
    def misses(self) -> list[LabelledObject]:
        accounted_for = self._detected | {verdict.matched for verdict in self.dropped}
        return [target for target in self.objects if target not in accounted_for]

    @cached_property
    def _detected(self) -> set[LabelledObject | None]:
        """Return the objects that are found, or would be with a detection's class or box put right."""
        return {verdict.matched for verdict in self.verdicts if verdict.kind in (RIGHT, WRONG_CLASS, POOR_BOX)}


def judge(detections: Detections) -> Judgement:
    """Classify every detection as right or as one kind of mistake."""
    rows_by_image = defaultdict(list)
    for row in sorted(detections.rows, key=lambda row: -row["exact_score"]):
        rows_by_image[row["image_id"]].append(row)
    verdicts, objects = [], []
    for record, image in detections.images.items():
        is_scored = detections.is_scored(record)
        objects += [LabelledObject(record, row) for row in np.flatnonzero(is_scored).tolist()]
        verdicts += _judge_image(record, rows_by_image[image], is_scored, detections.box_kind)
    return Judgement(sorted(verdicts, key=lambda verdict: -verdict.score), objects)


def _judge_image(record: Record, rows: list[Row], is_scored: np.ndarray, box_kind: str) -> list[Verdict]:
    """Match one image's detections, which `rows` holds by falling score, to its N objects.

    `is_scored` is bool [N], and False for crowds and for classes that the model does not know.
    """
    if not rows or not len(record.labels):
        return [Verdict(record, row, FALSE_ALARM, None) for row in rows]
    is_unmatched = is_scored.copy()
    verdicts = []
    for row, overlap in zip(rows, overlaps(rows, record, box_kind), strict=True):
        same_class = record.labels == row["category_id"]
        # The first rule that applies wins. Each has its eligible objects, and the least IoU with one of them.
        rules = [
            (RIGHT, is_unmatched & same_class, FOREGROUND_IOU),
            ("", record.crowd & same_class, FOREGROUND_IOU),  # ignored
            (DUPLICATE, is_scored & same_class, FOREGROUND_IOU),
            (WRONG_CLASS, is_scored & ~same_class, FOREGROUND_IOU),
            (POOR_BOX, is_scored & same_class, BACKGROUND_IOU),
            (WRONG_CLASS_AND_BOX, is_scored & ~same_class, BACKGROUND_IOU),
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


def overlaps(rows: list[Row], record: Record, box_kind: str) -> Iterator[np.ndarray]:
    """Yield each detection's box IoU with an image's N objects. For a crowd, it is the share that lies inside."""
    if box_kind == "rotated":
        true_boxes = record.rotated_boxes()
    else:
        true_boxes = record.boxes.astype(float)
        true_boxes[:, 2:] -= true_boxes[:, :2]
    step = max(1, MAX_PAIRS // len(true_boxes))  # a large image's pairs would not fit in memory
    for start in range(0, len(rows), step):
        batch = rows[start : start + step]
        if box_kind == "rotated":
            yield from rotated_overlaps(rotated_boxes_of(batch), true_boxes, record.crowd)
        else:
            boxes = np.array([row["bbox"] for row in batch], float)
            yield from np.nan_to_num(iou(boxes, true_boxes, record.crowd.astype(np.uint8)))


def lost_ap(judgement: Judgement) -> dict[str, float]:
    """Return the rise in AP50 if each kind of mistake were put right. The parts need not add up to the whole."""
    baseline = average_precision(judgement)
    labels = {target.label for target in judgement.objects}
    return {kind: max(0.0, average_precision(_without(kind, judgement), labels) - baseline) for kind in MISTAKES}


def _without(kind: str, judgement: Judgement) -> Judgement:
    # A missed object is removed, and a detection with a low score is kept after all. A wrong class or a poor box
    # becomes right if its object is unmatched. Any other wrong detection is removed.
    if kind == MISS:
        missed = set(judgement.misses)
        return Judgement(judgement.verdicts, [target for target in judgement.objects if target not in missed])
    if kind == LOW_SCORE:
        return Judgement(judgement.verdicts + judgement.low_scores, judgement.objects)
    taken = set(judgement.found)
    verdicts = []
    for verdict in judgement.verdicts:
        if verdict.kind != kind:
            verdicts.append(verdict)
        elif kind in (WRONG_CLASS, POOR_BOX) and verdict.matched and verdict.matched not in taken:
            taken.add(verdict.matched)
            corrected = verdict.detection | {"category_id": verdict.matched.label}
            verdicts.append(verdict._replace(kind=RIGHT, detection=corrected))
    return Judgement(verdicts, judgement.objects)


def average_precision(judgement: Judgement, labels: set[int] | None = None) -> float:
    """Return COCO's AP50, without its cap on detections.

    The mean is over `labels`, by default the classes with objects. A class with nothing left to find scores 1.
    """
    hits = defaultdict(list)
    for verdict in judgement.verdicts:
        hits[verdict.label].append(verdict.kind == RIGHT)
    object_counts = Counter(target.label for target in judgement.objects)
    class_aps = []
    for label in sorted(labels or object_counts):
        if not object_counts[label]:
            class_aps.append(1.0)
            continue
        true_positives = np.cumsum(hits[label])
        recall = true_positives / object_counts[label]
        precision = true_positives / np.arange(1, len(true_positives) + 1)
        precision = np.append(precision, 0)  # for the recall that is never reached
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        class_aps.append(envelope[np.searchsorted(recall, RECALL_POINTS)].mean())
    return float(np.mean(class_aps)) if class_aps else 0.0


def kept_and_right(judgement: Judgement, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the number of detections that each threshold keeps, and how many of those are right."""
    is_right = [verdict.kind == RIGHT for verdict in judgement.verdicts]
    negated_scores = [-verdict.score for verdict in judgement.verdicts]  # ascending
    kept = np.searchsorted(negated_scores, -thresholds, side="right")
    return kept, np.cumsum([0, *is_right])[kept]


def confusions(judgement: Judgement) -> Counter[tuple[int, int]]:
    """Count the detections with a wrong class, by their object's label and their own."""
    return Counter(
        (verdict.matched.label, verdict.label)
        for verdict in judgement.verdicts
        if verdict.matched and verdict.kind == WRONG_CLASS
    )
