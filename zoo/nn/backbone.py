"""A backbone together with its neck."""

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
CUSTOM_PROBE_SIDE = 256  # a user's module may hold a pyramid, up to a stride of 128
PYRAMID_STRIDES = {1, 2, 4, 8, 16, 32}


class Backbone(Part):
    """A module from a normalised batch to feature maps by level name.

    The neck is called `fpn`, as in torchvision's state dicts. `body` is a built-in backbone or the user's. It
    returns one feature map, or a list, tuple or dict of them, fine to coarse.
    """

    read_only = ("out_channels",)
    map_keys: list[str]

    def __init__(self, spec: Spec, pretrained: bool, custom_body: nn.Module | None = None) -> None:
        super().__init__()
        self.body = build_backbone(spec.backbone, pretrained) if custom_body is None else custom_body
        probe_side = PROBE_SIDE if custom_body is None else CUSTOM_PROBE_SIDE
        maps = map_shapes(self.body, spec.transform, probe_side)
        map_names = spec.backbone.map_names
        has_named_maps = bool(map_names) and maps.keys() >= set(map_names)
        self.map_keys = list(map_names) if has_named_maps else list(maps)

        num_maps = len(self.map_keys)
        returned_layers = spec.backbone.returned_layers or range(1, num_maps + 1)
        if returned_layers[-1] > num_maps:
            raise ZooError(
                f"returned_layers asks for feature map {returned_layers[-1]}, but the backbone returns only {num_maps}."
            )
        self.returned = [number - 1 for number in returned_layers]
        shapes = [maps[self.map_keys[index]] for index in self.returned]
        strides = [shape.stride for shape in shapes]
        fits_pyramid = strides == sorted(strides) and set(strides) <= PYRAMID_STRIDES
        if spec.neck.is_pyramid and not fits_pyramid:
            raise ZooError(f"backbone: its strides must be powers of two that rise to 32 at most, not {strides}.")

        # Without a pyramid the maps need not fit each other, and the nearest power of two serves, as in torchvision.
        shapes = [shape._replace(stride=2 ** round(math.log2(shape.stride))) for shape in shapes]
        self.fpn = build_neck(spec.neck, shapes)
        self.out_channels = self.fpn.levels().channels

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        output = self.body(images)
        maps: list[Tensor] = []
        if isinstance(output, Tensor):
            maps.append(output)
        elif isinstance(output, (list, tuple)):
            for feature_map in output:
                maps.append(feature_map)
        else:
            for key in self.map_keys:
                maps.append(output[key])
        return self.fpn([maps[index] for index in self.returned])


def map_shapes(body: nn.Module, transform: TransformSettings, side: int) -> dict[str, MapShape]:
    """Run a backbone on a blank image to find the names, channels and exact strides of its feature maps."""
    step = transform.size_divisible
    padded_fixed_size = [math.ceil(length / step) * step for length in transform.fixed_size]
    width, height = padded_fixed_size or [side, side]
    body.eval()
    try:
        with torch.no_grad():
            output: Any = body(torch.zeros(1, transform.in_channels, height, width))
    except (AssertionError, RuntimeError, TypeError, ValueError) as error:
        raise ZooError(
            f"backbone: it must accept images of any size, but fails on a batch of shape "
            f"{[1, transform.in_channels, height, width]}: {first_line(error)}"
        ) from error
    body.train()
    if not isinstance(output, Mapping):
        maps = output if isinstance(output, list | tuple) else [output]
        output = {str(index): features for index, features in enumerate(maps)}
    are_feature_maps = all(isinstance(features, Tensor) and features.ndim == 4 for features in output.values())
    if not output or not are_feature_maps:
        raise ZooError("backbone: it must return a list of [batch, channels, height, width] feature maps.")
    shapes = {}
    for key, features in output.items():
        shapes[key] = MapShape(channels=features.size(1), stride=height / features.size(2), name=str(key))
    return shapes


def build_shared_head(settings: BackboneSettings, pretrained: bool) -> tuple[nn.Module, int]:
    """Build a ResNet's last stage, which a C4 model runs on each region. Return it and its output channels."""
    stage = build_backbone(replace(settings, returned_layers=()), pretrained).get_submodule("layer4")
    convs = [layer for layer in stage.modules() if isinstance(layer, nn.Conv2d)]
    return stage, convs[-1].out_channels
