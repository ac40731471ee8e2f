"""Confirm that a difference is a tie: that the model, perturbed within floating-point error, matches the file."""

from collections.abc import Iterable

import numpy as np

from ..inference.engine import Arrays
from ..registry.outputs import Outputs
from .pairing import Difference, first_gap_over_tolerance, point_gaps, row_of, same_label_iou, wrong_points

SAME_BOX_IOU = 0.99
RIVAL_IOU = 0.3  # from which another box may have taken a detection's place


def count_ties(
    difference: Difference, actual: Arrays, expected: Arrays, perturbed_results: Iterable[Arrays], outputs: Outputs
) -> int | None:
    """Count the ties that explain a difference. Return None if the perturbed results do not explain it."""
    if difference.actual_row is None:
        is_explained = any(
            _is_lost_there_too(difference, actual, expected, perturbed) for perturbed in perturbed_results
        )
        return 1 if is_explained else None

    detection = row_of(actual, difference.actual_row)
    if difference.expected_row is None and _iou_with(detection, expected).max(initial=0) >= SAME_BOX_IOU:
        return None  # a duplicate of a detection
    # A perturbation may reproduce the detection and yet move one of its points, so each point may need another one.
    # If more than its points differ, all of them need explaining: `point_gaps` is called only for its keys.
    unexplained = difference.points or frozenset(point_gaps(detection, detection, outputs))
    perturbations_used = 0
    for perturbed in perturbed_results:
        match = _find_match(perturbed, detection, outputs)
        if match is None:
            continue
        if not difference.points and _keeps_expected_row(difference, expected, perturbed, outputs):
            continue
        explained = unexplained - wrong_points(detection, match, outputs)
        if explained:
            perturbations_used += 1
            unexplained -= explained
        if not unexplained:
            return perturbations_used if difference.points else 1
    return None


def _find_match(perturbed: Arrays, detection: Arrays, outputs: Outputs) -> Arrays | None:
    """Return the perturbed detection that agrees with `detection` within the tolerances, ignoring its points."""
    for row in np.flatnonzero(_iou_with(detection, perturbed) > 0).tolist():
        match = row_of(perturbed, row)
        if first_gap_over_tolerance(detection, match, outputs) is None:
            return match
    return None


def _keeps_expected_row(difference: Difference, expected: Arrays, perturbed: Arrays, outputs: Outputs) -> bool:
    """Return whether the perturbed model still has the expected detection, which the file has then simply lost."""
    if difference.expected_row is None:
        return False
    return _find_match(perturbed, row_of(expected, difference.expected_row), outputs) is not None


def _is_lost_there_too(difference: Difference, actual: Arrays, expected: Arrays, perturbed: Arrays) -> bool:
    """Return whether the perturbed model also loses a detection that the file lacks.

    The file must have whatever the perturbed model has in its place, even if that is the same detection, moved.
    """
    assert difference.expected_row is not None
    if len(actual["scores"]) < len(perturbed["scores"]):
        return False
    lost = row_of(expected, difference.expected_row)
    in_its_place = _iou_with(lost, perturbed) >= RIVAL_IOU
    in_the_file = same_label_iou(perturbed, actual).max(1, initial=0) >= SAME_BOX_IOU
    return bool(in_the_file[in_its_place].all())


def _iou_with(detection: Arrays, others: Arrays) -> np.ndarray:
    as_batch = {name: np.asarray(values)[None] for name, values in detection.items()}
    return same_label_iou(as_batch, others)[0]
