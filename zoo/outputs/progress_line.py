"""Showing how far a run has come, with its rate and the time left."""

import sys
import time
from datetime import timedelta

from rich.console import Console
from rich.live import Live
from rich.text import Text

LOG_INTERVAL = 10  # seconds between lines, where the output is not a terminal


class ProgressLine:
    def __init__(self, total: int, unit: str) -> None:
        self.total = total
        self.unit = unit
        self.count = 0
        self.started = self.logged = time.monotonic()
        self.console = Console(stderr=True)
        # What is printed meanwhile appears above the line.
        self.live = Live(console=self.console, transient=True, redirect_stdout=sys.stdout.isatty())

    def __enter__(self) -> "ProgressLine":
        if self.console.is_terminal:
            self.live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.live.stop()

    def advance(self) -> None:
        self.count += 1
        now = time.monotonic()
        rate = self.count / max(now - self.started, 1e-3)
        text = f"{self.count} {self.unit}, {rate:.1f} a second"
        if self.count <= self.total:  # a video's header may understate its length
            left = timedelta(seconds=round((self.total - self.count) / rate))
            text = f"{self.count} of {self.total} {self.unit}, {rate:.1f} a second, {left} left"
        if self.console.is_terminal:
            self.live.update(Text(text))
        elif now - self.logged >= LOG_INTERVAL:
            self.logged = now
            print(text, file=sys.stderr, flush=True)
