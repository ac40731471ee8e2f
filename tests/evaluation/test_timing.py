"""Timing in turn, on a simulated clock."""

import pytest

from zoo.evaluation import timing


class Clock:
    """Stands in for the module `time`, in a process whose other thread spins until `busy_until`."""

    def __init__(self):
        self.now = self.used = self.busy_until = 0

    def perf_counter(self):
        return self.now

    def process_time(self):
        return self.used

    def sleep(self, seconds):
        self.used += min(max(self.busy_until - self.now, 0), seconds)
        self.now += seconds

    def work(self, seconds, then_spin):
        self.sleep(seconds * 2 if self.now < self.busy_until else seconds)
        self.busy_until = self.now + then_spin


@pytest.mark.parametrize(
    ("spin", "expected"), [(0, 40), (0.3, 40), (float("inf"), 80)], ids=["at once", "after a while", "never"]
)
def test_a_candidate_waits_for_the_threads_of_the_one_before_if_they_come_to_rest(monkeypatch, spin, expected):
    monkeypatch.setattr(timing, "time", clock := Clock())
    candidates = {"spins": lambda _: clock.work(0.2, spin), "next": lambda _: clock.work(0.04, 0)}
    assert timing.interleaved(candidates, [None], rounds=3)["next"].milliseconds == pytest.approx(expected)
