"""MobileNetV4-Conv-S (Qin et al., 2024), without the wide last convolution that only its classifier needs."""

from typing import NamedTuple

from torch import Tensor, nn

from ...registry.backbone_names import MOBILENET_V4
from ...registry.settings import BackboneSettings
from ..layers import Stages
from ..part import Part
from . import check_no_download


class BlockShape(NamedTuple):
    """An inverted bottleneck. A kernel of 0 leaves out that depthwise convolution."""

    first_kernel: int
    middle_kernel: int
    expansion: int


STEM_CHANNELS = 32
PLAIN_STAGES = ((32, 32), (96, 64))  # the channels after the 3×3 and after the 1×1 convolution
BOTTLENECK_STAGES = {  # by their output channels
    96: (BlockShape(5, 5, 3), *[BlockShape(0, 3, 2)] * 4, BlockShape(3, 0, 4)),
    128: (
        BlockShape(3, 3, 6),
        BlockShape(5, 5, 4),
        BlockShape(0, 5, 4),
        BlockShape(0, 5, 3),
        *[BlockShape(0, 3, 4)] * 2,
    ),
}


class InvertedBottleneck(Part):
    """The paper's universal block, with optional depthwise convolutions before and after its expansion."""

    def __init__(self, in_channels: int, out_channels: int, stride: int, shape: BlockShape, eps: float) -> None:
        super().__init__()
        hidden = in_channels * shape.expansion
        layers = []
        if shape.first_kernel:
            layers.append(_conv(in_channels, in_channels, shape.first_kernel, eps, groups=in_channels, relu=False))
        layers.append(_conv(in_channels, hidden, 1, eps))
        if shape.middle_kernel:
            layers.append(_conv(hidden, hidden, shape.middle_kernel, eps, stride, groups=hidden))
        layers.append(_conv(hidden, out_channels, 1, eps, relu=False))
        self.block = nn.Sequential(*layers)
        self.has_shortcut = stride == 1

    def forward(self, x: Tensor) -> Tensor:
        output = self.block(x)
        return output + x if self.has_shortcut else output


def names() -> list[str]:
    return [MOBILENET_V4]


def build(settings: BackboneSettings, pretrained: bool) -> nn.Module | None:
    """Build the network, whose four feature maps have the strides 4 to 32. Return None for any other name."""
    if settings.name != MOBILENET_V4:
        return None
    check_no_download(settings.name, pretrained)
    eps = settings.bn_eps
    stem = _conv(3, STEM_CHANNELS, 3, eps, stride=2)
    channels = STEM_CHANNELS
    stages = []
    for hidden, width in PLAIN_STAGES:
        stages.append(nn.Sequential(_conv(channels, hidden, 3, eps, stride=2), _conv(hidden, width, 1, eps)))
        channels = width
    for width, (first_shape, *other_shapes) in BOTTLENECK_STAGES.items():
        first = InvertedBottleneck(channels, width, 2, first_shape, eps)
        others = [InvertedBottleneck(width, width, 1, shape, eps) for shape in other_shapes]
        stages.append(nn.Sequential(first, *others))
        channels = width

    parts = [stem, *stages]
    for part in parts[: max(0, len(parts) - settings.trainable_layers)]:
        part.requires_grad_(False)
    named_stages = {f"stage{number}": stage for number, stage in enumerate(stages, 1)}
    return Stages({"stem": stem, **named_stages}, list(named_stages))


def _conv(
    in_channels: int, out_channels: int, kernel: int, eps: float, stride: int = 1, groups: int = 1, relu: bool = True
) -> nn.Sequential:
    conv = nn.Conv2d(in_channels, out_channels, kernel, stride, padding=kernel // 2, groups=groups, bias=False)
    activation = [nn.ReLU(inplace=True)] if relu else []
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels, eps), *activation)
