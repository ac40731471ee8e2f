"""The float32 verdict: every detection agrees, but for a few that are shown to be ties."""

from collections.abc import Callable, Iterator
from typing import Any

from ..runtime.engines import Arrays
from .drift import describe_bias
from .pairing import Difference, differences, gaps_within_tolerance
from .probes import Probe
from .report import Disagreement
from .ties import ties_behind

EXCUSED_SHARE = 0.01
PHOTO_NUDGES = 16
# In a blank picture a whole row of boxes can tie, and eager may need dozens of tries to pick the same as the file.
FLAT_NUDGES = 128


class StrictJudge:
    def __init__(self) -> None:
        self.totals = {"detections": 0, "joints": 0}  # in the photos
        self.ties = {"detections": 0, "joints": 0}  # in the photos
        self.excused: list[str] = []
        self.largest_gaps: dict[str, float] = {}

    def add(self, probe: Probe, found: Arrays, expected: Arrays, nudged: Callable[[int], Arrays]) -> None:
        """`nudged(n)` is the model's result under the n-th nudge."""

        def nudged_results() -> Iterator[Arrays]:
            return map(nudged, range(PHOTO_NUDGES if probe.is_photo else FLAT_NUDGES))

        every = list(differences(found, expected))
        ties = []
        for difference in every:
            ties.append(ties_behind(difference, found, expected, nudged_results()))
            if not ties[-1]:
                raise _disagreement(probe, difference, describe_bias(found, expected))
            self.excused.append(f"{probe}: {difference.text}")

        if probe.is_photo:
            self._count(expected, every, ties)
        elif every and not any(len(list(differences(each, expected))) >= len(every) for each in nudged_results()):
            # Here each place is like the next, so the model itself sets the number: the most that one nudge changes.
            raise _disagreement(probe, every[0], f"it is one of {len(every)} differences, more than any nudge makes")
        for key, size in gaps_within_tolerance(found, expected):
            self.largest_gaps[key] = max(size, self.largest_gaps.get(key, 0.0))

    def _count(self, expected: Arrays, every: list[Difference], ties: list[int]) -> None:
        self.totals["detections"] += len(expected["scores"])
        if "keypoints" in expected:
            self.totals["joints"] += expected["keypoints"][..., 0].size
        self.ties["joints"] += sum(count for each, count in zip(every, ties, strict=True) if each.joints)
        lost = sum(each.found_row is None for each in every)
        gained = sum(each.expected_row is None for each in every)
        changed = sum(not each.joints for each in every) - lost - gained
        self.ties["detections"] += changed + max(lost, gained)  # two that swap places are one tie

    def verdict(self) -> dict[str, Any]:
        for kind, count in self.ties.items():
            if count > max(1, EXCUSED_SHARE * self.totals[kind]):
                raise Disagreement(f"{count} of {self.totals[kind]} {kind} are ties, too many; for {self.excused[0]}")
        return {**self.totals, "largest_gaps": self.largest_gaps, "excused_ties": self.excused}


def _disagreement(probe: Probe, difference: Difference, remark: str | None) -> Disagreement:
    text = f"for {probe}, {difference.text}"
    if remark:
        text += f"; {remark}"
    return Disagreement(text, probe=str(probe), output=difference.output, gap=difference.size)
