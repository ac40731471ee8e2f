"""Which settings to try, and in which order. The search sees only each trial's time and AP."""

import math
from collections.abc import Callable, Iterable, Mapping
from itertools import product
from typing import Any, NamedTuple

from ..registry.presets import Precision

MAX_COMBINATIONS = 4
MAX_TIME_RATIO = 0.97  # a trial that takes more of the baseline's time than this may be no faster at all
BACK_OFF = 0.6  # on the allowed loss, after a combination has lost too much


class Choice(NamedTuple):
    """One combination of speed settings. The defaults leave the model as it is."""

    size: float = 1.0  # a factor on the resolution
    proposals: float = 1.0  # a factor on the number of proposals
    skipped_levels: int = 0  # pyramid levels to skip, beyond those that the model skips already
    precision: Precision = "fp32"
    runtime: str = "onnxruntime"


class Trial(NamedTuple):
    choice: Choice
    seconds: float  # for an image
    ap: dict[str, float]  # of boxes, and of the heads' outputs

    def loss(self, baseline: "Trial") -> float:
        """Return the AP lost against the baseline, in the kind of AP that falls most."""
        return max(baseline.ap[kind] - self.ap[kind] for kind in baseline.ap)


def search(measure: Callable[[Choice], Trial], steps: Mapping[str, Iterable[Any]], max_loss: float) -> list[Trial]:
    """Measure choices and return every trial, the baseline first. `steps` has each axis's values, the mildest first.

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
            if trial.seconds < MAX_TIME_RATIO * baseline.seconds:
                usable[axis].append(trial)

    allowed_loss = max_loss
    for _ in range(MAX_COMBINATIONS):
        choice, predicted_loss = _most_promising(usable, baseline, allowed_loss, trials)
        if choice is None:
            break
        trials[choice] = measure(choice)
        if trials[choice].loss(baseline) > max_loss:  # the losses more than add up, so the next one is milder
            allowed_loss = predicted_loss * BACK_OFF
    return list(trials.values())


def within(trials: list[Trial], max_loss: float) -> list[Trial]:
    """Return the trials that lose at most `max_loss` and are faster than the baseline, the fastest first."""
    baseline = trials[0]
    accurate = [trial for trial in trials if trial.loss(baseline) <= max_loss]
    faster = [trial for trial in accurate if trial.seconds < MAX_TIME_RATIO * baseline.seconds]
    return sorted(faster, key=lambda trial: trial.seconds)


def _most_promising(
    usable: dict[str, list[Trial]], baseline: Trial, allowed_loss: float, trials: dict[Choice, Trial]
) -> tuple[Choice | None, float]:
    """Return the fastest untried combination and its predicted loss, if times multiply and losses add up.

    `usable` has, for each axis, the baseline and the trials that change only that axis, and are faster and accurate.
    """
    candidates = []
    for parts in product(*usable.values()):
        values = {axis: getattr(part.choice, axis) for axis, part in zip(usable, parts, strict=True)}
        choice = Choice(**values)
        loss = sum(max(0, part.loss(baseline)) for part in parts)
        time_ratio = math.prod(part.seconds / baseline.seconds for part in parts)
        if choice not in trials and loss <= allowed_loss:
            candidates.append((time_ratio, loss, choice))
    if not candidates:
        return None, 0
    _, loss, choice = min(candidates)
    return choice, loss
