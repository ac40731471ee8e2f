"""What the code is being turned into, and the small steps that depend on it.

TorchScript skips only what stands under `if not torch.jit.is_scripting()` or in a function marked unused, so code
that it cannot compile goes there.
"""

import torch
from torch import Tensor


def to_onnx() -> bool:
    return torch.onnx.is_in_onnx_export()


def to_program() -> bool:
    """True under torch.export, which the ONNX exporter also uses."""
    if not torch.jit.is_scripting():
        return torch.compiler.is_exporting()
    return False


def has_native_kernels(values: Tensor) -> bool:
    """Eagerly on a GPU, one kernel of torchvision's replaces many small ones. Saved programs must do without them."""
    return values.is_cuda and not to_program()


def plain_size(size: int) -> int:
    """A positive size, unchanged. The exporter forgets its formula, which it would drag through every later shape."""
    if not torch.jit.is_scripting():
        if isinstance(size, torch.SymInt):
            size = torch.full([], size, dtype=torch.int64).item()
            torch._check(size >= 1)
    return size


def exact_product(first: Tensor, second: Tensor) -> Tensor:
    """A matrix product that autocast leaves alone: these hold positions, which half precision would move."""
    if not torch.jit.is_scripting():
        if torch.is_autocast_enabled(first.device.type):
            with torch.autocast(first.device.type, enabled=False):
                return first @ second
    return first @ second
