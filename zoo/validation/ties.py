"""Showing that a difference is a tie: that the model itself, nudged by rounding noise, gives what the file gives."""

from collections.abc import Iterable

import numpy as np

from ..inference.engine import Arrays
from ..registry.outputs import Outputs
from .pairing import Difference, first_excess, point_gaps, row_of, same_label_overlaps, wrong_points

SAME_BOX = 0.99
RIVAL = 0.3  # the overlap from which another box may have taken a detection's place


def ties_behind(
    difference: Difference, found: Arrays, expected: Arrays, nudged_results: Iterable[Arrays], outputs: Outputs
) -> int | None:
    """Counts the ties that explain the difference, or gives None if the nudges do not explain it."""
    if difference.found_row is None:
        is_shown = any(_lacks_it_too(difference, found, expected, nudged) for nudged in nudged_results)
        return 1 if is_shown else None

    detection = row_of(found, difference.found_row)
    if difference.expected_row is None and _overlaps(detection, expected).max(initial=0) >= SAME_BOX:
        return None  # a second copy of a detection
    # A nudge may give the detection and yet move one of its points, so each point may be shown by another nudge.
    points_to_show = difference.points or frozenset(point_gaps(detection, detection, outputs))
    nudges_used = 0
    for nudged in nudged_results:
        twin = _twin_in(nudged, detection, outputs)
        if twin is None or (not difference.points and _keeps_expected_row(difference, expected, nudged, outputs)):
            continue
        shown = points_to_show - wrong_points(detection, twin, outputs)
        if shown:
            nudges_used += 1
            points_to_show -= shown
        if not points_to_show:
            return nudges_used if difference.points else 1
    return None


def _twin_in(nudged: Arrays, detection: Arrays, outputs: Outputs) -> Arrays | None:
    """Gives the nudged detection that agrees with the file's, within the tolerances, in all but its points."""
    for row in np.flatnonzero(_overlaps(detection, nudged) > 0).tolist():
        twin = row_of(nudged, row)
        if first_excess(detection, twin, outputs) is None:
            return twin
    return None


def _keeps_expected_row(difference: Difference, expected: Arrays, nudged: Arrays, outputs: Outputs) -> bool:
    # If so, the file's detection has not replaced the expected one: that one is simply lost.
    if difference.expected_row is None:
        return False
    return _twin_in(nudged, row_of(expected, difference.expected_row), outputs) is not None


def _lacks_it_too(difference: Difference, found: Arrays, expected: Arrays, nudged: Arrays) -> bool:
    # Whatever the nudged model has in the lost detection's place, be it that detection moved, the file must have.
    assert difference.expected_row is not None
    if len(found["scores"]) < len(nudged["scores"]):
        return False
    in_its_place = _overlaps(row_of(expected, difference.expected_row), nudged) >= RIVAL
    in_the_file = same_label_overlaps(nudged, found).max(1, initial=0) >= SAME_BOX
    return bool(in_the_file[in_its_place].all())


def _overlaps(detection: Arrays, others: Arrays) -> np.ndarray:
    alone = {name: np.asarray(detection[name])[None] for name in ("boxes", "labels")}
    return same_label_overlaps(alone, others)[0]
