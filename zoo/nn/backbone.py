"""A backbone under its neck."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import ZooError, first_line
from ..registry.settings import BackboneSettings, TransformSettings
from ..registry.spec import Spec
from .backbones import build_backbone
from .necks import MapShape, build_neck
from .part import Part

PROBE_SIDE = 64
OWN_PROBE_SIDE = 256  # a user's module may hold a pyramid, up to a stride of 128


class Backbone(Part):
    """Turns a normalised batch into levels by name. The neck is called `fpn`, as in torchvision's state dicts.

    `body` is ours or the user's own. It gives one map, or a list, tuple or dict of maps from fine to coarse.
    """

    read_only = ("out_channels",)
    map_keys: list[str]

    def __init__(self, spec: Spec, pretrained: bool, own: nn.Module | None = None) -> None:
        super().__init__()
        self.body = build_backbone(spec.backbone, pretrained) if own is None else own
        maps = map_shapes(self.body, spec.transform, PROBE_SIDE if own is None else OWN_PROBE_SIDE)
        self.map_keys = list(spec.backbone.map_names if maps.keys() >= set(spec.backbone.map_names) else ()) or [*maps]
        numbers = spec.backbone.returned_layers or range(1, len(self.map_keys) + 1)
        if numbers[-1] > len(self.map_keys):
            raise ZooError(f"returned_layers asks for map {numbers[-1]}, and the backbone gives {len(self.map_keys)}.")
        self.returned = [number - 1 for number in numbers]
        shapes = [maps[self.map_keys[index]] for index in self.returned]
        strides = [shape.stride for shape in shapes]
        if spec.neck.is_pyramid and (strides != sorted(strides) or not set(strides) <= {1, 2, 4, 8, 16, 32}):
            raise ZooError(f"backbone: its strides must be powers of two that rise to 32 at most, not {strides}.")
        # Without a pyramid the maps need not fit each other, and the nearest power of two serves, as in torchvision.
        self.fpn = build_neck(spec.neck, [each._replace(stride=2 ** round(math.log2(each.stride))) for each in shapes])
        self.out_channels = self.fpn.levels().channels

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        output = self.body(images)
        maps: list[Tensor] = []
        if isinstance(output, Tensor):
            maps.append(output)
        elif isinstance(output, (list, tuple)):
            for each in output:
                maps.append(each)
        else:
            for key in self.map_keys:
                maps.append(output[key])
        return self.fpn([maps[index] for index in self.returned])


def map_shapes(body: nn.Module, transform: TransformSettings, side: int) -> dict[str, MapShape]:
    """Finds the names, channels and exact strides of a backbone's maps by running it."""
    step = transform.size_divisible
    width, height = [math.ceil(each / step) * step for each in transform.fixed_size] or [side, side]
    body.eval()
    try:
        with torch.no_grad():
            output: Any = body(torch.zeros(1, transform.in_channels, height, width))
    except (AssertionError, RuntimeError, TypeError, ValueError) as error:
        raise ZooError(f"backbone: it must take images of any size, and fails on one: {first_line(error)}") from error
    body.train()
    if not isinstance(output, Mapping):
        output = {
            str(index): each for index, each in enumerate(output if isinstance(output, list | tuple) else [output])
        }
    if not output or not all(isinstance(each, Tensor) and each.ndim == 4 for each in output.values()):
        raise ZooError("backbone: it must return a list of [batch, channels, height, width] feature maps.")
    return {key: MapShape(each.size(1), height / each.size(2), str(key)) for key, each in output.items()}


def build_shared_head(settings: BackboneSettings, pretrained: bool) -> tuple[nn.Module, int]:
    """Builds a ResNet's last stage, which a C4 model runs on each region. Also gives its channels."""
    stage = build_backbone(replace(settings, returned_layers=()), pretrained).get_submodule("layer4")
    return stage, [layer for layer in stage.modules() if isinstance(layer, nn.Conv2d)][-1].out_channels
