"""The changes that settings make to a backbone once its family has built it."""

from torch import nn
from torchvision.models.resnet import Bottleneck

from ..errors import ZooError
from ..registry.settings import BackboneSettings
from .layers import DeformConv2d, FrozenNorm, GroupNorm, Stages


def apply_settings(backbone: nn.Module, settings: BackboneSettings) -> None:
    _set_norms(backbone, settings.norm)
    _set_in_channels(backbone, settings.in_channels)
    if settings.stride_in_1x1:
        _move_strides(backbone)
    if settings.is_dilated:
        _dilate(_stage(backbone, 4, "dilated_last_stage"))
    for number in settings.deformable_stages:
        _make_deformable(_stage(backbone, number, "deformable_stages"), settings)


def _set_norms(backbone: nn.Module, kind: str) -> None:
    """Replace each batch norm by a "frozen" or a "group" norm, and leave it for "batch"."""
    for key, module in list(backbone.named_modules()):
        if type(module) is not nn.BatchNorm2d:
            continue
        if kind == "frozen":
            # In place only in torchvision's networks: any other may use a norm's input again.
            backbone.set_submodule(key, FrozenNorm(module, inplace=isinstance(backbone, Stages)))
        elif kind == "group":
            group_norm = GroupNorm(module.num_features).requires_grad_(module.weight.requires_grad)
            backbone.set_submodule(key, group_norm)


def first_layer(backbone: nn.Module) -> nn.Conv2d | None:
    return next((layer for layer in backbone.modules() if isinstance(layer, nn.Conv2d)), None)


def _set_in_channels(backbone: nn.Module, channels: int) -> None:
    """Spread the first convolution's RGB filters evenly over `channels`, so that a grey image keeps its output."""
    conv = first_layer(backbone)
    if conv is not None and conv.in_channels == 3 != channels:
        grey_filters = conv.weight.detach().sum(1, keepdim=True)
        conv.weight = nn.Parameter(grey_filters.repeat(1, channels, 1, 1) / channels)
        conv.in_channels = channels


def _move_strides(backbone: nn.Module) -> None:
    """Move each bottleneck's stride to its first 1×1 convolution, as in the original ResNets and detectron2's."""
    for block in backbone.modules():
        if isinstance(block, Bottleneck):
            block.conv1.stride, block.conv2.stride = block.conv2.stride, block.conv1.stride


def _stage(backbone: nn.Module, number: int, setting: str) -> nn.Module:
    """Return the stage `number`, counted from 1, or raise an error that names the `setting` that needs it."""
    for name, stage in backbone.named_children():
        if isinstance(backbone, Stages) and name in (f"layer{number}", f"block{number}"):
            return stage
    raise ZooError(f"{setting} needs stage {number} of a ResNet, a ResNeXt or a RegNet.")


def _dilate(stage: nn.Module) -> None:
    """Replace a stage's stride by dilation, which keeps its input's resolution and its receptive field."""
    for layer in stage.modules():
        if isinstance(layer, nn.Conv2d):
            layer.stride = 1, 1
            if layer.kernel_size == (3, 3):
                layer.dilation = layer.padding = 2, 2


def _make_deformable(stage: nn.Module, settings: BackboneSettings) -> None:
    for key, layer in list(stage.named_modules()):
        if type(layer) is nn.Conv2d and layer.kernel_size == (3, 3):
            deformable = DeformConv2d(layer, settings.deformable_groups, settings.deformable_modulated)
            stage.set_submodule(key, deformable)
