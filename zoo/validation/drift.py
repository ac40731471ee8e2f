"""Judge a reduced precision: how far the detections drift from the model's, and whether the drift has a bias."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..boxes.upright import box_iou
from ..inference.engine import Arrays
from ..registry.outputs import Outputs, largest
from ..text import plural
from .pairing import differences, paired, row_of
from .report import Disagreement

MAX_CONFIDENT = 10  # detections per image
# The lowest mean that passes. Quantisation changes which of two competing boxes survives NMS, so int8 files that lose
# under 0.01 AP have a mean box IoU of 0.85 to 0.9.
FLOORS = {
    "found_again": {"fp16": 0.9, "bf16": 0.9, "int8": 0.85},
    "box_iou": {"fp16": 0.97, "bf16": 0.9, "int8": 0.8},
    "score_closeness": {"fp16": 0.99, "bf16": 0.97, "int8": 0.9},
}
BIASES = ("shift_x", "shift_y", "scale_x", "scale_y")  # each as a share of the box's side
# A quantised weight is off in the same way for every box, so some bias is expected: correct files had up to 0.2% in
# fp16 and 0.5% in int8.
MAX_BIAS = {"fp16": 0.005, "bf16": 0.01, "int8": 0.02}
STD_PER_MAD = 1.48  # of a normal distribution: its standard deviation over its median absolute deviation
MEDIAN_ERROR_FACTOR = 1.25  # and the standard error of its median over that of its mean


class DriftJudge:
    """Compare each side's most confident detections in the photos with the other side's detections."""

    def __init__(self, precision: str, outputs: Outputs) -> None:
        self.precision = precision
        self.outputs = outputs
        self.floors = {"found_again": FLOORS["found_again"][precision]}
        self.detections = 0
        self.measures: dict[str, list[float]] = defaultdict(list)
        self.box_errors = [np.zeros((0, len(BIASES)))]

    def add(self, actual: Arrays, expected: Arrays) -> None:
        """Measure the file's detections in one photo against the model's."""
        pairs = paired(actual, expected)
        self.box_errors.append(_box_errors(actual, expected))
        # A confident detection of either side counts as found again if the other side has a match for it.
        self.measures["found_again"] += [row in pairs.values() for row in _confident_rows(actual)]
        for row in _confident_rows(expected):
            self.detections += 1
            self.measures["found_again"].append(row in pairs)
            if row not in pairs:
                continue
            actual_detection = row_of(actual, pairs[row])
            expected_detection = row_of(expected, row)
            for name, value, floors in _closeness(actual_detection, expected_detection, self.outputs):
                self.measures[name].append(value)
                self.floors[name] = floors[self.precision]

    def verdict(self) -> dict[str, Any]:
        """Return the report's `means` and `bias`, or raise Disagreement if either is outside its limits."""
        errors = np.concatenate(self.box_errors)
        bias: dict[str, float] = {}
        if len(errors):
            bias = dict(zip(BIASES, np.median(errors, 0).tolist(), strict=True))
        max_bias = MAX_BIAS[self.precision]
        for column, (name, value) in enumerate(bias.items()):
            if abs(value) > max_bias and _is_significant(errors[:, column]):
                text = f"in {self.precision}, {_bias_text(name, value)}, and at most {max_bias:.1%} is allowed"
                raise Disagreement(text, stage="rounding", bias=bias)

        means = {name: float(np.mean(values)) for name, values in self.measures.items() if values}
        for name, mean in means.items():
            floor = self.floors[name]
            if not mean >= floor:  # also true for NaN
                raise Disagreement(
                    f"{self.precision} loses too much: {name} is {mean:.3f} over "
                    f"{plural(self.detections, 'detection')}, and must be at least {floor}. "
                    "Give more samples like the images it will see, or keep a higher precision",
                    stage="rounding",
                    means=means,
                )
        return {"means": means, "bias": bias}


def changed_by_batch(in_batch: Arrays, alone: Arrays, outputs: Outputs) -> int:
    """Count an image's detections in a batch that differ from those that the same file returns for it alone."""
    changed = 0
    for difference in differences(in_batch, alone, outputs):
        batch_row, alone_row = difference.actual_row, difference.expected_row
        if batch_row is None or alone_row is None or difference.output in ("boxes", "scores"):
            changed += 1
            continue
        # A head's quantised input depends on its boxes' last digits, so its output may drift as far as int8 allows.
        measures = _closeness(row_of(in_batch, batch_row), row_of(alone, alone_row), outputs)
        if any(value < floors["int8"] for _, value, floors in measures):
            changed += 1
    return changed


def describe_bias(actual: Arrays, expected: Arrays) -> str | None:
    """Describe the shift or change of scale that most of an image's boxes share, if there is one."""
    errors = _box_errors(actual, expected)
    if len(errors) < 2:
        return None
    medians = np.median(errors, 0)
    worst = int(np.abs(medians).argmax())
    if abs(medians[worst]) > MAX_BIAS["fp16"] and _is_significant(errors[:, worst]):
        return _bias_text(BIASES[worst], medians[worst])
    return None


def _is_significant(errors: np.ndarray) -> bool:
    """Return whether the median error is more than three standard errors from 0, which scatter alone seldom causes."""
    median = np.median(errors)
    deviation = STD_PER_MAD * np.median(np.abs(errors - median))
    standard_error = MEDIAN_ERROR_FACTOR * deviation / np.sqrt(len(errors))
    return bool(abs(median) > 3 * standard_error)


def _bias_text(name: str, value: float) -> str:
    kind, axis = name.split("_")
    verb = "shifted" if kind == "shift" else "scaled"
    side = "width" if axis == "x" else "height"
    return f"the boxes are {verb} by {value:+.1%} of their {side}"


def _box_errors(actual: Arrays, expected: Arrays) -> np.ndarray:
    """Return the errors [N, 4] of each matched pair of boxes, in the order of `BIASES`."""
    pairs = paired(actual, expected)
    actual_boxes = actual["boxes"][list(pairs.values())].astype(float)
    expected_boxes = expected["boxes"][list(pairs)].astype(float)
    top_left_error, bottom_right_error = np.split(actual_boxes - expected_boxes, 2, axis=1)
    sides = expected_boxes[:, 2:] - expected_boxes[:, :2]
    shift = (top_left_error + bottom_right_error) / 2 / sides
    scale = (bottom_right_error - top_left_error) / sides
    return np.concatenate([shift, scale], 1)


def _closeness(actual: Arrays, expected: Arrays, outputs: Outputs) -> Iterator[tuple[str, float, Mapping[str, float]]]:
    """Yield each measure of how close two single detections are: its key in the report, its value and its floors."""
    iou = box_iou(actual["boxes"][None], expected["boxes"][None]).item()
    yield "box_iou", iou, FLOORS["box_iou"]
    score_error = largest(actual["scores"] - expected["scores"])
    yield "score_closeness", 1 - score_error, FLOORS["score_closeness"]
    for output in outputs.values():
        if output.floors:
            yield *output.closeness(actual, expected), output.floors


def _confident_rows(detections: Arrays) -> list[int]:
    """Return the rows, among the first `MAX_CONFIDENT`, that score at least half as much as the best."""
    scores = detections["scores"][:MAX_CONFIDENT]
    return np.flatnonzero(scores >= 0.5 * scores.max(initial=0)).tolist()
