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
    """Applies a layer norm to each of a backbone's maps."""

    def __init__(self, stages: Stages, channels: Sequence[int]) -> None:
        super().__init__()
        self.stages = stages
        self.norms = nn.ModuleList(LayerNorm2d(each, eps=1e-6) for each in channels)

    def forward(self, x: Tensor) -> list[Tensor]:
        maps = self.stages(x)
        for index, norm in enumerate(self.norms):
            maps[index] = norm(maps[index])
        return maps


def names() -> list[str]:
    return [*_with_weights(), *REGNETS]


def _with_weights() -> list[str]:
    return [*models.list_models(models, include=PATTERNS), *CONVNEXTS]


def build(settings: BackboneSettings, pretrained: bool) -> nn.Module | None:
    name = settings.name
    if name in _with_weights():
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
            module.momentum = 0.1
    stages = _without_classifier(net, settings)
    if name in CONVNEXTS:
        return NormedStages(stages, [len(stage[0].layer_scale) for stage in net.features[1::2]])
    return stages


def _regnet_stages(size: RegNetSize) -> BlockParams:
    """Gives the stages by equations 2 to 4 of the RegNet paper, each with a whole number of groups."""
    powers = [round(math.log(1 + size.w_a * block / size.w_0, size.w_m)) for block in range(size.depth)]
    depths = Counter(round(size.w_0 * size.w_m**power / 8) * 8 for power in powers)
    groups = [min(size.group_width, width) for width in depths]
    widths = [round(width / group) * group for width, group in zip(depths, groups, strict=True)]
    return BlockParams(list(depths.values()), widths, groups, [1.0] * 4, [2] * 4, size.se_ratio)


def _without_classifier(net: Any, settings: BackboneSettings) -> Stages:
    """Gives the layers that make the feature maps, with all but the last stages frozen."""
    if isinstance(net, models.ResNet):
        layers = dict(list(net.named_children())[:-2])
        taps = starts = [f"layer{i}" for i in (1, 2, 3, 4)]
    elif isinstance(net, models.RegNet):
        layers = {"stem": net.stem, **dict(net.trunk_output.named_children())}
        taps = starts = list(layers)[1:]
    elif isinstance(net, models.ConvNeXt):
        layers = dict(net.features.named_children())
        taps = ["1", "3", "5", "7"]
        starts = ["1", "2", "4", "6"]
    else:
        layers = dict(net.features.named_children())
        starts = list(MOBILENET_STAGES[settings.name])
        taps = starts if settings.returned_layers else starts[-2:]

    frozen = len(starts) - settings.trainable_layers
    if frozen >= 0:
        for key, layer in layers.items():
            if key in starts[frozen:]:
                break
            layer.requires_grad_(False)
    if settings.returned_layers and settings.name not in CONVNEXTS:  # nothing reads the layers after the last map
        taps = taps[: settings.returned_layers[-1]]
        layers = dict(list(layers.items())[: list(layers).index(taps[-1]) + 1])
    return Stages(layers, taps)
