"""Which settings to try, and in which order. It knows them only by the time and the AP that they give."""

import math
from collections.abc import Callable, Iterable, Mapping
from itertools import product
from typing import Any, NamedTuple

from ..registry.presets import Precision

MAX_COMBINATIONS = 4
MIN_GAIN = 0.97  # a step that keeps more of the time than this may be no quicker at all


class Choice(NamedTuple):
    """The defaults are the model as it is."""

    size: float = 1.0  # a factor
    proposals: float = 1.0  # a factor
    skipped_levels: int = 0  # further ones
    precision: Precision = "fp32"
    runtime: str = "onnxruntime"


class Trial(NamedTuple):
    choice: Choice
    seconds: float  # for an image
    ap: dict[str, float]  # of boxes, and of what the heads give

    def loss(self, baseline: "Trial") -> float:
        """Gives the loss against the baseline, in the kind of AP that falls most."""
        return max(baseline.ap[kind] - self.ap[kind] for kind in baseline.ap)


def search(measure: Callable[[Choice], Trial], steps: Mapping[str, Iterable[Any]], max_loss: float) -> list[Trial]:
    """Gives every trial, the baseline first. `steps` has the values for each axis, the mildest first.

    Each axis is tried alone. Those trials predict every combination, and the most promising ones are measured.
    """
    baseline = measure(Choice())
    trials = {baseline.choice: baseline}
    usable: dict[str, list[Trial]] = {}
    for axis, values in steps.items():
        usable[axis] = [baseline]
        for value in values:
            trial = measure(Choice(**{axis: value}))
            trials[trial.choice] = trial
            if trial.loss(baseline) > max_loss:
                break
            if trial.seconds < MIN_GAIN * baseline.seconds:
                usable[axis].append(trial)

    allowed = max_loss
    for _ in range(MAX_COMBINATIONS):
        choice, predicted = _most_promising(usable, baseline, allowed, trials)
        if choice is None:
            break
        trials[choice] = measure(choice)
        if trials[choice].loss(baseline) > max_loss:  # the losses more than add up, so the next one is milder
            allowed = predicted * 0.6
    return list(trials.values())


def within(trials: list[Trial], max_loss: float) -> list[Trial]:
    """Gives the trials that lose no more than this and are quicker than the baseline, the quickest first."""
    baseline = trials[0]
    good = [each for each in trials if each.loss(baseline) <= max_loss and each.seconds < MIN_GAIN * baseline.seconds]
    return sorted(good, key=lambda trial: trial.seconds)


def _most_promising(
    usable: dict[str, list[Trial]], baseline: Trial, allowed: float, trials: dict[Choice, Trial]
) -> tuple[Choice | None, float]:
    """Gives the quickest untried combination, if times multiply and losses add up, and its predicted loss."""
    candidates = []
    for parts in product(*usable.values()):
        choice = Choice(**{axis: getattr(part.choice, axis) for axis, part in zip(usable, parts, strict=True)})
        loss = sum(max(0, part.loss(baseline)) for part in parts)
        share_of_time = math.prod(part.seconds / baseline.seconds for part in parts)
        if choice not in trials and loss <= allowed:
            candidates.append((share_of_time, loss, choice))
    if not candidates:
        return None, 0
    _, loss, choice = min(candidates)
    return choice, loss
