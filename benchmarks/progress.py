"""Keeping a benchmark's finished measurements, so that a stopped run goes on."""

import json
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

from zoo.files import write_json


class Progress:
    """The results so far, in a JSON file. A run that finishes clears it, so that the next one measures anew."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.results: dict[str, Any] = json.loads(path.read_bytes()) if path.exists() else {}

    def kept(self, measure: Callable[..., Any]) -> Callable[..., Any]:
        """Decorate a function, so that it runs once for the same arguments. JSON must be able to hold its result."""

        @wraps(measure)
        def measure_once(*arguments: object) -> Any:
            key = " ".join(map(str, (measure.__qualname__, *arguments)))
            if key not in self.results:
                self.results[key] = measure(*arguments)
                write_json(self.path, self.results)
            return self.results[key]

        return measure_once

    def clear(self) -> None:
        self.path.unlink(missing_ok=True)
