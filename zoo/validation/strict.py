"""The float32 verdict: every detection agrees, but for a few that are shown to be ties."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from ..inference.engine import Arrays
from ..registry.outputs import Outputs
from .drift import describe_bias
from .pairing import Difference, differences, gaps_within_tolerance, point_outputs
from .probes import Probe
from .report import Disagreement
from .ties import ties_behind

EXCUSED_SHARE = 0.01
PHOTO_NUDGES = 16
# Noise also shows the ties of an overlap with its threshold, and of a box's side with a whole number of pixels.
FLAT_NUDGES = 128
# Each level of noise, in both directions. If none of these changes anything, the model is near no tie.
FIRST_NUDGES = 8


class StrictJudge:
    def __init__(self, outputs: Outputs) -> None:
        self.outputs = outputs
        # Ties are counted among the detections, and apart from those among each output's points.
        self.per_detection = {"detections": 1} | {each.name: each.shape[0] for each in point_outputs(outputs)}
        self.totals = dict.fromkeys(self.per_detection, 0)  # in the photos
        self.ties: Counter[str] = Counter()  # in the photos
        self.excused: list[str] = []
        self.largest_gaps: dict[str, float] = {}

    def add(
        self, probe: Probe, found: Arrays, expected: Arrays, nudged: Callable[[int], Arrays], room: float = math.inf
    ) -> None:
        """Judges one image. `nudged(n)` is the model's result under the n-th nudge: first an aimed one, then noise.

        `room` is the number of detections in all the photos. Differences that are too many to be ties need no nudges.
        """

        def nudged_results() -> Iterator[Arrays]:
            has_changed = False
            for number in range(1 + (PHOTO_NUDGES if probe.is_photo else FLAT_NUDGES)):
                if number > FIRST_NUDGES and not has_changed:
                    return
                yield (result := nudged(number))
                has_changed = has_changed or any(differences(result, expected, self.outputs))

        found_differences = list(differences(found, expected, self.outputs))
        fewest = _ties_by_kind(dict.fromkeys(found_differences, 1))
        is_too_many = any(fewest[kind] > _allowed(room * count) for kind, count in self.per_detection.items())
        if probe.is_photo and is_too_many:
            raise _disagreement(probe, found_differences[0], describe_bias(found, expected))

        tie_counts = {}
        for difference in found_differences:
            count = ties_behind(difference, found, expected, nudged_results(), self.outputs)
            if count is None:
                raise _disagreement(probe, difference, describe_bias(found, expected))
            tie_counts[difference] = count
            self.excused.append(f"{probe}: {difference.text}")

        if probe.is_photo:
            self._count(expected, tie_counts)
        elif tie_counts:
            _check_flat_image(probe, list(tie_counts), expected, nudged_results(), self.outputs)
        for key, size in gaps_within_tolerance(found, expected, self.outputs):
            self.largest_gaps[key] = max(size, self.largest_gaps.get(key, 0.0))

    def _count(self, expected: Arrays, tie_counts: dict[Difference, int]) -> None:
        for kind, count in self.per_detection.items():
            self.totals[kind] += count * len(expected["scores"])
        self.ties.update(_ties_by_kind(tie_counts))

    def verdict(self) -> dict[str, Any]:
        for kind, total in self.totals.items():
            if (count := self.ties[kind]) > _allowed(total):
                raise Disagreement(f"{count} of {total} {kind} are ties, too many; for {self.excused[0]}")
        return {**self.totals, "largest_gaps": self.largest_gaps, "excused_ties": self.excused}


def _allowed(total: float) -> float:
    return max(1, EXCUSED_SHARE * total)


def _ties_by_kind(tie_counts: dict[Difference, int]) -> Counter[str]:
    ties: Counter[str] = Counter()
    changed = lost = gained = 0
    for difference, count in tie_counts.items():
        if difference.points:
            ties[difference.output] += count
        elif difference.found_row is None:
            lost += 1
        elif difference.expected_row is None:
            gained += 1
        else:
            changed += 1
    ties["detections"] = changed + max(lost, gained)  # two that swap places are one tie
    return ties


def _check_flat_image(
    probe: Probe, ties: list[Difference], expected: Arrays, nudged: Iterator[Arrays], outputs: Outputs
) -> None:
    """Judges a flat image, where each place is like the next. The limit is the most that one nudge changes."""
    for result in nudged:
        if len(list(differences(result, expected, outputs))) >= len(ties):
            return
    raise _disagreement(probe, ties[0], f"it is one of {len(ties)} differences, more than any nudge makes")


def _disagreement(probe: Probe, difference: Difference, remark: str | None) -> Disagreement:
    text = f"for {probe}, {difference.text}"
    if remark:
        text += f"; {remark}"
    return Disagreement(text, probe=str(probe), output=difference.output, gap=difference.size)
