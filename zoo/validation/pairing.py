"""Match a file's detections in one image (`actual`) with the model's (`expected`), and list their differences."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..boxes.rotated import rotated_iou
from ..boxes.upright import box_iou
from ..inference.engine import Arrays
from ..media.output_kinds import Points
from ..registry.outputs import Gap, Output, Outputs, largest

# The tolerances of an fp32 file.
PIXELS = 0.05  # for boxes and keypoints
SCORE = 1e-3

Point = tuple[str, int]  # the name of an output that holds points, and the index of one of them


class Difference(NamedTuple):
    text: str
    output: str  # the one that differs
    size: float | None  # None if only one side has the detection
    actual_row: int | None
    expected_row: int | None
    points: frozenset[Point] = frozenset()  # set if nothing else differs


def same_label_iou(first: Arrays, second: Arrays) -> np.ndarray:
    """Return the pairwise IoU [N, M] of two sets of detections, or of their rotated boxes, with 0 for other labels."""
    if "rotated_boxes" in first:
        iou = rotated_iou(first["rotated_boxes"], second["rotated_boxes"])
    else:
        iou = box_iou(first["boxes"], second["boxes"])
    return iou * (first["labels"][:, None] == second["labels"])


def paired(actual: Arrays, expected: Arrays, min_iou: float = 0.5) -> dict[int, int]:
    """Match detections of the same label greedily by IoU. Return a map from rows of `expected` to rows of `actual`."""
    iou = same_label_iou(expected, actual)
    candidates = np.argwhere(iou >= min_iou).tolist()
    candidates.sort(key=lambda rows: -iou[*rows])
    pairs: dict[int, int] = {}
    for expected_row, actual_row in candidates:
        if expected_row not in pairs and actual_row not in pairs.values():
            pairs[expected_row] = actual_row
    return pairs


def row_of(detections: Arrays, row: int) -> Arrays:
    return {name: values[row] for name, values in detections.items()}


def point_outputs(outputs: Outputs) -> list[Points]:
    return [output for output in outputs.values() if isinstance(output, Points)]


def gaps(actual: Arrays, expected: Arrays, outputs: Outputs) -> dict[str, Gap]:
    """Return the errors between two single detections, in every output but their points, under the report's keys."""
    box_error = largest(actual["boxes"] - expected["boxes"])
    score_error = largest(actual["scores"] - expected["scores"])
    sizes = {
        "box": Gap("boxes", box_error, PIXELS, "a box is off by {:.3g} px"),
        "score": Gap("scores", score_error, SCORE, "a score is off by {:.3g}"),
    }
    for name, values in expected.items():
        if name not in ("boxes", "scores", "labels"):
            output = outputs.get(name) or Output(name, values.shape)  # one that only a preset adds
            sizes |= output.gaps(actual, expected)
    return sizes


def first_gap_over_tolerance(actual: Arrays, expected: Arrays, outputs: Outputs) -> Gap | None:
    for gap in gaps(actual, expected, outputs).values():
        if not gap.size <= gap.tolerance:  # also true for NaN
            return gap
    return None


def point_gaps(actual: Arrays, expected: Arrays, outputs: Outputs) -> dict[Point, tuple[float, float]]:
    """Return the errors between two single detections for each point, in pixels and in confidence."""
    sizes = {}
    for output in point_outputs(outputs):
        distances, confidence_errors = output.point_gaps(actual, expected)
        for index, (pixels, confidence) in enumerate(zip(distances, confidence_errors, strict=True)):
            sizes[output.name, index] = float(pixels), float(confidence)
    return sizes


def wrong_points(actual: Arrays, expected: Arrays, outputs: Outputs) -> frozenset[Point]:
    """Return the points of two single detections that differ by more than the tolerances."""
    wrong = set()
    for (name, index), (pixels, confidence) in point_gaps(actual, expected, outputs).items():
        if not (pixels <= PIXELS and confidence <= outputs[name].tolerance):
            wrong.add((name, index))
    return frozenset(wrong)


def differences(actual: Arrays, expected: Arrays, outputs: Outputs) -> Iterator[Difference]:
    """Yield a difference for each detection that is outside the tolerances. `outputs` declares those of the heads."""
    pairs = paired(actual, expected)
    for row in range(len(expected["scores"])):
        expected_detection = row_of(expected, row)
        if row not in pairs:
            yield Difference(f"the file lacks {_describe(expected_detection)}", "boxes", None, None, row)
            continue
        actual_detection = row_of(actual, pairs[row])
        if gap := first_gap_over_tolerance(actual_detection, expected_detection, outputs):
            text = f"{gap.wording.format(gap.size)}, for {_describe(expected_detection)}"
            yield Difference(text, gap.output, gap.size, pairs[row], row)
        elif points := wrong_points(actual_detection, expected_detection, outputs):
            sizes = point_gaps(actual_detection, expected_detection, outputs)
            name, index = max(sorted(points), key=lambda point: sizes[point][0])
            pixels, confidence = sizes[name, index]
            error = f"{pixels:.3g} px and {confidence:.3g} in confidence"
            text = f"{_singular(name)} {index} is off by {error}, for {_describe(expected_detection)}"
            yield Difference(text, name, pixels, pairs[row], row, points)
    for row in range(len(actual["scores"])):
        if row not in pairs.values():
            text = f"only the file has {_describe(row_of(actual, row))}"
            yield Difference(text, "boxes", None, row, None)


def gaps_within_tolerance(actual: Arrays, expected: Arrays, outputs: Outputs) -> Iterator[tuple[str, float]]:
    """Yield the gaps of the detections and points that agree, under the report's keys."""
    for expected_row, actual_row in paired(actual, expected).items():
        actual_detection = row_of(actual, actual_row)
        expected_detection = row_of(expected, expected_row)
        if first_gap_over_tolerance(actual_detection, expected_detection, outputs):
            continue
        for key, gap in gaps(actual_detection, expected_detection, outputs).items():
            yield key, gap.size
        wrong = wrong_points(actual_detection, expected_detection, outputs)
        for (name, index), (pixels, confidence) in point_gaps(actual_detection, expected_detection, outputs).items():
            if (name, index) not in wrong:
                yield _singular(name), pixels
                yield "confidence", confidence


def _singular(name: str) -> str:
    return name.removesuffix("s")


def _describe(detection: Arrays) -> str:
    box = ", ".join(f"{value:.1f}" for value in detection["boxes"])
    angle = f" and {np.degrees(detection['rotated_boxes'][4]):.1f}°" if "rotated_boxes" in detection else ""
    return f"the detection of label {detection['labels']} at ({box}){angle}, scored {detection['scores']:.3f}"
