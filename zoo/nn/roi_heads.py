"""The layers of the second stage, under torchvision's names."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import torchvision
from torch import Tensor, nn
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor

from ..errors import ZooError
from ..registry.own_modules import Modules
from ..registry.settings import HEADS, RegionSettings
from ..registry.spec import Spec
from .backbone import build_shared_head
from .box_stage import BoxStage, stage_settings
from .geometry import box_geometry, proposal_geometry
from .heads import head_class
from .necks import Levels
from .part import Part
from .poolers import converted_pooler, new_pooler
from .region_network import RegionNetwork
from .second_stage import Detections, SecondStage

UPRIGHT_ONLY = (FastRCNNPredictor, torchvision.ops.MultiScaleRoIAlign)


def region_parts(spec: Spec) -> dict[str, tuple[type[RegionNetwork], RegionSettings]]:
    """Return the class and the settings of each of a model's box stages and per-box heads, by name."""
    stages = dict.fromkeys(spec.box.stages, (BoxStage, spec.box))
    heads = {name: (head_class(name), spec.head_settings[name]) for name in spec.heads}
    return {**stages, **heads}


def present_heads(roi_heads: nn.Module, known: Mapping[str, Any] = HEADS) -> tuple[str, ...]:
    """Return the heads that are on. As in torchvision, setting one of a head's layers to None switches it off."""
    present = []
    for name, settings in known.items():
        if all(getattr(roi_heads, f"{name}_{layer}", None) is not None for layer in settings.layers):
            present.append(name)
    return tuple(present)


@dataclass(frozen=True)
class _CachedStage:
    """A second stage, and what it was built from."""

    sources: list[Any]
    second_stage: SecondStage


class RoIHeads(Part):
    """The layers of the box stages and heads, as `box_roi_pool`, `box_head`, `box_predictor` and so on.

    Only these flat names are registered with torch, so state dicts, `named_modules` and exported graphs all have them.
    The modules that run the layers are in `second_stage`.
    """

    stored_as = (
        ("score_thresh", "box_score_thresh"),
        ("nms_thresh", "box_nms_thresh"),
        ("detections_per_img", "box_detections_per_img"),
    )
    read_only = ("spec",)

    def __init__(self, spec: Spec, levels: Levels, pretrained: bool, custom_modules: Modules) -> None:
        super().__init__()
        self.spec = spec
        self.stage_settings = stage_settings(spec.box)
        self._levels = levels
        self._built: _CachedStage | None = None
        self.shared_head: nn.Module | None = None
        channels, skipped = levels.channels, spec.neck.skipped_levels
        if spec.box.shared_head:
            self.shared_head, channels = build_shared_head(spec.backbone, pretrained)
        for name in spec.box.stages:
            pooler = new_pooler(spec.box, levels, skipped, spec.geometry.has_rotated_proposals)
            layers = BoxStage.new_layers(spec.box, channels, box_geometry(spec).box_size)
            self._set_layers(name, spec.box, pooler, *layers)
        for name in spec.heads:
            settings = spec.head_settings[name]
            pooler = new_pooler(settings, levels, skipped)
            self._set_layers(name, settings, pooler, *head_class(name).new_layers(settings, channels))
        for name, settings in spec.head_settings.items():
            if name not in spec.heads:  # it gets only a pooler, so that assigning its layers switches it on
                self._set_layers(name, settings, new_pooler(settings, levels, skipped))
        for name, module in custom_modules.items():
            if hasattr(self, name):
                setattr(self, name, self._converted(module))
        self.score_thresh = spec.box.score_thresh
        self.nms_thresh = spec.box.nms_thresh
        self.detections_per_img = spec.box.detections_per_img

    def _checked(self, name: str, value: Any) -> Any:
        if self.spec.geometry.is_rotated and type(value) in UPRIGHT_ONLY:
            raise ZooError(
                f"{name} cannot be torchvision's {type(value).__name__}, which knows no rotated boxes. "
                "Pass a keyword to create_model instead, such as num_classes or box_pool_size."
            )
        return super()._checked(name, self._converted(value))

    def _converted(self, module: Any) -> Any:
        if type(module) is torchvision.ops.MultiScaleRoIAlign:
            return converted_pooler(module, self._levels, self.spec.box.roi_aligned)
        return module

    def forward(
        self,
        features: dict[str, Tensor],
        proposals: Tensor,
        valid: Tensor,
        sizes: Tensor,
        scale: Tensor,
        score_threshold: Tensor,
        nms_threshold: Tensor,
    ) -> Detections:
        return self.second_stage()(features, proposals, valid, sizes, scale, score_threshold, nms_threshold)

    def second_stage(self) -> SecondStage:
        """Return the box stages and heads. They are the same modules on each call, until what they hold changes."""
        # Libraries replace layers without `__setattr__`, as `add_module` and `DataParallel` do.
        sources = [*self._modules.items(), *self.stage_settings, self.detections_per_img, self.training]
        built = self._built
        if built is None or built.sources != sources:
            built = self._built = _CachedStage(sources, self.new_second_stage())
        return built.second_stage

    def new_second_stage(self) -> SecondStage:
        """Build the box stages and heads around the current layers."""
        geometries = proposal_geometry(self.spec), box_geometry(self.spec)
        stages = [
            BoxStage(stage, *geometries, *self._layers(stage.name, self.spec.box)) for stage in self.stage_settings
        ]
        heads = []
        for name in present_heads(self, self.spec.head_settings):  # torch.compile would trace the search for HEADS
            settings = self.spec.head_settings[name]
            heads.append(head_class(name)(settings, *self._layers(name, settings)))
        second_stage = SecondStage(stages, heads, self.detections_per_img, self.spec.box)
        for module in (second_stage, *stages, *heads, *geometries):
            module.training = self.training  # `train` would also reach the layers, some of which may be frozen
        return second_stage

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_built": None}  # it may still hold layers that were replaced

    def _layers(self, part: str, settings: RegionSettings) -> tuple[Any, ...]:
        """Return the modules of a part such as "box" or "mask", with any shared head in front of its own."""
        roi_pool, head, *others = (getattr(self, f"{part}_{layer}") for layer in settings.layers)
        if self.shared_head is not None:
            head = nn.Sequential(self.shared_head, head)
        return roi_pool, head, *others

    def _set_layers(self, part: str, settings: RegionSettings, *modules: nn.Module) -> None:
        """Assign `modules` to a part's layers in order, and None to any that are left."""
        for layer, module in zip_longest(settings.layers, modules):
            setattr(self, f"{part}_{layer}", module)
