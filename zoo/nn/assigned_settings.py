"""The settings that people change on a model after it is built. torchvision's models have the same attributes."""

from contextlib import suppress
from typing import Any

from ..registry.settings import anchor_settings
from .box_stage import BoxStage
from .heads import head_class
from .necks import Levels
from .poolers import pooler_settings
from .region_network import RegionNetwork
from .roi_heads import RoIHeads, present_heads
from .rpn import RPN
from .transform import Transform


def assigned_settings(model: Any, levels: Levels, skipped: int = 0) -> dict[str, Any]:
    """Reads the settings from a model that a user passes in. All other code takes them from the model's card."""
    transform, rpn, roi_heads = model.transform, model.rpn, model.roi_heads
    settings: dict[str, Any] = {
        "heads": present_heads(roi_heads),
        "rpn_pre_nms_top_n_train": rpn._pre_nms_top_n["training"],
        "rpn_pre_nms_top_n_test": rpn._pre_nms_top_n["testing"],
        "rpn_post_nms_top_n_train": rpn._post_nms_top_n["training"],
        "rpn_post_nms_top_n_test": rpn._post_nms_top_n["testing"],
    }
    for module, ours in ((transform, Transform), (rpn, RPN), (roi_heads, RoIHeads)):
        settings |= {
            key: getattr(module, name) for name, key in ours.stored_as if getattr(module, name, None) is not None
        }
    parts: dict[str, type[RegionNetwork]] = {"box": BoxStage, **{name: head_class(name) for name in settings["heads"]}}
    with suppress(AttributeError):  # as below, this part may be of the user's own design
        settings |= anchor_settings(rpn.anchor_generator.sizes, rpn.anchor_generator.aspect_ratios)
    with suppress(AttributeError):
        settings |= pooler_settings({name: getattr(roi_heads, f"{name}_roi_pool") for name in parts}, levels, skipped)
    for name, part in parts.items():
        with suppress(AttributeError):
            settings |= part.predictor_settings(getattr(roi_heads, f"{name}_predictor"))
    return settings
