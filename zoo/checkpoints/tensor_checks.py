"""Checking that a checkpoint's tensors are those that a model needs."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..errors import ZooError
from ..registry.settings import HEADS
from .layouts import heads_of, likely_model
from .state_dicts import STEP_COUNTER, State

Shapes = Mapping[str, Sequence[int]]

FAULTS_SHOWN = 3


class Mismatch(NamedTuple):
    """A tensor whose shape is not the one that a model needs. The shape is None on the side that lacks the tensor."""

    key: str
    given: list[int] | None
    needed: list[int] | None

    def __str__(self) -> str:
        if self.given is None:
            return f"{self.key} is missing"
        if self.needed is None:
            return f"{self.key} is unexpected"
        return f"{self.key} is {self.given}, not {self.needed}"


def shapes_of(state: State) -> Shapes:
    return {key: values.shape for key, values in state.items()}


def check_fit(needed: Shapes, given: State, source: object, hint: str | None = None) -> None:
    """Refuses tensors that are not those needed. The default hint names the catalogue's models that they fit."""
    faults = mismatches(needed, shapes_of(without_spare_heads(given, heads_of(dict(needed)))))
    if faults:
        shown = "; ".join(map(str, faults[:FAULTS_SHOWN]))
        if len(faults) > FAULTS_SHOWN:
            shown += f"; and {len(faults) - FAULTS_SHOWN} more"
        raise ZooError(f"{source} does not fit this model: {shown}. {hint or likely_model(given)}")
    for key in needed:
        if (
            key in given
            and all(needed[key])
            and not (math.isfinite(given[key].min()) and math.isfinite(given[key].max()))
        ):
            raise ZooError(f"{source}: {key} holds NaN or infinity. The training that made it diverged.")


def mismatches(own: Shapes, given: Shapes) -> list[Mismatch]:
    """List what keeps the `given` tensors from standing in for a model's `own`."""
    needed = [key for key in own if not key.endswith(STEP_COUNTER)]
    faults = [Mismatch(key, None, list(own[key])) for key in needed if key not in given]
    for key in needed:
        if key in given and list(given[key]) != list(own[key]):
            faults.append(Mismatch(key, list(given[key]), list(own[key])))
    unexpected = [key for key in given if key not in own and not key.endswith(STEP_COUNTER)]
    return faults + [Mismatch(key, list(given[key]), None) for key in unexpected]


def without_spare_heads(state: State, wanted: tuple[str, ...]) -> State:
    """Drops the tensors of unwanted heads from a file that has several, which so serves each of their models."""
    if len(heads_of(state)) < 2:
        return state
    return without_heads(state, set(HEADS) - set(wanted))


def without_heads(state: State, heads: Iterable[str]) -> State:
    """Return the tensors that belong to none of these heads."""
    prefixes = tuple(f"roi_heads.{head}_" for head in heads)
    return {key: value for key, value in state.items() if not key.startswith(prefixes)}
