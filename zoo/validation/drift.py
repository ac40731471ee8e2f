"""The verdict on rounding to a lower precision: how far the detections drift, and whether they drift one way."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..inference.engine import Arrays
from ..media.box_iou import box_iou
from ..registry.outputs import Outputs, largest
from .pairing import differences, paired, row_of
from .report import Disagreement

CLEAR_DETECTIONS = 10  # per image
# The least mean that passes. Rounding changes which of two rival boxes survives NMS, so int8 files that lose under
# 0.01 AP give a mean box IoU of 0.85 to 0.9.
FLOORS = {
    "found_again": {"fp16": 0.9, "bf16": 0.9, "int8": 0.85},
    "box_iou": {"fp16": 0.97, "bf16": 0.9, "int8": 0.8},
    "score_closeness": {"fp16": 0.99, "bf16": 0.97, "int8": 0.9},
}
BIASES = ("shift_x", "shift_y", "scale_x", "scale_y")  # each as a share of the box's side
# A rounded weight is off in the same way for every box, so some bias is rounding: correct files had up to 0.2% in fp16
# and 0.5% in int8.
MAX_BIAS = {"fp16": 0.005, "bf16": 0.01, "int8": 0.02}


class DriftJudge:
    """Compares each side's clearest detections in the photos with the other side's."""

    def __init__(self, precision: str, outputs: Outputs) -> None:
        self.precision = precision
        self.outputs = outputs
        self.floors = {"found_again": FLOORS["found_again"][precision]}
        self.detections = 0
        self.measures: dict[str, list[float]] = defaultdict(list)
        self.box_errors = [np.zeros((0, len(BIASES)))]

    def add(self, found: Arrays, expected: Arrays) -> None:
        pairs = paired(found, expected)
        self.box_errors.append(_box_errors(found, expected))
        self.measures["found_again"] += [row in pairs.values() for row in _clearest(found)]
        for row in _clearest(expected):
            self.detections += 1
            self.measures["found_again"].append(row in pairs)
            if row in pairs:
                for name, value, floors in _closeness(row_of(found, pairs[row]), row_of(expected, row), self.outputs):
                    self.measures[name].append(value)
                    self.floors[name] = floors[self.precision]

    def verdict(self) -> dict[str, Any]:
        errors = np.concatenate(self.box_errors)
        bias = dict(zip(BIASES, np.median(errors, 0).tolist(), strict=True)) if len(errors) else {}
        max_bias = MAX_BIAS[self.precision]
        for column, (name, value) in enumerate(bias.items()):
            if abs(value) > max_bias and _is_shared(errors[:, column]):
                text = f"in {self.precision}, {_bias_text(name, value)}, where up to {max_bias:.1%} is rounding"
                raise Disagreement(text, stage="rounding", bias=bias)

        means = {name: float(np.mean(values)) for name, values in self.measures.items() if values}
        for name, mean in means.items():
            floor = self.floors[name]
            if not mean >= floor:
                raise Disagreement(
                    f"{self.precision} loses too much: {name} is {mean:.3f} over {self.detections} detections, and "
                    f"must be {floor}. Give more samples like the images it will see, or keep a higher precision",
                    stage="rounding",
                    means=means,
                )
        return {"means": means, "bias": bias}


def changed_by_batch(found: Arrays, alone: Arrays, outputs: Outputs) -> int:
    """Counts an image's detections in a batch that are not the ones that the same file gives for it alone."""
    changed = 0
    for difference in differences(found, alone, outputs):
        if difference.found_row is None or difference.expected_row is None or difference.output in ("boxes", "scores"):
            changed += 1
            continue
        # A head reads its boxes' last digits, and rounds what it reads. So it may drift as far as rounding takes it.
        measures = _closeness(row_of(found, difference.found_row), row_of(alone, difference.expected_row), outputs)
        if any(value < floors["int8"] for _, value, floors in measures):
            changed += 1
    return changed


def describe_bias(found: Arrays, expected: Arrays) -> str | None:
    """Describes the shift or scale that most boxes of an image that has failed share, if there is one."""
    errors = _box_errors(found, expected)
    if len(errors) < 2:
        return None
    medians = np.median(errors, 0)
    worst = int(np.abs(medians).argmax())
    if abs(medians[worst]) > MAX_BIAS["fp16"] and _is_shared(errors[:, worst]):
        return _bias_text(BIASES[worst], medians[worst])
    return None


def _is_shared(errors: np.ndarray) -> bool:
    """Tells whether their median is more than three standard errors from 0, which scatter alone seldom gives."""
    median = np.median(errors)
    deviation = 1.48 * np.median(np.abs(errors - median))  # the standard one, were they normal
    standard_error = 1.25 * deviation / np.sqrt(len(errors))
    return bool(abs(median) > 3 * standard_error)


def _bias_text(name: str, value: float) -> str:
    kind, axis = name.split("_")
    verb = "shifted" if kind == "shift" else "scaled"
    return f"the boxes are {verb} by {value:+.1%} of their {'width' if axis == 'x' else 'height'}"


def _box_errors(found: Arrays, expected: Arrays) -> np.ndarray:
    """Gives the BIASES of each pair of boxes, as [N, 4]."""
    pairs = paired(found, expected)
    ours = found["boxes"][list(pairs.values())].astype(float)
    theirs = expected["boxes"][list(pairs)].astype(float)
    low, high = np.split(ours - theirs, 2, axis=1)
    sides = theirs[:, 2:] - theirs[:, :2]
    return np.concatenate([(low + high) / 2 / sides, (high - low) / sides], 1)


def _closeness(found: Arrays, expected: Arrays, outputs: Outputs) -> Iterator[tuple[str, float, Mapping[str, float]]]:
    """Yield each measure of how close two single detections are: its key in the report, its value and its floors."""
    yield "box_iou", box_iou(found["boxes"][None], expected["boxes"][None]).item(), FLOORS["box_iou"]
    yield "score_closeness", 1 - largest(found["scores"] - expected["scores"]), FLOORS["score_closeness"]
    for output in outputs.values():
        if output.floors:
            yield *output.closeness(found, expected), output.floors


def _clearest(detections: Arrays) -> list[int]:
    """Gives the detections that score at least half as much as the best."""
    scores = detections["scores"][:CLEAR_DETECTIONS]
    return np.flatnonzero(scores >= 0.5 * scores.max(initial=0)).tolist()
