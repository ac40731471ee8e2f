"""The settings of the backbone and the neck, which turn an image into feature maps."""

# ruff: noqa: RUF009 (`setting` returns a field)

from dataclasses import dataclass
from typing import Annotated, Literal

from ...errors import ZooError
from ..checks import Between, Count, CountOrZero
from .base import CountsOrEmpty, Names, NormSettings, PartNorm, PartSettings, setting


@dataclass(frozen=True)
class BackboneSettings(PartSettings):
    name: str = setting("resnet50", "backbone")
    in_channels: Count = 3
    norm: Literal["frozen", "batch", "group"] = setting("frozen", "backbone_norm")
    bn_eps: Annotated[float, Between(0)] = 1e-5
    returned_layers: CountsOrEmpty = ()  # the feature maps that the neck reads, counted from 1
    map_names: Names = setting((), "backbone_maps")  # the keys to take from a module that returns a dict
    stride_in_1x1: bool = False
    is_dilated: bool = setting(False, "dilated_last_stage")
    deformable_stages: CountsOrEmpty = ()  # counted from 1
    deformable_modulated: bool = False
    deformable_groups: Count = 1
    vit_image_size: Count = 1024  # the size that ViTDet's relative position tables are made for
    trainable_layers: CountOrZero = setting(3, "trainable_backbone_layers", for_training=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if list(self.returned_layers) != sorted(set(self.returned_layers)):
            raise ZooError(f"returned_layers must be in increasing order, not {list(self.returned_layers)}.")
        if (self.deformable_stages or self.is_dilated) and self.name in ("resnet18", "resnet34"):
            raise ZooError(f"deformable_stages and dilated_last_stage need bottlenecks, which {self.name} lacks.")


@dataclass(frozen=True)
class NeckSettings(NormSettings):
    name: str = setting("fpn", "neck")  # a file in zoo/nn/necks
    channels: Count = setting(256, "fpn_channels")
    own_norm: PartNorm = setting("head_norm", "fpn_norm")
    skipped_levels: CountOrZero = 0
    extra_levels: Annotated[int, Between(0, 4)] = setting(1, "fpn_extra_levels")
    # Extra levels subsample the previous level, or are convolutions on the pyramid's or the backbone's last map.
    extra_source: Literal["pool", "pyramid", "backbone"] = setting("pool", "fpn_extra_source")
    extra_relu: bool = setting(True, "fpn_extra_relu")  # between two such convolutions

    @property
    def is_pyramid(self) -> bool:
        """Whether the neck has layers, rather than passing on the backbone's feature maps."""
        return self.name not in ("none", "own")
