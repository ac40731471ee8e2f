"""Printing the outcome of a validation."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def print_report(report: dict[str, Any], as_json: bool) -> None:
    from ..validation.report import report_lines

    print(json.dumps(report, indent=2) if as_json else "\n".join(report_lines(report)))


@contextmanager
def failure_as_json(as_json: bool) -> Iterator[None]:
    """If `as_json` is set, print the details of a failed validation as JSON. The error is raised either way."""
    from ..validation.report import Disagreement

    try:
        yield
    except Disagreement as error:
        if as_json:
            print(json.dumps({"passed": False, "error": str(error), **error.facts}, indent=2))
        raise
