"""Checking the value of one setting. It is done here, not by pydantic, so that torch.hub needs no further package."""

import math
from numbers import Integral, Real
from typing import Any, Literal, get_args, get_origin

from ..errors import ZooError, unknown

MAX_COUNT = 100_000  # for any count or size: far above real models, and below what would hang the machine
MAY_BE_ZERO = {"trainable_backbone_layers", "bn_eps", "image_mean", "roi_sampling_ratio", "skipped_levels"}
MAY_BE_EMPTY = {"heads", "box_convs", "cascade_iou_thresh", "cascade_reg_weights", "anchor_strides", "extra_outputs"}


def checked_value(key: str, value: Any, kind: Any) -> Any:
    """`value` as a `kind`. One value stands for a list of one."""
    if get_origin(kind) is tuple:
        values = value if isinstance(value, list | tuple | range) else [value]
        if not values and key not in MAY_BE_EMPTY:
            raise ZooError(f"{key} must not be empty.")
        return tuple(checked_value(key, each, get_args(kind)[0]) for each in values)
    if get_origin(kind) is Literal:
        if value not in get_args(kind):
            raise unknown(key, value, get_args(kind))
        return value
    if kind in (str, bool):
        if not isinstance(value, kind):
            wanted = "text" if kind is str else "true or false"
            raise ZooError(f"{key} must be {wanted}, not {value!r}.")
        return value
    return _checked_number(key, value, kind)


def _checked_number(key: str, value: Any, kind: type) -> Any:
    number = value
    if isinstance(value, str):  # YAML reads 1e-5 as text
        try:
            number = float(value)
        except ValueError:
            number = None
    if isinstance(number, bool) or not isinstance(number, Real) or not math.isfinite(number):
        raise ZooError(f"{key} must be a number, not {value!r}.")
    if kind is int and not isinstance(number, Integral) and number % 1:
        raise ZooError(f"{key} must be a whole number, not {value!r}.")

    is_share = key.endswith(("_thresh", "_fraction"))
    highest = 1 if is_share or key in ("image_mean", "image_std") else MAX_COUNT
    if is_share or key in MAY_BE_ZERO:
        if not 0 <= float(number) <= highest:
            raise ZooError(f"{key} must be from 0 to {highest}, not {value!r}.")
    elif not 0 < float(number) <= highest:
        raise ZooError(f"{key} must be above 0, and up to {highest}, not {value!r}.")
    return kind(number)
