"""A backbone under its neck."""

import torch
from torch import Tensor, nn

from ..errors import ZooError, first_line
from ..registry.settings import BackboneSettings, NeckSettings
from .backbones import build_backbone
from .necks import MapShape, build_neck
from .part import Part

PROBE_SIDE = 64


class Backbone(Part):
    """Turns a normalised batch into levels by name. The neck is called `fpn`, as in torchvision's state dicts."""

    read_only = ("out_channels",)

    def __init__(self, settings: BackboneSettings, neck: NeckSettings, pretrained: bool) -> None:
        super().__init__()
        self.body = build_backbone(settings, pretrained)
        self.fpn = build_neck(neck, _map_shapes(self.body, settings.in_channels))
        self.out_channels = self.fpn.levels().channels

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return self.fpn(self.body(images))


def _map_shapes(body: nn.Module, in_channels: int) -> list[MapShape]:
    """Finds the channels and strides of a backbone's maps by running it."""
    try:
        with torch.no_grad():
            maps = body.eval()(torch.zeros(1, in_channels, PROBE_SIDE, PROBE_SIDE))
    except (AssertionError, RuntimeError) as error:
        raise ZooError(f"backbone: it must take images of any size, and fails on one: {first_line(error)}") from error
    body.train()
    if not isinstance(maps, list) or not maps or not all(isinstance(m, Tensor) and m.ndim == 4 for m in maps):
        raise ZooError("backbone: it must return a list of [batch, channels, height, width] feature maps.")
    strides = [PROBE_SIDE / m.size(2) for m in maps]
    if strides != sorted(strides) or not set(strides) <= {1, 2, 4, 8, 16, 32}:
        raise ZooError(f"backbone: its strides must be powers of two that rise to 32 at most, not {strides}.")
    return [MapShape(m.size(1), int(stride)) for m, stride in zip(maps, strides, strict=True)]
