"""Check that a checkpoint's tensors are those that a model needs."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..errors import ZooError
from ..registry.settings import HEADS
from .layouts import infer_heads, suggest_model
from .state_dicts import NUM_BATCHES_TRACKED, State

Shapes = Mapping[str, Sequence[int]]

MISMATCHES_SHOWN = 3


class Mismatch(NamedTuple):
    """A tensor whose shape is not the one that a model needs. The shape is None on the side that lacks the tensor."""

    key: str
    actual: list[int] | None
    expected: list[int] | None

    def __str__(self) -> str:
        if self.actual is None:
            return f"{self.key} is missing"
        if self.expected is None:
            return f"{self.key} is unexpected"
        return f"{self.key} is {self.actual}, not {self.expected}"


def shapes_of(state: State) -> Shapes:
    return {key: values.shape for key, values in state.items()}


def check_fit(expected: Shapes, state: State, source: object, hint: str | None = None) -> None:
    """Raise unless `state` has the expected keys and shapes, and only finite values.

    `hint` ends the message. By default it names the catalogue's models that the tensors do fit.
    """
    used = without_spare_heads(state, infer_heads(dict(expected)))
    if errors := mismatches(expected, shapes_of(used)):
        summary = "; ".join(map(str, errors[:MISMATCHES_SHOWN]))
        if len(errors) > MISMATCHES_SHOWN:
            summary += f"; and {len(errors) - MISMATCHES_SHOWN} more"
        raise ZooError(f"{source} does not fit this model: {summary}. {hint or suggest_model(state)}")
    for key, shape in expected.items():
        if key not in state or 0 in shape:
            continue
        values = state[key]
        if not (math.isfinite(values.min()) and math.isfinite(values.max())):
            raise ZooError(f"{source}: {key} holds NaN or infinity. The training that made it diverged.")


def mismatches(expected: Shapes, actual: Shapes) -> list[Mismatch]:
    """List the tensors that are missing, then those of the wrong shape, then the unexpected ones."""
    missing, wrong_shape, unexpected = [], [], []
    for key, shape in expected.items():
        if key.endswith(NUM_BATCHES_TRACKED):
            continue
        if key not in actual:
            missing.append(Mismatch(key, None, list(shape)))
        elif list(actual[key]) != list(shape):
            wrong_shape.append(Mismatch(key, list(actual[key]), list(shape)))
    for key, shape in actual.items():
        if key not in expected and not key.endswith(NUM_BATCHES_TRACKED):
            unexpected.append(Mismatch(key, list(shape), None))
    return missing + wrong_shape + unexpected


def without_spare_heads(state: State, wanted: tuple[str, ...]) -> State:
    """Drop the unwanted heads from a state dict that has several, so that one file serves several models."""
    if len(infer_heads(state)) < 2:
        return state
    return without_heads(state, set(HEADS) - set(wanted))


def without_heads(state: State, heads: Iterable[str]) -> State:
    """Return the tensors that belong to none of these heads."""
    prefixes = tuple(f"roi_heads.{head}_" for head in heads)
    return {key: value for key, value in state.items() if not key.startswith(prefixes)}
