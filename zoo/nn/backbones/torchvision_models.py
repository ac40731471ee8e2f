"""torchvision's classification networks, and the variants of them that other projects' checkpoints need."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn
from torchvision import models
from torchvision.models.convnext import LayerNorm2d
from torchvision.models.regnet import BlockParams
from torchvision.models.resnet import Bottleneck

from ...errors import ZooError
from ...registry.backbone_names import CONVNEXTS, MOBILENET_STAGES, REGNETS, RESNET_BLOCKS, RESNEXT, RegNetSize
from ...registry.settings import BackboneSettings
from ..layers import Stages
from . import check_no_download

PATTERNS = ("resnet*", "resnext*", "wide_resnet*", "regnet_*", "convnext_*", *MOBILENET_STAGES)


class NormedStages(nn.Module):
    """A backbone with a layer norm on each of its feature maps."""

    def __init__(self, stages: Stages, channels: Sequence[int]) -> None:
        super().__init__()
        self.stages = stages
        self.norms = nn.ModuleList(LayerNorm2d(width, eps=1e-6) for width in channels)

    def forward(self, x: Tensor) -> list[Tensor]:
        maps = self.stages(x)
        for index, norm in enumerate(self.norms):
            maps[index] = norm(maps[index])
        return maps


def names() -> list[str]:
    return [*_pretrained_names(), *REGNETS]


def _pretrained_names() -> list[str]:
    return [*models.list_models(models, include=PATTERNS), *CONVNEXTS]


def build(settings: BackboneSettings, pretrained: bool) -> nn.Module | None:
    """Build one of torchvision's networks, another ResNeXt or a pycls RegNet. Return None for any other name."""
    name = settings.name
    if name in _pretrained_names():
        try:
            net = models.get_model(name.removeprefix("mmdet/"), weights="DEFAULT" if pretrained else None)
        except OSError as error:
            raise ZooError(f"The ImageNet weights of {name} cannot be fetched: {error}") from None
    elif match := re.fullmatch(RESNEXT, name):
        check_no_download(name, pretrained)
        depth, groups, width = map(int, match.groups())
        net = models.ResNet(Bottleneck, RESNET_BLOCKS[depth], groups=groups, width_per_group=width)
    elif name in REGNETS:
        check_no_download(name, pretrained)
        net = models.RegNet(_regnet_stages(REGNETS[name]))
    else:
        return None

    for module in net.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.eps = settings.bn_eps
            module.momentum = 0.1  # torch's default, from which MobileNetV3 departs
    stages = _without_classifier(net, settings)
    if name in CONVNEXTS:
        channels = [len(stage[0].layer_scale) for stage in net.features[1::2]]  # the others downsample
        return NormedStages(stages, channels)
    return stages


def _regnet_stages(size: RegNetSize) -> BlockParams:
    """Compute the stages by equations 2 to 4 of the RegNet paper, each with a whole number of groups."""
    linear_growth = [1 + size.w_a * block / size.w_0 for block in range(size.depth)]
    powers = [round(math.log(growth, size.w_m)) for growth in linear_growth]
    block_widths = [round(size.w_0 * size.w_m**power / 8) * 8 for power in powers]
    depth_by_width = Counter(block_widths)
    group_widths = [min(size.group_width, width) for width in depth_by_width]
    widths = [round(width / group) * group for width, group in zip(depth_by_width, group_widths, strict=True)]
    depths = list(depth_by_width.values())
    return BlockParams(
        depths, widths, group_widths, bottleneck_multipliers=[1.0] * 4, strides=[2] * 4, se_ratio=size.se_ratio
    )


def _without_classifier(net: Any, settings: BackboneSettings) -> Stages:
    """Return the layers that compute the feature maps, with all but the last `trainable_layers` stages frozen."""
    if isinstance(net, models.ResNet):
        layers = dict(list(net.named_children())[:-2])
        taps = stage_starts = [f"layer{i}" for i in (1, 2, 3, 4)]
    elif isinstance(net, models.RegNet):
        layers = {"stem": net.stem, **dict(net.trunk_output.named_children())}
        taps = stage_starts = list(layers)[1:]
    elif isinstance(net, models.ConvNeXt):
        layers = dict(net.features.named_children())
        taps = ["1", "3", "5", "7"]
        stage_starts = ["1", "2", "4", "6"]
    else:
        layers = dict(net.features.named_children())
        stage_starts = list(MOBILENET_STAGES[settings.name])
        taps = stage_starts if settings.returned_layers else stage_starts[-2:]

    num_frozen = len(stage_starts) - settings.trainable_layers
    if num_frozen >= 0:
        for key, layer in layers.items():
            if key in stage_starts[num_frozen:]:
                break
            layer.requires_grad_(False)
    if settings.returned_layers and settings.name not in CONVNEXTS:  # nothing reads the layers after the last map
        taps = taps[: settings.returned_layers[-1]]
        num_layers = list(layers).index(taps[-1]) + 1
        layers = dict(list(layers.items())[:num_layers])
    return Stages(layers, taps)
