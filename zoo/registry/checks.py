"""The one validator of what users write: a model's settings, export presets and training recipes.

A dataclass states each rule in its field's type. pydantic would do this too, but torch.hub installs no packages.
"""

import math
from contextlib import suppress
from dataclasses import Field, dataclass, fields
from numbers import Integral, Real
from types import NoneType
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

from ..errors import ZooError, unknown

MAX_COUNT = 100_000  # for any count or size: far above real models, and below what would hang the machine


class Between(NamedTuple):
    """The range of a number, or of the length of a list."""

    lowest: float
    highest: float = MAX_COUNT


Count = Annotated[int, Between(1)]
CountOrZero = Annotated[int, Between(0)]
Positive = Annotated[float, Between(1e-12)]
Share = Annotated[float, Between(0, 1)]


@dataclass(frozen=True)
class Checked:
    """A dataclass whose fields are checked, and converted to their types, when it is made."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = checked(self.keyword_of(field), getattr(self, field.name), field.type)
            object.__setattr__(self, field.name, value)

    @classmethod
    def keyword_of(cls, field: Field) -> str:
        """Return the name by which users address a field."""
        return field.metadata.get("keyword") or field.name


def checked(key: str, value: Any, kind: Any) -> Any:
    """Gives `value` as a `kind`, or raises an error that names `key`. One value stands for a list of one."""
    if NoneType in get_args(kind):
        return None if value is None else checked(key, value, get_args(kind)[0])
    kind, limits = get_args(kind) if get_origin(kind) is Annotated else (kind, Between(1))
    if get_origin(kind) is tuple:
        values = value if isinstance(value, list | tuple | range) else [value]
        if not limits.lowest <= len(values) <= limits.highest:
            wanted = f"{limits.lowest} to {limits.highest}" if limits.lowest < limits.highest else limits.lowest
            raise ZooError(f"{key} must have {wanted} values, not {len(values)}.")
        return tuple(checked(key, each, get_args(kind)[0]) for each in values)
    if get_origin(kind) is Literal:
        if value not in get_args(kind):
            raise unknown(key, value, get_args(kind))
    elif kind in (int, float):
        return _checked_number(key, value, kind, limits)
    elif not isinstance(value, kind):
        raise ZooError(f"{key} must be {'text' if kind is str else 'true or false'}, not {value!r}.")
    return value


def _checked_number(key: str, value: Any, kind: type, limits: Between) -> Any:
    number: Any = math.nan
    if isinstance(value, Real | str) and not isinstance(value, bool):  # YAML reads 1e-5 as text
        with suppress(ValueError):
            number = value if isinstance(value, Integral) else float(value)
    if not limits.lowest <= number <= limits.highest or (kind is int and number % 1):
        wanted = "a whole number" if kind is int else "a number"
        raise ZooError(f"{key} must be {wanted} from {limits.lowest:g} to {limits.highest:g}, not {value!r}.")
    return kind(number)
