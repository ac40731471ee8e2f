"""Building blocks that several parts share."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.models.convnext import LayerNorm2d
from torchvision.ops import FrozenBatchNorm2d

from ..errors import ZooError
from ..ops.deformable import deformed_patches
from ..ops.target import has_native_kernels
from .part import Part

NORM_GROUPS = 32
LAYER_NORM_EPS = 1e-6


class Stages(nn.ModuleDict, Part):
    """A sequence of layers that returns the outputs of those named in `taps`."""

    def __init__(self, layers: Mapping[str, nn.Module], taps: Sequence[str]) -> None:
        super().__init__(layers)
        self.taps = list(taps)

    def forward(self, x: Tensor) -> list[Tensor]:
        maps: list[Tensor] = []
        for name, layer in self.items():
            x = layer(x)
            if name in self.taps:
                maps.append(x)
        return maps


class FrozenNorm(FrozenBatchNorm2d):
    """Frozen batch norm, folded to one scale and one shift. In place, it costs little beside its convolution."""

    def __init__(self, norm: nn.BatchNorm2d, inplace: bool) -> None:
        super().__init__(norm.num_features, norm.eps)
        self.load_state_dict(norm.state_dict())
        self.inplace = inplace

    def forward(self, x: Tensor) -> Tensor:
        if has_native_kernels(x) and not x.requires_grad:  # its gradient would keep x in memory
            mean, variance = self.running_mean, self.running_var
            return torch.native_batch_norm(x, self.weight, self.bias, mean, variance, False, 0.0, self.eps)[0]
        scale = self.weight * (self.running_var + self.eps).rsqrt()
        shift = self.bias - self.running_mean * scale
        if x.dtype == torch.float16:  # fp16 cannot hold the scale of a tiny variance
            return torch.addcmul(shift[:, None, None], x, scale[:, None, None]).to(x.dtype)
        scale = scale.to(x.dtype)[:, None, None]
        shift = shift.to(x.dtype)[:, None, None]
        return x.mul_(scale).add_(shift) if self.inplace else torch.addcmul(shift, x, scale)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        # `half()` leaves the statistics in float32. Trained variances go down to 1e-16, and fp16 only to 6e-8.

        def unless_to_fp16(values: Tensor) -> Tensor:
            converted = fn(values)
            return values.to(converted.device) if converted.dtype == torch.float16 else converted

        return super()._apply(unless_to_fp16, recurse)


def check_variances(model: nn.Module) -> None:
    """Raise if a batch norm divides by 0, which loses all detections. Saving in fp16 turns tiny variances into 0."""
    for key, norm in model.named_modules():
        has_no_eps = isinstance(norm, FrozenNorm | nn.BatchNorm2d) and norm.eps == 0
        if has_no_eps and not norm.get_buffer("running_var").all():
            raise ZooError(f"{key} has a variance of 0, so these weights need a bn_eps above 0.")


class GroupNorm(nn.GroupNorm):
    def __init__(self, channels: int) -> None:
        if channels % NORM_GROUPS:
            raise ZooError(f"Group norm needs a multiple of {NORM_GROUPS} channels, not {channels}.")
        super().__init__(NORM_GROUPS, channels)

    def forward(self, x: Tensor) -> Tensor:
        # With channels last, torch's CPU kernel finds the variance less exactly: scores were off by 3e-4.
        return F.group_norm(x.contiguous(), self.num_groups, self.weight, self.bias, self.eps)


class DeformConv2d(nn.Conv2d):
    """A deformable replacement for a 3×3 convolution. Its offsets start at 0."""

    def __init__(self, conv: nn.Conv2d, offset_groups: int, is_modulated: bool) -> None:
        if conv.in_channels % offset_groups:
            raise ZooError(f"deformable_groups must divide a layer's {conv.in_channels} channels.")
        # The stride of 3 steps from one of `deformed_patches` to the next.
        super().__init__(conv.in_channels, conv.out_channels, 3, stride=3, groups=conv.groups, bias=False)
        self.weight = conv.weight
        self.step, self.reach = conv.stride[0], conv.dilation[0]  # the stride and dilation of the sampling
        self.offset_channels = 18 * offset_groups  # a y and an x for each of the nine samples
        self.is_modulated = is_modulated
        modulation_channels = 9 * offset_groups if is_modulated else 0
        channels = self.offset_channels + modulation_channels
        self.conv_offset = nn.Conv2d(conv.in_channels, channels, 3, self.step, padding=self.reach, dilation=self.reach)
        initialise(self.conv_offset, std=0.0)
        self.conv_offset.requires_grad_(conv.weight.requires_grad)

    def forward(self, x: Tensor) -> Tensor:
        predicted = self.conv_offset(x)
        modulation = predicted[:, self.offset_channels :].sigmoid() if self.is_modulated else None
        offsets = predicted[:, : self.offset_channels]
        patches = deformed_patches(x, offsets, modulation, self.step, self.reach)
        return F.conv2d(patches, self.weight, self.bias, 3, 0, 1, self.groups)


def norm_layers(kind: str, channels: int) -> list[nn.Module]:
    """Return a list with the norm layer of this kind for feature maps, or an empty list for "none"."""
    if kind == "layer":
        return [LayerNorm2d(channels, LAYER_NORM_EPS)]
    if kind == "batch":
        return [nn.BatchNorm2d(channels)]
    if kind == "none":
        return []
    return [GroupNorm(channels)]


def conv_block(
    in_channels: int, out_channels: int, kernel: int = 3, norm: str = "none", relu: bool = True, stride: int = 1
) -> nn.Sequential:
    conv = nn.Conv2d(in_channels, out_channels, kernel, stride, padding=kernel // 2, bias=norm == "none")
    layers: list[nn.Module] = [conv, *norm_layers(norm, out_channels)]
    if relu:
        layers.append(nn.ReLU(inplace=True))
    return nn.Sequential(*layers)


def conv_stack(in_channels: int, widths: Sequence[int], norm: str = "none") -> list[nn.Sequential]:
    """Build a 3×3 convolution with ReLU for each width, with Kaiming initialisation."""
    channel_pairs = pairwise([in_channels, *widths])
    blocks = [conv_block(block_in, block_out, norm=norm) for block_in, block_out in channel_pairs]
    for block in blocks:
        initialise(block)
    return blocks


def initialise(module: nn.Module, std: float | None = None) -> None:
    """Zero the biases, and draw normal weights with the given `std`, or else by Kaiming initialisation."""
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            if std is None:
                nn.init.kaiming_normal_(layer.weight, mode="fan_out")
            else:
                nn.init.normal_(layer.weight, std=std)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
