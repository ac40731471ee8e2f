"""The networks that turn images into feature maps.

Each file here is a family of backbones, and is found without being listed. It has two functions. `names()` lists its
backbones, for messages. `build(settings, pretrained)` gives the module, or None for a name that is not the family's.
"""

import importlib
import pkgutil
from types import ModuleType

from torch import nn
from torchvision.models.resnet import Bottleneck

from ...errors import ZooError, unknown
from ...registry.settings import BackboneSettings
from ..layers import FrozenNorm, GroupNorm, Stages


def families() -> list[ModuleType]:
    return [importlib.import_module(f".{file.name}", __name__) for file in pkgutil.iter_modules(__path__)]


def build_backbone(settings: BackboneSettings, pretrained: bool) -> nn.Module:
    """Builds the backbone with its norms and input channels. Only `pretrained` fetches anything."""
    for family in families():
        if (backbone := family.build(settings, pretrained)) is not None:
            _set_norms(backbone, settings.norm)
            _set_in_channels(backbone, settings.in_channels)
            if settings.stride_in_1x1:
                _move_strides(backbone)
            return backbone
    error = unknown("backbone", settings.name, [name for family in families() for name in family.names()])
    raise ZooError(f"{error} One of your own needs zoo.register_backbone first.")


def _set_norms(backbone: nn.Module, kind: str) -> None:
    for key, module in list(backbone.named_modules()):
        if type(module) is not nn.BatchNorm2d:
            continue
        if kind == "frozen":  # another network may use a norm's input again
            backbone.set_submodule(key, FrozenNorm(module, inplace=isinstance(backbone, Stages)))
        elif kind == "group":
            backbone.set_submodule(key, GroupNorm(module.num_features).requires_grad_(module.weight.requires_grad))


def _move_strides(backbone: nn.Module) -> None:
    """Has each bottleneck take its stride in the 1×1 convolution, as the first ResNets and detectron2's do."""
    for block in backbone.modules():
        if isinstance(block, Bottleneck):
            block.conv1.stride, block.conv2.stride = block.conv2.stride, block.conv1.stride


def _set_in_channels(backbone: nn.Module, channels: int) -> None:
    """Spreads the first convolution's RGB filters evenly over other channels, so that grey gives what it gave."""
    first = next((layer for layer in backbone.modules() if isinstance(layer, nn.Conv2d)), None)
    if first is not None and first.in_channels == 3 != channels:
        first.weight = nn.Parameter(first.weight.detach().sum(1, keepdim=True).repeat(1, channels, 1, 1) / channels)
        first.in_channels = channels
