"""torchvision's classification networks, and the variants of them that other projects' checkpoints need."""

import re
from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn
from torchvision import models
from torchvision.models.convnext import LayerNorm2d
from torchvision.models.resnet import Bottleneck

from ...errors import ZooError
from ...registry.backbone_names import CONVNEXTS, RESNET_BLOCKS, RESNEXT
from ...registry.settings import BackboneSettings
from ..layers import Stages

PATTERNS = ("resnet*", "resnext*", "wide_resnet*", "regnet_*", "convnext_*", "mobilenet_v3_large")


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
    return [*models.list_models(models, include=PATTERNS), *CONVNEXTS]


def build(settings: BackboneSettings, pretrained: bool) -> nn.Module | None:
    name = settings.name
    if name in names():
        try:
            net = models.get_model(name.removeprefix("mmdet/"), weights="DEFAULT" if pretrained else None)
        except OSError as error:
            raise ZooError(f"The ImageNet weights of {name} cannot be fetched: {error}") from None
    elif match := re.fullmatch(RESNEXT, name):
        if pretrained:
            raise ZooError(f"There are no ImageNet weights for {name}. Give `weights`: a checkpoint, or None.")
        depth, groups, width = map(int, match.groups())
        net = models.ResNet(Bottleneck, RESNET_BLOCKS[depth], groups=groups, width_per_group=width)
    else:
        return None

    for module in net.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.eps = settings.bn_eps
            module.momentum = 0.1
    stages = _without_classifier(net, settings.trainable_layers)
    if name in CONVNEXTS:
        return NormedStages(stages, [len(stage[0].layer_scale) for stage in net.features[1::2]])
    return stages


def _without_classifier(net: Any, trainable_stages: int) -> Stages:
    """Gives the layers that make the feature maps, with all but the last `trainable_stages` frozen."""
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
        taps = ["13", "16"]
        starts = ["2", "4", "7", "13", "16"]

    frozen = len(starts) - trainable_stages
    if frozen >= 0:
        for key, layer in layers.items():
            if key in starts[frozen:]:
                break
            layer.requires_grad_(False)
    return Stages(layers, taps)
