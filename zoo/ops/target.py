"""What the code is being turned into.

TorchScript skips only what stands under `if not torch.jit.is_scripting()` or in a function marked unused, so code
that it cannot compile goes there.
"""

import torch


def to_onnx() -> bool:
    return torch.onnx.is_in_onnx_export()


def to_program() -> bool:
    """True under torch.export, which the ONNX exporter also uses."""
    if not torch.jit.is_scripting():
        return torch.compiler.is_exporting()
    return False
