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
    """Read the settings from the attributes of a user's model. All other code reads them from its metadata.

    `skipped` is the number of finest levels that the neck does not compute.
    """
    transform, rpn, roi_heads = model.transform, model.rpn, model.roi_heads
    settings: dict[str, Any] = {
        "heads": present_heads(roi_heads),
        "rpn_pre_nms_top_n_train": rpn._pre_nms_top_n["training"],
        "rpn_pre_nms_top_n_test": rpn._pre_nms_top_n["testing"],
        "rpn_post_nms_top_n_train": rpn._post_nms_top_n["training"],
        "rpn_post_nms_top_n_test": rpn._post_nms_top_n["testing"],
    }
    for module, part_class in ((transform, Transform), (rpn, RPN), (roi_heads, RoIHeads)):
        for attribute, setting in part_class.stored_as:
            value = getattr(module, attribute, None)
            if value is not None:
                settings[setting] = value

    parts: dict[str, type[RegionNetwork]] = {"box": BoxStage}
    parts |= {name: head_class(name) for name in settings["heads"]}
    # Any of the modules below may be a custom one, without the usual attributes.
    with suppress(AttributeError):
        settings |= anchor_settings(rpn.anchor_generator.sizes, rpn.anchor_generator.aspect_ratios)
    with suppress(AttributeError):
        poolers = {name: getattr(roi_heads, f"{name}_roi_pool") for name in parts}
        settings |= pooler_settings(poolers, levels, skipped)
    for name, part in parts.items():
        with suppress(AttributeError):
            settings |= part.predictor_settings(getattr(roi_heads, f"{name}_predictor"))
    return settings
