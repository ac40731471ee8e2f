"""The fp32 check: every detection must agree, except for a few that are shown to be ties."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from ..inference.engine import Arrays
from ..registry.outputs import Outputs
from ..text import plural
from .drift import describe_bias
from .pairing import Difference, differences, gaps_within_tolerance, point_outputs
from .probes import Probe
from .report import Disagreement
from .ties import count_ties

MAX_TIE_SHARE = 0.01
PHOTO_PERTURBATIONS = 16
# Noise also reveals an IoU that ties with its threshold, and a box's side that ties with a whole number of pixels.
FLAT_PERTURBATIONS = 128
# Each level of noise, in both directions. If none of these changes anything, the model is near no tie.
FIRST_PERTURBATIONS = 8


class StrictJudge:
    """Compare a file's detections with the model's, image by image, and count the ties among their differences."""

    def __init__(self, outputs: Outputs) -> None:
        self.outputs = outputs
        # Ties are counted separately for the detections and for each output's points.
        point_counts = {output.name: output.shape[0] for output in point_outputs(outputs)}
        self.per_detection = {"detections": 1} | point_counts
        self.totals = dict.fromkeys(self.per_detection, 0)  # in the photos
        self.ties: Counter[str] = Counter()  # in the photos
        self.excused: list[str] = []
        self.largest_gaps: dict[str, float] = {}

    def add(
        self,
        probe: Probe,
        actual: Arrays,
        expected: Arrays,
        perturbed: Callable[[int], Arrays],
        photo_detections: float = math.inf,
    ) -> None:
        """Judge one image, and raise Disagreement for a difference that is no tie.

        `perturbed(n)` is the model's result under the n-th perturbation: 0 breaks ties as the file did, and the others
        add noise. `photo_detections` counts the detections in all the photos. If the differences are too many to be
        excused among that many, the image fails without any perturbation being run.
        """

        def perturbed_results() -> Iterator[Arrays]:
            has_changed = False
            noise_perturbations = PHOTO_PERTURBATIONS if probe.is_photo else FLAT_PERTURBATIONS
            for number in range(1 + noise_perturbations):
                if number > FIRST_PERTURBATIONS and not has_changed:
                    return
                result = perturbed(number)
                yield result
                has_changed = has_changed or any(differences(result, expected, self.outputs))

        image_differences = list(differences(actual, expected, self.outputs))
        fewest_ties = _ties_by_kind(dict.fromkeys(image_differences, 1))
        limits = {kind: _allowed_ties(photo_detections * count) for kind, count in self.per_detection.items()}
        is_too_many = any(fewest_ties[kind] > limit for kind, limit in limits.items())
        if probe.is_photo and is_too_many:
            raise _disagreement(probe, image_differences[0], describe_bias(actual, expected))

        tie_counts = {}
        for difference in image_differences:
            count = count_ties(difference, actual, expected, perturbed_results(), self.outputs)
            if count is None:
                raise _disagreement(probe, difference, describe_bias(actual, expected))
            tie_counts[difference] = count
            self.excused.append(f"{probe}: {difference.text}")

        if probe.is_photo:
            self._count(expected, tie_counts)
        elif tie_counts:
            _check_flat_image(probe, list(tie_counts), expected, perturbed_results(), self.outputs)
        for key, size in gaps_within_tolerance(actual, expected, self.outputs):
            self.largest_gaps[key] = max(size, self.largest_gaps.get(key, 0.0))

    def _count(self, expected: Arrays, tie_counts: dict[Difference, int]) -> None:
        for kind, count in self.per_detection.items():
            self.totals[kind] += count * len(expected["scores"])
        self.ties.update(_ties_by_kind(tie_counts))

    def verdict(self) -> dict[str, Any]:
        """Return the report's entries, or raise Disagreement if the photos have too many ties."""
        for kind, total in self.totals.items():
            count = self.ties[kind]
            if count > _allowed_ties(total):
                raise Disagreement(f"{count} of {total} {kind} are ties, too many; for {self.excused[0]}")
        return {**self.totals, "largest_gaps": self.largest_gaps, "excused_ties": self.excused}


def _allowed_ties(total: float) -> float:
    return max(1, MAX_TIE_SHARE * total)


def _ties_by_kind(tie_counts: dict[Difference, int]) -> Counter[str]:
    """Add up the ties behind each difference, under "detections" or under the name of an output that holds points."""
    ties: Counter[str] = Counter()
    changed = lost = gained = 0
    for difference, count in tie_counts.items():
        if difference.points:
            ties[difference.output] += count
        elif difference.actual_row is None:
            lost += 1
        elif difference.expected_row is None:
            gained += 1
        else:
            changed += 1
    ties["detections"] = changed + max(lost, gained)  # two that swap places are one tie
    return ties


def _check_flat_image(
    probe: Probe, ties: list[Difference], expected: Arrays, perturbed: Iterator[Arrays], outputs: Outputs
) -> None:
    """Judge a flat image, where every position ties. It may have as many differences as one perturbation causes."""
    for result in perturbed:
        if len(list(differences(result, expected, outputs))) >= len(ties):
            return
    remark = f"the image has {plural(len(ties), 'difference')}, more than any perturbation of the model causes"
    raise _disagreement(probe, ties[0], remark)


def _disagreement(probe: Probe, difference: Difference, remark: str | None) -> Disagreement:
    text = f"for {probe}, {difference.text}"
    if remark:
        text += f"; {remark}"
    return Disagreement(text, probe=str(probe), output=difference.output, gap=difference.size)
