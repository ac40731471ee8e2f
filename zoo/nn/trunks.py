"""Classification networks as feature extractors, by name."""

from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase

import torchvision
from torch import Tensor, nn

from ..errors import ZooError, require, unknown
from ..registry.spec import Spec
from .layers import FrozenNorm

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


class Stages(nn.ModuleDict):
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


def build_trunk(spec: Spec, pretrained: bool) -> nn.Module:
    """The trunk, with its norms frozen or not. Only `pretrained` fetches anything."""
    name = spec.backbone
    if name in REGISTERED:
        trunk = REGISTERED[name](pretrained)
    elif name.startswith("timm/"):
        trunk = _timm(name.removeprefix("timm/"), pretrained, spec.backbone_norm == "frozen")
    elif name in _torchvision_names():
        trunk = _torchvision(spec, pretrained)
    else:
        error = unknown("backbone", name, [*_torchvision_names(), *REGISTERED])
        raise ZooError(f"{error} One of your own needs zoo.register_backbone first.")
    if spec.backbone_norm == "frozen":
        for key, module in list(trunk.named_modules()):
            if type(module) is nn.BatchNorm2d:  # another network may use a norm's input again
                trunk.set_submodule(key, FrozenNorm(module, inplace=isinstance(trunk, Stages)))
    return trunk


def _torchvision_names() -> list[str]:
    names = torchvision.models.list_models(torchvision.models)
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in TORCHVISION)]


def _torchvision(spec: Spec, pretrained: bool) -> Stages:
    try:
        net = torchvision.models.get_model(spec.backbone, weights="DEFAULT" if pretrained else None)
    except OSError as error:
        raise ZooError(f"The ImageNet weights of {spec.backbone} cannot be fetched: {error}") from None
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
    try:
        trunk = timm.create_model(name, pretrained=pretrained, features_only=True, out_indices=(-4, -3, -2, -1))
    except (RuntimeError, OSError) as error:
        raise ZooError(f"The backbone timm/{name} cannot be built: {error}") from None
    for key, module in list(trunk.named_modules()):
        if frozen and isinstance(module, timm.layers.BatchNormAct2d):
            trunk.set_submodule(key, timm.layers.freeze_batch_norm_2d(module))
    return trunk
