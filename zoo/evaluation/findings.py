"""The one classification, at one threshold, that every figure and picture on the page of errors comes from."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import NamedTuple

from ..data.records import Record
from ..registry.labels import class_display_names
from . import mistakes
from .detections import Detections, Row
from .masks_and_poses import (
    MIN_SIMILARITY,
    POOR_MASK,
    POOR_POSE,
    MaskFit,
    PoseFit,
    has_mask,
    has_pose,
    lost_to_poor_fits,
    mask_fits,
    pose_fits,
)
from .mistakes import LOW_SCORE, MISS, RIGHT, WRONG_CLASS, LabelledObject


class Mistake(NamedTuple):
    """One mistake, which has a detection, an object, or both."""

    kind: str
    record: Record
    label: int  # the class that it counts under
    detection: Row | None
    target: LabelledObject | None


class Tally(NamedTuple):
    """The numbers of objects, of detections, and of right detections."""

    objects: int
    detections: int
    right: int

    @property
    def precision(self) -> float | None:
        return self.right / self.detections if self.detections else None

    @property
    def recall(self) -> float | None:
        return self.right / self.objects if self.objects else None

    @property
    def f1(self) -> float | None:
        return 2 * self.right / (self.objects + self.detections) if self.objects else None


class Findings:
    """What is right and wrong among the detections with a score of at least `threshold`, or all if it is None.

    Attributes:
        judgement: The verdicts on all detections, for the curves against the threshold.
        kept: The verdicts at the threshold.
        gains: The rise in AP50 without each kind of mistake that can occur, costliest first.
        mistakes: The mistakes of each of those kinds.
        classes: The tally of each label, lowest F1 first. Classes without objects come last.
    """

    def __init__(self, detections: Detections, threshold: float | None) -> None:
        self.detections = detections
        self.threshold = threshold
        self.names = class_display_names(detections.data_labels)
        self.image_names = image_names(detections.images)
        self.judgement = mistakes.judge(detections)
        self.kept = self.judgement if threshold is None else self.judgement.above(threshold)
        self.total = Tally(len(self.kept.objects), len(self.kept.verdicts), len(self.kept.found))
        self.classes = self._tally_classes()

        self.gains = mistakes.lost_ap(self.kept)
        self.mistakes = self._box_mistakes()
        if len(detections.labels) == 1:
            for kind in (WRONG_CLASS, mistakes.WRONG_CLASS_AND_BOX):
                del self.gains[kind], self.mistakes[kind]
        self.masks: dict[LabelledObject, MaskFit] = {}
        self.poses: dict[LabelledObject, PoseFit] = {}
        if "segm" in detections.kinds:
            self.masks = mask_fits(self.kept)
            self._add_poor_fits(POOR_MASK, self.masks, filter(has_mask, self.kept.objects))
        if "keypoints" in detections.kinds:
            self.poses = pose_fits(self.kept, detections)
            self._add_poor_fits(POOR_POSE, self.poses, filter(has_pose, self.kept.objects))
        costliest_first = sorted(self.gains, key=lambda kind: (-self.gains[kind], -len(self.mistakes[kind])))
        self.gains = {kind: self.gains[kind] for kind in costliest_first}

    def _tally_classes(self) -> dict[int, Tally]:
        objects = Counter(target.label for target in self.kept.objects)
        detected = Counter(verdict.label for verdict in self.kept.verdicts)
        right = Counter(target.label for target in self.kept.found)
        tallies = {label: Tally(objects[label], detected[label], right[label]) for label in self.detections.labels}

        def rank(label: int) -> tuple[float, ...]:
            tally = tallies[label]
            return not tally.objects, tally.f1 or 0, -tally.objects, -tally.detections

        return {label: tallies[label] for label in sorted(tallies, key=rank)}

    def _box_mistakes(self) -> dict[str, list[Mistake]]:
        """List wrong detections and low scores by falling score, and misses in the data's order."""
        by_kind: dict[str, list[Mistake]] = {kind: [] for kind in mistakes.MISTAKES}
        for record, detection, kind, target in self.kept.verdicts:
            if kind != RIGHT:
                label = target.label if target and kind == WRONG_CLASS else detection["category_id"]
                by_kind[kind].append(Mistake(kind, record, label, detection, target))
        for verdict in self.kept.low_scores:
            mistake = Mistake(LOW_SCORE, verdict.record, verdict.label, verdict.detection, verdict.matched)
            by_kind[LOW_SCORE].append(mistake)
        by_kind[MISS] = [Mistake(MISS, target.record, target.label, None, target) for target in self.kept.misses]
        return by_kind

    def _add_poor_fits(
        self, kind: str, fits: Mapping[LabelledObject, MaskFit | PoseFit], labelled: Iterable[LabelledObject]
    ) -> None:
        """List the poor masks or poses, worst first."""
        poor = [target for target, fit in fits.items() if fit.similarity < MIN_SIMILARITY]
        poor.sort(key=lambda target: fits[target].similarity)
        found = self.kept.found
        self.mistakes[kind] = [Mistake(kind, each.record, each.label, found[each].detection, each) for each in poor]
        self.gains[kind] = lost_to_poor_fits(self.kept, list(labelled), set(poor))


def image_names(records: Iterable[Record]) -> dict[Record, str]:
    """Name each image by its file and page. Files of one name also get the fewest folders that tell them apart."""
    namesakes = defaultdict(list)
    for record in records:
        namesakes[record.path.name].append(record)
    names = {}
    for group in namesakes.values():
        paths = {record.path.absolute() for record in group}
        depth = next(depth for depth in count(1) if len({path.parts[-depth:] for path in paths}) == len(paths))
        for record in group:
            name = Path(*record.path.absolute().parts[-depth:]).as_posix()
            names[record] = name if record.page is None else f"{name}, page {record.page + 1}"
    return names
