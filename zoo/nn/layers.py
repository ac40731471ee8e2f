"""Building blocks that several parts share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torchvision.ops import FrozenBatchNorm2d


class FrozenNorm(FrozenBatchNorm2d):
    """Frozen batch norm, folded to one scale and one shift. In place, it costs little beside its convolution."""

    def __init__(self, norm: nn.BatchNorm2d, inplace: bool) -> None:
        super().__init__(norm.num_features, norm.eps)
        self.load_state_dict(norm.state_dict())
        self.inplace = inplace

    def forward(self, x: Tensor) -> Tensor:
        scale = self.weight * (self.running_var + self.eps).rsqrt()
        shift = self.bias - self.running_mean * scale
        scale = scale.to(x.dtype)[:, None, None]
        shift = shift.to(x.dtype)[:, None, None]
        return x.mul_(scale).add_(shift) if self.inplace else torch.addcmul(shift, x, scale)


def conv_block(inputs: int, outputs: int, kernel: int = 3, norm: bool = False, relu: bool = True) -> nn.Sequential:
    layers: list[nn.Module] = [nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=not norm)]
    if norm:
        layers.append(nn.BatchNorm2d(outputs))
    if relu:
        layers.append(nn.ReLU(inplace=True))
    return nn.Sequential(*layers)


def conv_stack(inputs: int, widths: Sequence[int], norm: bool = False) -> list[nn.Sequential]:
    """3×3 convolutions with ReLU, with He's initial weights."""
    blocks = [conv_block(a, b, norm=norm) for a, b in zip([inputs, *widths], widths, strict=False)]
    for block in blocks:
        initialise(block)
    return blocks


def initialise(module: nn.Module, std: float | None = None) -> None:
    """Zero biases, and normal weights: of the given spread, or else He's."""
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            if std is None:
                nn.init.kaiming_normal_(layer.weight, mode="fan_out")
            else:
                nn.init.normal_(layer.weight, std=std)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
