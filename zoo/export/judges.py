"""Deciding from a file's detections and eager's whether it passes: strictly, or allowing for a lower precision."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..errors import ZooError
from ..runtime.engines import Arrays
from .agreement import differences, gaps, is_tie, overlaps, paired
from .cases import Case

EXCUSED_SHARE = 0.01
CLEAR_DETECTIONS = 10  # per picture, for a lower precision
# For each measure, the least mean that passes in fp16 and in int8. Rounding changes which of two rival boxes
# survives NMS, so int8 files that lose under 0.01 AP give a mean box IoU of 0.85 to 0.9.
FLOORS = {
    "found_again": (0.9, 0.85),
    "box_iou": (0.97, 0.8),
    "score_closeness": (0.99, 0.9),
    "mask_iou": (0.97, 0.8),
    "joints_in_place": (0.9, 0.7),
}


class Disagreement(ZooError):
    """The first thing in which a file breaks its contract or differs from eager."""


class Strict:
    """Every detection agrees, but for a few that are shown to be ties."""

    def __init__(self) -> None:
        self.totals = {"detections": 0, "joints": 0}
        self.excused: dict[str, list[str]] = {"detections": [], "joints": []}
        self.flat: list[str] = []  # in the blank and tiny pictures, whatever is found ties with its neighbours
        self.worst: dict[str, float] = {}

    def add(self, case: Case, found: Arrays, expected: Arrays, nudged: Callable[[int], Arrays | None]) -> None:
        """`nudged(i)` is eager's result under the i-th small disturbance, or None past the last."""
        if case.is_photo:
            self.totals["detections"] += len(expected["scores"])
            self.totals["joints"] += expected["keypoints"][..., 0].size if "keypoints" in expected else 0
        nudged, missing = cache(nudged), 0
        for difference in differences(found, expected, self.worst):
            turn = 0
            while (other := nudged(turn)) is not None and not is_tie(difference, found, expected, other):
                turn += 1
            if other is None:
                raise Disagreement(f"for {case}, {difference.text}")
            missing += difference.joint is None and not difference.extra
            if difference.extra and missing:  # two that swap places are one tie
                missing -= 1
            else:
                kind = "detections" if difference.joint is None else "joints"
                (self.excused[kind] if case.is_photo else self.flat).append(f"{case}: {difference.text}")

    def verdict(self) -> dict[str, Any]:
        for kind, excused in self.excused.items():
            if len(excused) > max(1, EXCUSED_SHARE * self.totals[kind]):
                raise Disagreement(f"{len(excused)} of {self.totals[kind]} {kind} are ties, too many; for {excused[0]}")
        ties = [text for excused in (*self.excused.values(), self.flat) for text in excused]
        return {**self.totals, "largest_gaps": self.worst, "excused_ties": ties}


class Lenient:
    """On average, each side's clearest detections in the photos are close to ones of the other side."""

    def __init__(self, precision: str) -> None:
        self.precision, self.detections = precision, 0
        self.measures: dict[str, list[float]] = defaultdict(list)

    def add(self, case: Case, found: Arrays, expected: Arrays, nudged: object) -> None:
        if not case.is_photo:
            return
        pairs = paired(found, expected)
        self.measures["found_again"] += [row in pairs.values() for row in _clearest(found)]
        for row in _clearest(expected):
            self.detections += 1
            self.measures["found_again"].append(row in pairs)
            if row not in pairs:
                continue
            box, gap = expected["boxes"][row], gaps(found, pairs[row], expected, row)
            self.measures["box_iou"].append(overlaps(found["boxes"][pairs[row]][None], box[None]).item())
            self.measures["score_closeness"].append(1 - float(gap["score"]))
            if "mask" in gap:
                self.measures["mask_iou"].append(1 - float(gap["mask"]))
            if "joint" in gap:  # a joint that is out of sight has a flat heatmap, whose peak may be anywhere
                near = gap["joint"] <= 1 + 0.05 * (box[2:] - box[:2]).max()
                share = np.average(near, weights=expected["keypoints"][row, :, 2] + 1e-9)
                self.measures["joints_in_place"].append(float(share))

    def verdict(self) -> dict[str, Any]:
        means = {name: float(np.mean(values)) for name, values in self.measures.items() if values}
        for name, mean in means.items():
            if not mean >= (floor := FLOORS[name][self.precision == "int8"]):
                raise Disagreement(
                    f"{self.precision} loses too much: {name} is {mean:.3f} over {self.detections} detections, and "
                    f"must be {floor}. Give more samples like the pictures it will see, or keep a higher precision"
                )
        return {"detections": self.detections, "means": means}


def _clearest(detections: Arrays) -> list[int]:
    """Those that score at least half as much as the best."""
    scores = detections["scores"][:CLEAR_DETECTIONS]
    return np.flatnonzero(scores >= 0.5 * scores.max(initial=0)).tolist()
