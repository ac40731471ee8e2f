"""The layers of the second stage, under torchvision's names."""

from typing import Any

from torch import Tensor, nn

from ..registry.settings import HEADS, RegionSettings
from ..registry.spec import Spec
from .box_stage import BoxStage, stage_settings
from .heads import head_class
from .necks import Levels
from .part import Part
from .region_network import RegionNetwork, new_pooler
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

    def __init__(self, spec: Spec, levels: Levels) -> None:
        super().__init__()
        self.spec = spec
        self.stage_settings = stage_settings(spec.box)
        for name, (part, settings) in region_parts(spec).items():
            self._set_layers(name, new_pooler(settings, levels), *part.new_layers(settings, levels.channels))
        for name in HEADS:
            if name not in spec.heads:
                self._set_layers(name, new_pooler(spec.head_settings[name], levels), None, None)
        self.score_thresh = spec.box.score_thresh
        self.nms_thresh = spec.box.nms_thresh
        self.detections_per_img = spec.box.detections_per_img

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
        return roi_pool, head, predictor

    def _set_layers(self, part: str, *modules: nn.Module | None) -> None:
        for layer, module in zip(LAYERS, modules, strict=True):
            setattr(self, f"{part}_{layer}", module)
