"""Fold a batch norm into the convolution before it, for NumPy arrays and torch tensors alike."""

from collections.abc import Mapping
from typing import Any

NORM_TENSORS = ("weight", "bias", "running_mean", "running_var")


def folded(weight: Any, bias: Any, norm: Mapping[str, Any], eps: float) -> tuple[Any, Any]:
    """Return a convolution's weight [O, I, H, W] and bias [O] with the norm folded in. `bias` may be None."""
    factor = norm["weight"] / (norm["running_var"] + eps) ** 0.5
    shift = -norm["running_mean"] if bias is None else bias - norm["running_mean"]
    return weight * factor[:, None, None, None], norm["bias"] + shift * factor
