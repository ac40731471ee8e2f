"""Declaring which export options a format, a target or a model supports, and refusing the others."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import ZooError

Choices = Iterable[tuple[str, Any]]  # (option, value) pairs. An option with several values is repeated.


@dataclass(frozen=True)
class Support:
    """The accepted values of each restricted option. An option that is not in `values` accepts any value."""

    title: str  # as in "the target edge"
    values: Mapping[str, Collection[Any]] = field(default_factory=dict)
    reasons: Mapping[str, str] = field(default_factory=dict)  # by option, where a sentence helps the user

    def accepts(self, option: str, value: Any) -> bool:
        return option not in self.values or value in self.values[option]

    def check(self, choices: Choices, alternatives: Collection["Support"] = ()) -> None:
        """Raise a `ZooError` for the first unsupported choice, naming the `alternatives` that do support it."""
        for option, value in choices:
            if self.accepts(option, value):
                continue
            message = f"{option}={value} is not supported by {self.title}"
            accepted = _describe_values(self.values[option])
            if accepted:
                message += f", which accepts {accepted}"
            sentences = [f"{message}."]
            if option in self.reasons:
                sentences.append(self.reasons[option])
            supported_by = [other.title for other in alternatives if other.accepts(option, value)]
            if supported_by:
                sentences.append(f"It is supported by {listed(supported_by, 'and')}.")
            raise ZooError(" ".join(sentences))


def listed(words: Iterable[str], conjunction: str = "or") -> str:
    """Join words as in "a, b or c"."""
    *others, last = words
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def _describe_values(values: Collection[Any]) -> str:
    if isinstance(values, range):
        return f"{values[0]} to {values[-1]}"
    words = ["the default" if value is None else str(value) for value in values]
    return f"only {listed(words)}" if words else ""
