"""Classification networks as feature extractors, by name."""

import re
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import torchvision
from torch import Tensor, nn
from torchvision.models.convnext import LayerNorm2d
from torchvision.models.resnet import Bottleneck

from ...errors import ZooError, require, unknown
from ...registry.backbone_names import CONVNEXTS, RESNET_BLOCKS, RESNEXT, SWINS
from ...registry.spec import Spec
from ..layers import FrozenNorm, GroupNorm
from ..part import Part
from .swin import Swin

TORCHVISION = ("resnet*", "resnext*", "wide_resnet*", "regnet_*", "convnext_*", "mobilenet_v3_large")
REGISTERED: dict[str, Callable[[bool], nn.Module]] = {}


def register_backbone(name: str, builder: Callable[[bool], nn.Module]) -> None:
    """Makes `backbone=name` available in this process.

    `builder(pretrained)` returns a module that turns a normalised batch into a list of feature maps, fine to coarse.
    `pretrained` is false whenever a checkpoint will replace its weights.
    """
    if name in _torchvision_names() or name.startswith("timm/"):
        raise ZooError(f"The backbone name {name!r} is taken.")
    REGISTERED[name] = builder


class Stages(nn.ModuleDict, Part):
    """Runs layers in order and returns the outputs of those named in `taps`."""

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


class NormedStages(nn.Module):
    """A layer norm on each of a backbone's maps."""

    def __init__(self, stages: Stages, channels: Sequence[int]) -> None:
        super().__init__()
        self.stages = stages
        self.norms = nn.ModuleList(LayerNorm2d(each, eps=1e-6) for each in channels)

    def forward(self, x: Tensor) -> list[Tensor]:
        maps = self.stages(x)
        for index, norm in enumerate(self.norms):
            maps[index] = norm(maps[index])
        return maps


def build_backbone(spec: Spec, pretrained: bool) -> nn.Module:
    """The backbone, with its norms frozen or not. Only `pretrained` fetches anything."""
    name = spec.backbone
    if name in REGISTERED:
        backbone = REGISTERED[name](pretrained)
    elif name.startswith("timm/"):
        backbone = _timm(name.removeprefix("timm/"), pretrained, spec.backbone_norm == "frozen")
    elif name in _torchvision_names():
        backbone = _stages(_torchvision(name, pretrained), spec)
    elif name in CONVNEXTS:
        net = _torchvision(name.removeprefix("mmdet/"), pretrained)
        channels = [len(stage[0].layer_scale) for stage in net.features[1::2]]
        backbone = NormedStages(_stages(net, spec), channels)
    elif name in SWINS or re.fullmatch(RESNEXT, name):
        if pretrained:
            raise ZooError(f"There are no ImageNet weights for {name}. Give `weights`: a checkpoint, or None.")
        backbone = Swin(*SWINS[name]) if name in SWINS else _stages(_resnext(name), spec)
    else:
        error = unknown("backbone", name, [*_torchvision_names(), *CONVNEXTS, *SWINS, *REGISTERED])
        raise ZooError(f"{error} One of your own needs zoo.register_backbone first.")
    _set_norms(backbone, spec.backbone_norm)
    if spec.stride_in_1x1:
        _move_strides(backbone)
    return backbone


def _set_norms(backbone: nn.Module, kind: str) -> None:
    for key, module in list(backbone.named_modules()):
        if type(module) is not nn.BatchNorm2d:
            continue
        if kind == "frozen":  # another network may use a norm's input again
            backbone.set_submodule(key, FrozenNorm(module, inplace=isinstance(backbone, Stages)))
        elif kind == "group":
            backbone.set_submodule(key, GroupNorm(module.num_features).requires_grad_(module.weight.requires_grad))


def _move_strides(backbone: nn.Module) -> None:
    """The first ResNets, which detectron2 still uses, take their stride in the 1×1 convolution."""
    for block in backbone.modules():
        if isinstance(block, Bottleneck):
            block.conv1.stride, block.conv2.stride = block.conv2.stride, block.conv1.stride


def _torchvision_names() -> list[str]:
    names = torchvision.models.list_models(torchvision.models)
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in TORCHVISION)]


def _torchvision(name: str, pretrained: bool) -> Any:
    try:
        return torchvision.models.get_model(name, weights="DEFAULT" if pretrained else None)
    except OSError as error:
        raise ZooError(f"The ImageNet weights of {name} cannot be fetched: {error}") from None


def _resnext(name: str) -> nn.Module:
    depth, groups, width = map(int, re.findall(r"\d+", name))
    return torchvision.models.ResNet(Bottleneck, RESNET_BLOCKS[depth], groups=groups, width_per_group=width)


def _stages(net: Any, spec: Spec) -> Stages:
    """One of torchvision's networks, without its classifier."""
    for module in net.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.eps = spec.bn_eps
            module.momentum = 0.1

    # `starts` are the first layers of the stages that trainable_backbone_layers counts.
    if isinstance(net, torchvision.models.ResNet):
        layers = dict(list(net.named_children())[:-2])
        taps = starts = [f"layer{i}" for i in (1, 2, 3, 4)]
    elif isinstance(net, torchvision.models.RegNet):
        layers = {"stem": net.stem, **dict(net.trunk_output.named_children())}
        taps = starts = list(layers)[1:]
    elif isinstance(net, torchvision.models.ConvNeXt):
        layers = dict(net.features.named_children())
        taps = ["1", "3", "5", "7"]
        starts = ["1", "2", "4", "6"]
    else:
        layers = dict(net.features.named_children())
        taps = ["13", "16"]
        starts = ["2", "4", "7", "13", "16"]

    frozen = len(starts) - spec.trainable_backbone_layers
    if frozen >= 0:
        for key, layer in layers.items():
            if key in starts[frozen:]:
                break
            layer.requires_grad_(False)
    return Stages(layers, taps)


def _timm(name: str, pretrained: bool, frozen: bool) -> nn.Module:
    require(f"The backbone timm/{name}", "timm", "timm")
    import timm

    if not timm.is_model(name):
        raise ZooError(f"The backbone timm/{name} is not among timm.list_models().")
    options: dict[str, Any] = {"pretrained": pretrained, "features_only": True, "out_indices": (-4, -3, -2, -1)}
    if name.startswith("swin"):
        options["strict_img_size"] = False  # it would otherwise take only the size that it was trained at
    try:
        backbone = timm.create_model(name, **options)
    except (RuntimeError, OSError, TypeError) as error:
        raise ZooError(f"The backbone timm/{name} cannot be built: {error}") from None
    for key, module in list(backbone.named_modules()):
        if frozen and isinstance(module, timm.layers.BatchNormAct2d):
            backbone.set_submodule(key, timm.layers.freeze_batch_norm_2d(module))
    return ChannelsFirst(backbone) if getattr(backbone, "output_fmt", None) == "NHWC" else backbone


class ChannelsFirst(nn.Module):
    """For a backbone whose maps are [B, H, W, C], as Swin's are."""

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, images: Tensor) -> list[Tensor]:
        return [each.permute(0, 3, 1, 2) for each in self.backbone(images)]
