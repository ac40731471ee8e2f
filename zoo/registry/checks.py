"""Validation of what users write: a model's settings, export presets and training recipes.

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
    """The inclusive range of a number, or of a list's length."""

    lowest: float
    highest: float = MAX_COUNT


Count = Annotated[int, Between(1)]
CountOrZero = Annotated[int, Between(0)]
Positive = Annotated[float, Between(1e-12)]
Share = Annotated[float, Between(0, 1)]


@dataclass(frozen=True)
class Checked:
    """A dataclass whose fields are validated, and converted to their annotated types, on construction."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = checked(self.keyword_of(field), getattr(self, field.name), field.type)
            object.__setattr__(self, field.name, value)

    @classmethod
    def keyword_of(cls, field: Field) -> str:
        """Return the name by which users address a field."""
        return field.metadata.get("keyword") or field.name


def checked(key: str, value: Any, annotation: Any) -> Any:
    """Convert `value` to the annotated type, or raise a `ZooError` that names `key`. A scalar is a list of one."""
    if NoneType in get_args(annotation):
        if value is None:
            return None
        return checked(key, value, get_args(annotation)[0])

    limits = Between(1)
    if get_origin(annotation) is Annotated:
        annotation, limits = get_args(annotation)

    if get_origin(annotation) is tuple:
        return _checked_tuple(key, value, get_args(annotation)[0], limits)
    if annotation in (int, float):
        return _checked_number(key, value, annotation, limits)
    if get_origin(annotation) is Literal:
        if value not in get_args(annotation):
            raise unknown(key, value, get_args(annotation))
    elif not isinstance(value, annotation):
        expected = "text" if annotation is str else "true or false"
        raise ZooError(f"{key} must be {expected}, not {value!r}.")
    return value


def _checked_tuple(key: str, value: Any, item_type: Any, limits: Between) -> tuple:
    items = value if isinstance(value, list | tuple | range) else [value]
    if not limits.lowest <= len(items) <= limits.highest:
        expected = f"{limits.lowest} to {limits.highest}" if limits.lowest < limits.highest else limits.lowest
        raise ZooError(f"{key} must have {expected} values, not {len(items)}.")
    return tuple(checked(key, item, item_type) for item in items)


def _checked_number(key: str, value: Any, number_type: type, limits: Between) -> Any:
    """Convert a number or its text to `number_type`, or raise if it is outside `limits` or must be whole and is not."""
    number: Any = math.nan  # for anything else, which then fails the range check
    if isinstance(value, Real | str) and not isinstance(value, bool):  # YAML reads 1e-5 as text
        with suppress(ValueError):
            number = value if isinstance(value, Integral) else float(value)
    is_in_range = limits.lowest <= number <= limits.highest
    if not is_in_range or (number_type is int and number % 1):
        expected = "a whole number" if number_type is int else "a number"
        raise ZooError(f"{key} must be {expected} from {limits.lowest:g} to {limits.highest:g}, not {value!r}.")
    return number_type(number)
