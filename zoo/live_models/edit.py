"""An edit: something in a user's model that its settings and tensors do not describe."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

from ..registry.own_modules import PLACES


class Change(Enum):
    """The kinds of edit. Each value is the template of that kind's message."""

    OVERRIDDEN_METHOD = "{module} has its own {name}"
    ADDED_LAYER = "{module} is an added {found}"
    LAYER_TYPE = "{module} is a {found}, not a {expected}"
    ATTRIBUTE = "{module} has {name} {found}, not {expected}"
    TENSOR = "{found}"
    OUTPUT = "{module} computes a different output from the standard module in its place"
    RESULT = "{module}, or the model's own forward, returns different {name} from the standard one"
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
        """The keyword of the part that holds the edit, if that part may be a custom module."""
        paths = PLACES | {"backbone": "backbone"}  # with its neck
        for name, path in paths.items():
            if f"{self.key}.".startswith(f"{path}."):
                return name
        return None

    def __str__(self) -> str:
        whole_model = "the model's own forward" if self.change is Change.OUTPUT else "the model"
        return self.change.value.format(module=self.key or whole_model, **vars(self))
