"""Reading a configuration so that no setting can be overlooked, and every obstacle is named."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...errors import ZooError, first_line
from .trees import Unknown

REQUIRED: Any = object()
MAX_LAYERS = 32  # in one head


class MissingSetting(ZooError):
    """The configuration lacks a key, as opposed to asking for what we cannot do."""


class Obstacle(NamedTuple):
    error: ZooError
    is_in_backbone: bool = False  # or in the neck, so that a module of the user's would get round it


@dataclass
class Reading:
    """What the sections of one configuration share."""

    obstacles: list[Obstacle] = field(default_factory=list)
    unchecked: list["Section"] = field(default_factory=list)
    last_key: str = ""


class Section:
    """A dict that notes which keys were read. The others are refused, once the part that holds them has been read."""

    def __init__(self, values: Any, name: str, reading: Reading) -> None:
        if not isinstance(values, dict):
            raise ZooError(f"{name} is {_shown(values)}, where a group of settings is needed.")
        self.values = values
        self.name = name
        self.reading = reading
        self.read: set[str] = set()

    def attempt(self, read: Callable[..., Any], *arguments: Any, is_backbone: bool = False) -> Any:
        """Reads one part of the model. If that fails, it notes why and gives no settings, and the others go on."""
        obstacles, unchecked = self.reading.obstacles, self.reading.unchecked
        known, first = len(obstacles), len(unchecked)
        settings = {}
        try:
            settings = read(*arguments)
            for section in unchecked[first:]:
                section.check_all_read()
        except ZooError as error:
            obstacles.append(Obstacle(error))
        except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError) as error:
            text = f"a setting has a value of the wrong kind, at or before {self.reading.last_key}"
            obstacles.append(Obstacle(ZooError(f"{text} ({first_line(error)}).")))
        del unchecked[first:]
        if is_backbone:
            obstacles[known:] = [Obstacle(each.error, True) for each in obstacles[known:]]
        return settings

    def get(self, key: str, default: Any = REQUIRED) -> Any:
        self.read.add(key)
        self.reading.last_key = self.path(key)
        value = self.values.get(key, default)
        if value is REQUIRED:
            raise MissingSetting(f"{self.path(key)} is missing.")
        if isinstance(value, Unknown):
            raise ZooError(f"{self.path(key)} is {value}, which only running code would give. Write out its value.")
        return value

    def get_either(self, keys: tuple[str, ...], default: Any = REQUIRED) -> Any:
        """Gives a setting that has been renamed, under any of its keys. The newest comes first."""
        self.ignore(*keys)
        return self.get(next((key for key in keys if key in self.values), keys[0]), default)

    def find(self, *keys: str) -> Any:
        """Gives what lies at the end of these keys, or None. It is for facts that are good to have."""
        value: Any = self.values
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def repeated(self, width: Any, key: str, default: Any = REQUIRED) -> list[Any]:
        """Gives `width` once for each of the layers that `key` counts."""
        count = self.get(key, default)
        if count not in range(MAX_LAYERS):
            raise self.refusal(key, f"it must be a whole number below {MAX_LAYERS}")
        return [width for _ in range(int(count))]

    def side(self, key: str) -> Any:
        """Gives the side of a square, which may be written once or as a height and a width."""
        value = self.get(key)
        sides = value if isinstance(value, list) else [value]
        if len(set(sides)) != 1:
            self.refuse(key, "only a square is")
        return sides[0]

    def section(self, key: str, default: Any = REQUIRED) -> "Section":
        return self._child(self.get(key, default), self.path(key))

    def sections(self, key: str) -> list["Section"]:
        """Gives the sections under a key, which holds a list of them or one alone."""
        values = self.get(key)
        if not isinstance(values, list):
            return [self.section(key)]
        if not values:
            raise self.refusal(key, "it is empty")
        return [self._child(each, f"{self.path(key)}[{index}]") for index, each in enumerate(values)]

    def one_of(self, key: str, supported: tuple | list, default: Any = REQUIRED) -> Any:
        """Gives a setting's value. For one that is refused it gives the first supported one, to read on with."""
        value = self.get(key, default)
        if value not in supported:
            self.refuse(key, f"only {' or '.join(map(_shown, supported))} is", value)
            return supported[0]
        return value

    def require(self, **values: Any) -> None:
        """Refuses any of these keys that has another value than this, which is also its default."""
        for key, value in values.items():
            self.one_of(key, [value], value)

    def ignore(self, *keys: str) -> None:
        """Passes over settings that do not change what a trained model finds."""
        self.read.update(keys)

    def ignore_the_rest(self) -> None:
        self.read.update(self.values)

    def check_all_read(self) -> None:
        for key in self.values:
            if key not in self.read:
                self.refuse(key, "it may change the results. If it does not, delete it from a copy of the file")

    def refuse(self, key: str, reason: str, value: Any = None) -> None:
        """Notes an obstacle after which the rest of the part can still be read."""
        self.reading.obstacles.append(Obstacle(self.refusal(key, reason, value)))

    def refusal(self, key: str, reason: str, value: Any = None) -> ZooError:
        return ZooError(f"{self.path(key)} = {_shown(self.values.get(key, value))} is not supported: {reason}.")

    def loose(self, values: Any, name: str) -> "Section":
        """Gives a section whose unread keys do no harm."""
        return Section(values, name, self.reading)

    def path(self, key: str) -> str:
        return f"{self.name}.{key}" if self.name else key

    def _child(self, values: Any, name: str) -> "Section":
        self.reading.unchecked.append(self.loose(values, name))
        return self.reading.unchecked[-1]


def common(settings: list[dict[str, Any]], owners: str) -> dict[str, Any]:
    """Joins the settings of several parts, and refuses a key on which two of them differ."""
    joined: dict[str, Any] = {}
    for key, value in (item for each in settings for item in each.items()):
        if joined.setdefault(key, value) != value:
            raise ZooError(f"{owners} differ in their {key}, {joined[key]} and {value}, which is not supported.")
    return joined


def _shown(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."
