"""An edit: something in a user's model that its settings and tensors do not describe."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

from ..registry.own_modules import PLACES


class Change(Enum):
    """The kinds of edit. Each value is the wording in which that kind is shown."""

    OWN_METHOD = "{module} has its own {name}"
    ADDED_LAYER = "{module} is an added {found}"
    LAYER_TYPE = "{module} is a {found}, not a {expected}"
    ATTRIBUTE = "{module} has {name} {found}, not {expected}"
    TENSOR = "{found}"
    OUTPUT = "{module} computes something else than the usual module in its place"
    RESULT = "{module}, or the model's own forward, gives other {name} than the usual one"
    FAILURE = "it fails on an image, with {name}: {found}"


@dataclass(frozen=True)
class Edit:
    """A difference between a user's model and its rebuilt copy. `str` words it for messages and reports."""

    change: Change
    key: str = ""  # of the module or tensor, and empty for the whole model
    name: str = ""  # of the method, attribute, result or exception
    found: Any = None  # in the user's model
    expected: Any = None  # in the rebuilt copy

    @property
    def part(self) -> str | None:
        """The keyword of the part that holds the edit, if that part may be a module of the user's own."""
        places = PLACES | {"backbone": "backbone"}  # with its neck
        return next((name for name, place in places.items() if f"{self.key}.".startswith(f"{place}.")), None)

    def __str__(self) -> str:
        whole_model = "the model's own forward" if self.change is Change.OUTPUT else "the model"
        return self.change.value.format(module=self.key or whole_model, **vars(self))
