"""Collecting the warnings of one thread, which `warnings.catch_warnings` cannot do: its state is the process's."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


@contextmanager
def routing_warnings() -> Iterator[None]:
    """Pass each user warning, however often it recurs, to its thread's `collecting_warnings`. Enter this only once."""
    show_elsewhere = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *arguments: Any, **keywords: Any) -> None:
        messages = _collected.get()
        if messages is None or category is not UserWarning:
            show_elsewhere(message, category, *arguments, **keywords)
        elif str(message) not in messages:
            messages.append(str(message))

    with warnings.catch_warnings(action="always", category=UserWarning):
        warnings.showwarning = show
        yield


@contextmanager
def collecting_warnings(messages: list[str]) -> Iterator[None]:
    """Append this thread's distinct warnings to `messages`."""
    token = _collected.set(messages)
    try:
        yield
    finally:
        _collected.reset(token)
