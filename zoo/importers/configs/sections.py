"""Read a configuration so that no setting is overlooked, and every problem is reported."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...errors import ZooError, first_line
from .trees import Unknown

REQUIRED: Any = object()
MAX_LAYERS = 32  # in one head


class MissingSetting(ZooError):
    """The configuration lacks a key, as opposed to asking for something unsupported."""


class Problem(NamedTuple):
    error: ZooError
    is_in_backbone: bool = False  # or in the neck, so that a custom backbone would avoid it


@dataclass
class ReadState:
    """The state that the sections of one configuration share."""

    problems: list[Problem] = field(default_factory=list)
    pending: list["Section"] = field(default_factory=list)  # yet to be checked for unread keys
    last_key: str = ""  # for locating a value of the wrong type


class Section:
    """A dict that records which keys were read. Unread keys are reported when the enclosing `attempt` ends."""

    def __init__(self, values: Any, name: str, read_state: ReadState) -> None:
        if not isinstance(values, dict):
            raise ZooError(f"{name} is {_short_repr(values)}, where a group of settings is needed.")
        self.values = values
        self.name = name
        self.read_state = read_state
        self.read_keys: set[str] = set()

    def attempt(self, read: Callable[..., Any], *arguments: Any, is_backbone: bool = False) -> Any:
        """Return `read(*arguments)`, the settings of one part of the model.

        If that raises, record the problem and return no settings, so that the other parts can still be read.
        `is_backbone` marks the part's problems as ones that a custom backbone would avoid.
        """
        problems, pending = self.read_state.problems, self.read_state.pending
        num_problems, num_pending = len(problems), len(pending)
        settings = {}
        try:
            settings = read(*arguments)
            for section in pending[num_pending:]:
                section.check_all_read()
        except ZooError as error:
            problems.append(Problem(error))
        except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError) as error:
            text = f"a setting has a value of the wrong kind, at or before {self.read_state.last_key}"
            problems.append(Problem(ZooError(f"{text} ({first_line(error)}).")))
        del pending[num_pending:]
        if is_backbone:
            errors = [problem.error for problem in problems[num_problems:]]
            problems[num_problems:] = [Problem(cause, is_in_backbone=True) for cause in errors]
        return settings

    def get(self, key: str, default: Any = REQUIRED) -> Any:
        self.read_keys.add(key)
        self.read_state.last_key = self.path(key)
        value = self.values.get(key, default)
        if value is REQUIRED:
            raise MissingSetting(f"{self.path(key)} is missing.")
        if isinstance(value, Unknown):
            raise ZooError(f"{self.path(key)} is {value}, which only running code would give. Write out its value.")
        return value

    def get_either(self, keys: tuple[str, ...], default: Any = REQUIRED) -> Any:
        """Return a setting that was renamed between releases. `keys` lists its names, the newest first."""
        self.ignore(*keys)
        present = [key for key in keys if key in self.values]
        return self.get(present[0] if present else keys[0], default)

    def find(self, *keys: str) -> Any:
        """Return the value at a path of nested keys, or None, without marking anything as read."""
        value: Any = self.values
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def repeated(self, width: Any, key: str, default: Any = REQUIRED) -> list[Any]:
        """Return a list that repeats `width` as many times as the setting `key` says."""
        count = self.get(key, default)
        if count not in range(MAX_LAYERS):
            raise self.unsupported(key, f"it must be a whole number below {MAX_LAYERS}")
        return [width for _ in range(int(count))]

    def side(self, key: str) -> Any:
        """Return the side of a square, which may be written as one number or as a height and a width."""
        value = self.get(key)
        sides = value if isinstance(value, list) else [value]
        if len(set(sides)) != 1:
            self.report_unsupported(key, "only a square is")
        return sides[0]

    def section(self, key: str, default: Any = REQUIRED) -> "Section":
        return self._child(self.get(key, default), self.path(key))

    def sections(self, key: str) -> list["Section"]:
        """Return the sections under a key that holds either a list of them or a single one."""
        values = self.get(key)
        if not isinstance(values, list):
            return [self.section(key)]
        if not values:
            raise self.unsupported(key, "it is empty")
        return [self._child(item, f"{self.path(key)}[{index}]") for index, item in enumerate(values)]

    def one_of(self, key: str, supported: tuple | list, default: Any = REQUIRED) -> Any:
        """Return a setting's value. If it is unsupported, report it and return `supported[0]`, to keep reading."""
        value = self.get(key, default)
        if value not in supported:
            self.report_unsupported(key, f"only {' or '.join(map(_short_repr, supported))} is", value)
            return supported[0]
        return value

    def require(self, **values: Any) -> None:
        """Report each of these keys that is present with another value than the one given."""
        for key, value in values.items():
            self.one_of(key, [value], value)

    def ignore(self, *keys: str) -> None:
        """Mark settings as read that do not change what a trained model detects."""
        self.read_keys.update(keys)

    def ignore_the_rest(self) -> None:
        self.read_keys.update(self.values)

    def check_all_read(self) -> None:
        for key in self.values:
            if key not in self.read_keys:
                self.report_unsupported(
                    key, "it may change the results. If it does not, delete it from a copy of the file"
                )

    def report_unsupported(self, key: str, reason: str, value: Any = None) -> None:
        """Record an unsupported setting, and keep reading."""
        self.read_state.problems.append(Problem(self.unsupported(key, reason, value)))

    def unsupported(self, key: str, reason: str, value: Any = None) -> ZooError:
        """Return the error for an unsupported setting. `value` is shown if the key is absent.

        `reason` follows "KEY = VALUE is not supported:", and so may be as short as "only a square is".
        """
        shown = _short_repr(self.values.get(key, value))
        return ZooError(f"{self.path(key)} = {shown} is not supported: {reason}.")

    def unchecked_section(self, values: Any, name: str) -> "Section":
        """Return a section whose unread keys are not reported."""
        return Section(values, name, self.read_state)

    def path(self, key: str) -> str:
        return f"{self.name}.{key}" if self.name else key

    def _child(self, values: Any, name: str) -> "Section":
        section = Section(values, name, self.read_state)
        self.read_state.pending.append(section)
        return section


def merge_consistent(parts: list[dict[str, Any]], description: str) -> dict[str, Any]:
    """Merge the settings of several parts, and raise if two disagree. `description` names the parts in the error."""
    merged: dict[str, Any] = {}
    for settings in parts:
        for key, value in settings.items():
            first = merged.setdefault(key, value)
            if first != value:
                raise ZooError(f"{description} differ in their {key}, {first} and {value}, which is not supported.")
    return merged


def _short_repr(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."
