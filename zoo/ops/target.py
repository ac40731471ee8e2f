"""Checks for which exporter is running, and the small steps that depend on it.

TorchScript skips only what stands under `if not torch.jit.is_scripting()` or in a function marked unused, so code
that it cannot compile goes there.
"""

from typing import Any

import torch
from torch import Tensor


def in_onnx_export() -> bool:
    return torch.onnx.is_in_onnx_export()


def in_torch_export() -> bool:
    """Return whether this runs under `torch.export`, which the ONNX exporter also uses."""
    if not torch.jit.is_scripting():
        return torch.compiler.is_exporting()
    return False


def has_native_kernels(values: Tensor) -> bool:
    """Return whether to call whole kernels, which is on a GPU, where the time goes by the number of calls.

    `torch.export` files do without them, and TorchScript files without torchvision's. On MPS they also stand in for
    `embedding_bag`, which torch has there only from 2.10 on.
    """
    return (values.is_cuda or values.is_mps) and not in_torch_export()


def opaque_size(size: int) -> int:
    """Return a positive size unchanged, but as a fresh symbol during an export.

    The exporter would otherwise carry the size's formula through all later shapes.
    """
    if not torch.jit.is_scripting():
        if isinstance(size, torch.SymInt):
            size = torch.full([], size, dtype=torch.int64).item()
            torch._check(size >= 1)
    return size


def as_size(count: Tensor) -> int:
    """Return an int64 scalar of 1 or more as a size."""
    if not torch.jit.is_scripting():
        if in_torch_export():  # torch.export cannot call int() on a data-dependent value
            size: Any = count.item()
            torch._check(size >= 1)
            return size
    return int(count)


def matmul_without_autocast(first: Tensor, second: Tensor) -> Tensor:
    """Multiply matrices with autocast off, since they hold positions, which half precision would move."""
    if not torch.jit.is_scripting():
        if torch.is_autocast_enabled(first.device.type):
            with torch.autocast(first.device.type, enabled=False):
                return first @ second
    return first @ second


def forget_freed_builtins(model: torch.nn.Module) -> None:
    """Remove stale entries from TorchScript's table of builtins before a model is compiled.

    The table knows builtins by `id`, even freed ones, and an attribute of the model may have been given such an `id`.
    """
    builtins = torch.jit._builtins._get_builtin_table()
    for module in model.modules():
        for value in vars(module).values():
            if not callable(value):
                builtins.pop(id(value), None)
