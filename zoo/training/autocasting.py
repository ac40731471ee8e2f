"""Mixed precision for a training step."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn


@contextmanager
def autocast(model: nn.Module, device: torch.device, dtype: torch.dtype | None) -> Iterator[None]:
    """Run the block in a 16-bit `dtype`, if there is one. On a CPU, the model's depthwise convolutions stay in fp32.

    In bf16, oneDNN has no fast kernel for most of their gradients, which then take half of a MobileNet's step.
    """
    with torch.autocast(device.type, dtype, enabled=dtype is not None), ExitStack() as hooks:
        if device.type == "cpu" and dtype is not None:
            for layer in filter(_is_depthwise, model.modules()):
                hooks.enter_context(layer.register_forward_pre_hook(_leave_autocast))
                hooks.enter_context(layer.register_forward_hook(_return_to_autocast))
        yield


def _is_depthwise(layer: nn.Module) -> bool:
    return isinstance(layer, nn.Conv2d) and layer.groups == layer.in_channels > 1


def _leave_autocast(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    torch.set_autocast_enabled("cpu", False)
    return inputs[0].float()


def _return_to_autocast(_: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    torch.set_autocast_enabled("cpu", True)
    return output.to(torch.get_autocast_dtype("cpu"))
