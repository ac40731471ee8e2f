"""Running a model's code with its booleans and integers held as float32.

Small runtimes lack most operators on bool and int64, and their fast kernels accept only floats. So true is 1, false is
0, and an index becomes an integer only as it enters a gather. float32 holds integers exactly up to 2**24.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

LOWEST = -1e9  # stands for -inf, whose product with 0 would be NaN


class AsFloats(TorchFunctionMode):
    """A context in which each torch function in `FLOAT_FORMS` is replaced by its float version."""

    is_paused = False

    def pause(self, is_paused: bool) -> None:
        self.is_paused = is_paused

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if self.is_paused:
            return func(*args, **kwargs or {})
        args = tuple(LOWEST if isinstance(arg, float) and arg == float("-inf") else arg for arg in args)
        name = getattr(func, "__name__", "").strip("_")  # so that `__gt__` and `gt` share an entry
        float_form = FLOAT_FORMS.get(name, func)
        return float_form(*args, **kwargs or {})


def _greater(first: Any, second: Any) -> Tensor:
    """Return 1 where `first > second`, and 0 elsewhere."""
    return (first - second).clamp(0.0, 1.0).ceil()


def _where(condition: Tensor, if_true: Any, if_false: Any) -> Tensor:
    chosen = condition * if_true
    if isinstance(if_false, float) and if_false == 0:
        return chosen
    return chosen + (1 - condition) * if_false


def _arange(*bounds: int, **_: Any) -> Tensor:
    """Return the range as a constant. Core ML's converter would make integers of a range that it computes."""
    return torch.from_numpy(np.arange(*bounds, dtype=np.float32))


def _truncated(values: Tensor) -> Tensor:
    return values.clamp(min=0.0).floor() + values.clamp(max=0.0).ceil()


def _argmax(values: Tensor, dim: int, keepdim: bool = False) -> Tensor:
    """Return the index of the first of equal maxima, as torch does."""
    size = values.size(dim)
    reverse_index = _arange(size, 0, -1).reshape([size] + [1] * (values.dim() - 1 - dim))
    is_best = 1 - _greater(values.amax(dim, keepdim=True), values)
    return size - (is_best * reverse_index).amax(dim, keepdim)


def _max(values: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    return values.amax(dim, keepdim), _argmax(values, dim, keepdim)


def _topk(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    best, index = torch.topk(values, k)
    return best, index.float()


def _int_index(index: Tensor) -> Tensor:
    return index.int() if index.is_floating_point() else index


def _getitem(values: Tensor, key: Any) -> Tensor:
    """Return `values[key]`, where a tensor `key` holds row indices, which may be floats."""
    if not isinstance(key, Tensor):
        return values[key]
    # As an embedding, it becomes one plain lookup in every converter.
    index = _int_index(key.flatten())
    table = values if values.dim() == 2 else values.reshape(values.size(0), -1)
    return F.embedding(index, table).reshape(key.shape + values.shape[1:])


def _index_select(values: Tensor, dim: int, index: Tensor) -> Tensor:
    return values.index_select(dim, _int_index(index)) if dim else _getitem(values, index)


FLOAT_FORMS: dict[str, Callable[..., Any]] = {
    "gt": _greater,
    "lt": lambda first, second: _greater(second, first),
    "ge": lambda first, second: 1 - _greater(second, first),
    "le": lambda first, second: 1 - _greater(first, second),
    "eq": lambda first, second: 1 - _greater((first - second).abs(), 0.0),
    "and": torch.mul,
    "invert": lambda mask: 1 - mask,
    "where": _where,
    "masked_fill": lambda values, condition, value: _where(condition, value, values),
    "arange": _arange,
    "long": _truncated,
    "floordiv": lambda number, divisor: ((number + 0.5) / divisor).floor(),  # the half outweighs any rounding
    "rdiv": lambda divisor, number: torch.tensor(float(number)) / divisor,  # Core ML's reciprocal adds an epsilon
    "argmax": _argmax,
    "max": _max,
    "topk": _topk,
    "getitem": _getitem,
    "index_select": _index_select,
    # Each call would leave nodes that do nothing, and the converters' time grows faster than their number.
    "float": lambda values: values if values.dtype == torch.float32 else values.float(),
    "detach": lambda values: values,
}
