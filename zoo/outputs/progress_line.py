"""Showing how far a run has come, with its rate and the time left."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, TimeRemainingColumn

from ..text import plural

LOG_INTERVAL = 10  # seconds between lines, where the output is not a terminal and rich shows nothing


@contextmanager
def progress_line(total: int | None, unit: str) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each `unit`, such as "image". Whatever is printed appears above the bar."""
    console = Console(stderr=True)
    bar = Progress(
        console=console, disable=not console.is_terminal, transient=True, redirect_stdout=sys.stdout.isatty()
    )
    bar.add_task("", total=total)
    (task,) = bar.tasks
    logged = time.monotonic()

    def advance() -> None:
        nonlocal logged
        bar.advance(task.id)
        rate = task.completed / max(task.elapsed or 0, 1e-3)
        done = plural(int(task.completed), unit) if total is None else f"{task.completed:,} of {plural(total, unit)}"
        bar.update(task.id, description=f"{done}, {rate:.1f} a second")
        if bar.disable and time.monotonic() - logged >= LOG_INTERVAL:
            logged = time.monotonic()
            time_left = "" if total is None else f", {TimeRemainingColumn().render(task)} left"
            print(f"{task.description}{time_left}", file=sys.stderr, flush=True)

    with bar:
        yield advance
