"""Pairing two sides' detections in one image, and finding where they disagree."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..inference.engine import Arrays
from ..media.box_iou import box_iou
from ..media.output_kinds import Points
from ..registry.outputs import Gap, Output, Outputs, largest

PIXELS = 0.05
SCORE = 1e-3

Point = tuple[str, int]  # the name of an output that holds points, and the number of one of them


class Difference(NamedTuple):
    text: str
    output: str  # the one that differs
    size: float | None  # None if only one side has the detection
    found_row: int | None
    expected_row: int | None
    points: frozenset[Point] = frozenset()  # set if nothing else differs


def same_label_overlaps(first: Arrays, second: Arrays) -> np.ndarray:
    """Gives the IoU of each detection of one side with each of the other, or 0 where their labels differ."""
    return box_iou(first["boxes"], second["boxes"]) * (first["labels"][:, None] == second["labels"])


def paired(found: Arrays, expected: Arrays, min_iou: float = 0.5) -> dict[int, int]:
    """Gives the row of `found` for each row of `expected` that has one: of the same label, best overlap first."""
    quality = same_label_overlaps(expected, found)
    candidates = sorted(np.argwhere(quality >= min_iou).tolist(), key=lambda at: -quality[*at])
    pairs: dict[int, int] = {}
    for expected_row, found_row in candidates:
        if expected_row not in pairs and found_row not in pairs.values():
            pairs[expected_row] = found_row
    return pairs


def row_of(detections: Arrays, row: int) -> Arrays:
    return {name: values[row] for name, values in detections.items()}


def point_outputs(outputs: Outputs) -> list[Points]:
    return [output for output in outputs.values() if isinstance(output, Points)]


def gaps(found: Arrays, expected: Arrays, outputs: Outputs) -> dict[str, Gap]:
    """Return the gaps between two single detections, in all but their points, under the report's keys."""
    sizes = {
        "box": Gap("boxes", largest(found["boxes"] - expected["boxes"]), PIXELS, "a box is off by {:.3g} px"),
        "score": Gap("scores", largest(found["scores"] - expected["scores"]), SCORE, "a score is off by {:.3g}"),
    }
    for name, values in expected.items():
        if name not in ("boxes", "scores", "labels"):
            output = outputs.get(name) or Output(name, values.shape)  # one that only a preset adds
            sizes |= output.gaps(found, expected)
    return sizes


def first_excess(found: Arrays, expected: Arrays, outputs: Outputs) -> Gap | None:
    """Return the first gap between two single detections that is past its tolerance."""
    return next((gap for gap in gaps(found, expected, outputs).values() if not gap.size <= gap.tolerance), None)


def point_gaps(found: Arrays, expected: Arrays, outputs: Outputs) -> dict[Point, tuple[float, float]]:
    """Return the gaps between two single detections for each point, in pixels and in confidence."""
    sizes = {}
    for output in point_outputs(outputs):
        for number, (pixels, confidence) in enumerate(zip(*output.point_gaps(found, expected), strict=True)):
            sizes[output.name, number] = float(pixels), float(confidence)
    return sizes


def wrong_points(found: Arrays, expected: Arrays, outputs: Outputs) -> frozenset[Point]:
    wrong = set()
    for (name, number), (pixels, confidence) in point_gaps(found, expected, outputs).items():
        if not (pixels <= PIXELS and confidence <= outputs[name].tolerance):
            wrong.add((name, number))
    return frozenset(wrong)


def differences(found: Arrays, expected: Arrays, outputs: Outputs) -> Iterator[Difference]:
    """Yield a difference for each detection that is outside the tolerances. `outputs` declares those of the heads."""
    pairs = paired(found, expected)
    for row in range(len(expected["scores"])):
        theirs = row_of(expected, row)
        if row not in pairs:
            yield Difference(f"the file lacks {_named(theirs)}", "boxes", None, None, row)
            continue
        ours = row_of(found, pairs[row])
        if gap := first_excess(ours, theirs, outputs):
            text = f"{gap.wording.format(gap.size)}, for {_named(theirs)}"
            yield Difference(text, gap.output, gap.size, pairs[row], row)
        elif points := wrong_points(ours, theirs, outputs):
            sizes = point_gaps(ours, theirs, outputs)
            name, number = max(sorted(points), key=lambda point: sizes[point][0])
            pixels, confidence = sizes[name, number]
            by = f"{pixels:.3g} px and {confidence:.3g} in confidence"
            text = f"{_singular(name)} {number} is off by {by}, for {_named(theirs)}"
            yield Difference(text, name, pixels, pairs[row], row, points)
    for row in range(len(found["scores"])):
        if row not in pairs.values():
            yield Difference(f"only the file has {_named(row_of(found, row))}", "boxes", None, row, None)


def gaps_within_tolerance(found: Arrays, expected: Arrays, outputs: Outputs) -> Iterator[tuple[str, float]]:
    """Yield the gaps of the detections and points that agree, under the report's keys."""
    for expected_row, found_row in paired(found, expected).items():
        ours = row_of(found, found_row)
        theirs = row_of(expected, expected_row)
        if first_excess(ours, theirs, outputs):
            continue
        yield from ((key, gap.size) for key, gap in gaps(ours, theirs, outputs).items())
        wrong = wrong_points(ours, theirs, outputs)
        for (name, number), (pixels, confidence) in point_gaps(ours, theirs, outputs).items():
            if (name, number) not in wrong:
                yield _singular(name), pixels
                yield "confidence", confidence


def _singular(name: str) -> str:
    return name.removesuffix("s")


def _named(detection: Arrays) -> str:
    box = ", ".join(f"{value:.1f}" for value in detection["boxes"])
    return f"the detection of label {detection['labels']} at ({box}), scored {detection['scores']:.3f}"
