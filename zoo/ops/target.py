"""What the code is being turned into. Operations ask only under `if not torch.jit.is_scripting()`."""

import torch


def to_onnx() -> bool:
    return torch.onnx.is_in_onnx_export()


def to_program() -> bool:
    """True under torch.export, which the ONNX exporter also uses."""
    return torch.compiler.is_exporting()
