"""Timing several implementations in turn, so that changes in the machine's load affect all alike."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

PAUSE_SECONDS = 0.03  # above the tick of the processor-time clock, which is 16 ms on Windows
MAX_PAUSES = 20  # since a thread of the caller's may never rest
IDLE_SHARE = 0.25  # of one core


class Timing(NamedTuple):
    """The median time per input over the rounds. `spread` is the rounds' range as a share of that median."""

    milliseconds: float
    spread: float

    def __str__(self) -> str:
        return f"{self.milliseconds:.0f} ms ±{self.spread / 2:.0%}"


def interleaved(
    candidates: Mapping[str, Callable[[Any], Any]], inputs: Sequence[Any], rounds: int
) -> dict[str, Timing]:
    """Time each candidate on the inputs. They run each input in turn, after one round of warm-up."""
    seconds = {name: np.zeros(rounds + 1) for name in candidates}
    for round_index in range(rounds + 1):
        for sample in inputs:
            for name, run in candidates.items():
                _wait_until_idle()
                start = time.perf_counter()
                run(sample)
                seconds[name][round_index] += (time.perf_counter() - start) / len(inputs)
    timings = {}
    for name, means in seconds.items():
        measured = means[1:]  # without the warm-up
        median = float(np.median(measured))
        timings[name] = Timing(1000 * median, float(np.ptp(measured)) / median)
    return timings


def _wait_until_idle() -> None:
    """Wait for this process's threads to rest. A runtime's threads spin after a call, and would slow the next one."""
    for _ in range(MAX_PAUSES):
        used_before = time.process_time()
        time.sleep(PAUSE_SECONDS)
        if time.process_time() - used_before < IDLE_SHARE * PAUSE_SECONDS:
            return
