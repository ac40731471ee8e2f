"""Timing several ways to do one thing, so that the machine's moods fall on all alike."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np


class Timing(NamedTuple):
    """Per input. Each round through the inputs gives one mean; `spread` is their range as a share of their median."""

    milliseconds: float
    spread: float

    def __str__(self) -> str:
        return f"{self.milliseconds:.0f} ms ±{self.spread / 2:.0%}"


def interleaved(sides: Mapping[str, Callable[[Any], Any]], inputs: Sequence[Any], rounds: int) -> dict[str, Timing]:
    """Times each side. They take each input in turn, after a round of warming up."""
    seconds = {name: np.zeros(rounds + 1) for name in sides}
    for turn in range(rounds + 1):
        for each in inputs:
            for name, run in sides.items():
                time.sleep(0.03)  # the last side's threads spin for a moment
                began = time.perf_counter()
                run(each)
                seconds[name][turn] += (time.perf_counter() - began) / len(inputs)
    medians = {name: float(np.median(values[1:])) for name, values in seconds.items()}
    return {name: Timing(1000 * median, float(np.ptp(seconds[name][1:])) / median) for name, median in medians.items()}
