"""What the code is being turned into, and the small steps that depend on it.

TorchScript skips only what stands under `if not torch.jit.is_scripting()` or in a function marked unused, so code
that it cannot compile goes there.
"""

import torch
from torch import Tensor


def to_onnx() -> bool:
    return torch.onnx.is_in_onnx_export()


def to_program() -> bool:
    """Tells whether this runs under torch.export, which the ONNX exporter also uses."""
    if not torch.jit.is_scripting():
        return torch.compiler.is_exporting()
    return False


def has_native_kernels(values: Tensor) -> bool:
    """Tells whether torchvision's kernels may run, which is eagerly on a GPU. Saved programs do without them.

    On MPS they also stand in for `embedding_bag`, which torch has there only from 2.10 on.
    """
    return (values.is_cuda or values.is_mps) and not to_program()


def plain_size(size: int) -> int:
    """Gives a positive size unchanged. The exporter forgets its formula, which it would drag through later shapes."""
    if not torch.jit.is_scripting():
        if isinstance(size, torch.SymInt):
            size = torch.full([], size, dtype=torch.int64).item()
            torch._check(size >= 1)
    return size


def exact_product(first: Tensor, second: Tensor) -> Tensor:
    """Multiplies matrices outside autocast, since they hold positions, which half precision would move."""
    if not torch.jit.is_scripting():
        if torch.is_autocast_enabled(first.device.type):
            with torch.autocast(first.device.type, enabled=False):
                return first @ second
    return first @ second


def forget_freed_builtins(model: torch.nn.Module) -> None:
    """Prepares a model for TorchScript, which knows even freed builtins by their `id`. An attribute may have one."""
    builtins = torch.jit._builtins._get_builtin_table()
    for module in model.modules():
        for value in vars(module).values():
            if not callable(value):
                builtins.pop(id(value), None)
