"""What a format, a target or a model supports, and the one refusal of anything else."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import ZooError

Choices = Iterable[tuple[str, Any]]  # options with their values. One with several values comes several times.


@dataclass(frozen=True)
class Support:
    """The values that something accepts for the options that it restricts. Any other option is free."""

    title: str  # as in "the target edge"
    values: Mapping[str, Collection[Any]] = field(default_factory=dict)
    reasons: Mapping[str, str] = field(default_factory=dict)  # by option, where a sentence helps the user

    def accepts(self, option: str, value: Any) -> bool:
        return option not in self.values or value in self.values[option]

    def check(self, choices: Choices, alternatives: Collection["Support"] = ()) -> None:
        """Refuse the first choice that is not supported, and name those of the `alternatives` that support it."""
        for option, value in choices:
            if self.accepts(option, value):
                continue
            message = f"{option}={value} is not supported by {self.title}"
            if accepted := _described(self.values[option]):
                message += f", which accepts {accepted}"
            sentences = [f"{message}."]
            if option in self.reasons:
                sentences.append(self.reasons[option])
            if others := [each.title for each in alternatives if each.accepts(option, value)]:
                sentences.append(f"It is supported by {listed(others, 'and')}.")
            raise ZooError(" ".join(sentences))


def listed(words: Iterable[str], conjunction: str = "or") -> str:
    """Join words as in "a, b or c"."""
    *others, last = words
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def _described(values: Collection[Any]) -> str:
    if isinstance(values, range):
        return f"{values[0]} to {values[-1]}"
    words = ["the default" if value is None else str(value) for value in values]
    return f"only {listed(words)}" if words else ""
