"""The layers of the second stage, under torchvision's names."""

from typing import Any

import torchvision
from torch import Tensor, nn

from ..registry.own_modules import Modules
from ..registry.settings import HEADS, RegionSettings
from ..registry.spec import Spec
from .backbone import build_shared_head
from .box_stage import BoxStage, stage_settings
from .heads import head_class
from .necks import Levels
from .part import Part
from .poolers import converted_pooler, new_pooler
from .region_network import RegionNetwork
from .second_stage import Detections, SecondStage

LAYERS = ("roi_pool", "head", "predictor")


def region_parts(spec: Spec) -> dict[str, tuple[type[RegionNetwork], RegionSettings]]:
    """Gives the class and the settings of each of a model's box stages and per-box heads, by name."""
    stages = dict.fromkeys(spec.box.stages, (BoxStage, spec.box))
    return {**stages, **{name: (head_class(name), spec.head_settings[name]) for name in spec.heads}}


def present_heads(roi_heads: nn.Module) -> tuple[str, ...]:
    """Gives the heads that are on. As in torchvision, setting one of a head's layers to None switches it off."""
    present = []
    for name in HEADS:
        if all(getattr(roi_heads, f"{name}_{layer}", None) is not None for layer in LAYERS):
            present.append(name)
    return tuple(present)


class RoIHeads(Part):
    """Holds `box_roi_pool`, `box_head` and `box_predictor`, and the same three for each further part.

    State dicts need these flat names, and users assign to them. So the parts are put together from them for each call.
    """

    stored_as = (
        ("score_thresh", "box_score_thresh"),
        ("nms_thresh", "box_nms_thresh"),
        ("detections_per_img", "box_detections_per_img"),
    )
    read_only = ("spec",)

    def __init__(self, spec: Spec, levels: Levels, pretrained: bool, own: Modules) -> None:
        super().__init__()
        self.spec = spec
        self.stage_settings = stage_settings(spec.box)
        self._levels = levels
        self.shared_head: nn.Module | None = None
        channels, skipped = levels.channels, spec.neck.skipped_levels
        if spec.box.shared_head:
            self.shared_head, channels = build_shared_head(spec.backbone, pretrained)
        for name, (part, settings) in region_parts(spec).items():
            self._set_layers(name, new_pooler(settings, levels, skipped), *part.new_layers(settings, channels))
        for name in HEADS:
            if name not in spec.heads:
                self._set_layers(name, new_pooler(spec.head_settings[name], levels, skipped), None, None)
        for name, module in own.items():
            if hasattr(self, name):
                setattr(self, name, self._converted(module))
        self.score_thresh = spec.box.score_thresh
        self.nms_thresh = spec.box.nms_thresh
        self.detections_per_img = spec.box.detections_per_img

    def _checked(self, name: str, value: Any) -> Any:
        return super()._checked(name, self._converted(value))

    def _converted(self, module: Any) -> Any:
        is_theirs = type(module) is torchvision.ops.MultiScaleRoIAlign
        return converted_pooler(module, self._levels, self.spec.box.roi_aligned) if is_theirs else module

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
        stages = [BoxStage(*self._layers(each.name), each) for each in self.stage_settings]
        heads = [head_class(name)(*self._layers(name), self.spec.head_settings[name]) for name in present_heads(self)]
        return SecondStage(stages, heads, self.detections_per_img, self.spec.box)

    def _layers(self, part: str) -> tuple[Any, Any, Any]:
        roi_pool, head, predictor = (getattr(self, f"{part}_{layer}") for layer in LAYERS)
        return roi_pool, head if self.shared_head is None else nn.Sequential(self.shared_head, head), predictor

    def _set_layers(self, part: str, *modules: nn.Module | None) -> None:
        for layer, module in zip(LAYERS, modules, strict=True):
            setattr(self, f"{part}_{layer}", module)
