"""What detectron2 and mmdetection have in common, where they differ from torchvision."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...errors import ZooError
from ...registry.backbone_names import RESNET_BLOCKS
from ...registry.settings import RPNSettings
from ...registry.spec import Spec
from ..state_dicts import State

Settings = dict[str, Any]
Rule = tuple[str, str | Callable[[re.Match], str]]  # a pattern for the start of a key, and what takes its place

STRIDES = [4, 8, 16, 32, 64]
SHARED_SETTINGS: Settings = {
    "resize_rounding": "nearest",
    "round_anchors": False,
    "anchor_strides": STRIDES,
    "mask_aligned": True,
}


class Configured(NamedTuple):
    """What a configuration says."""

    settings: Settings
    class_names: Any = None  # its own, without the background
    implied_names: Sequence[str] = ()  # those of the public data set that it mentions
    implied_by: str = ""  # that data set, in words


def normalisation(mean: Sequence[float], std: Sequence[float], channel_order: str) -> Settings:
    """Theirs are for pixels up to 255, in the model's order of channels. Ours are up to 1, and in RGB order."""
    step = -1 if channel_order == "bgr" else 1
    return {
        "channel_order": channel_order,
        "image_mean": [value / 255 for value in mean[::step]],
        "image_std": [value / 255 for value in std[::step]],
    }


def resnet_name(depth: int, groups: int, width: int) -> str:
    if depth in RESNET_BLOCKS and (groups, width) == (1, 64):
        return f"resnet{depth}"
    if depth in (50, 101, 152) and groups > 1:
        return f"resnext{depth}_{groups}x{width}d"
    raise ZooError(f"a ResNet of depth {depth} with {groups} groups of width {width} is not supported.")


def smallest_proposal(side: float) -> float:
    """Gives our `rpn_min_size` for theirs. Their 0 comes to the same as torchvision's thousandth of a pixel."""
    return max(side, RPNSettings.min_size)


def cascade_settings(weights: list[Any], overlaps: Sequence[float]) -> Settings:
    """Gives a cascade's settings from every stage's box weights, and the overlap from which it learnt."""
    return {"bbox_reg_weights": weights[0], "cascade_reg_weights": weights[1:], "cascade_iou_thresh": overlaps[1:]}


def renamed(state: State, rules: Sequence[Rule]) -> State:
    """Gives the tensors with each rule applied to their keys in turn."""
    result = {}
    for key, values in state.items():
        for pattern, replacement in rules:
            key = re.sub(f"^{pattern}", replacement, key)
        result[key] = values
    return result


def stage_name(index: str | None) -> str:
    """Gives our name for the box stage that they number from 0, if they number it at all."""
    return f"box{int(index) + 1}" if index and index != "0" else "box"


def fc_name(index: int, spec: Spec) -> str:
    """Gives our name for a box head's fully connected layer, counted from 0."""
    return str(len(spec.box.convs) + 1 + 2 * index) if spec.box.convs else f"fc{6 + index}"


def with_background_first(state: State, spec: Spec) -> State:
    """Moves the background from their last row to our first, and gives it the box and mask that theirs lacks."""
    result = dict(state)
    for key, values in state.items():
        if not key.startswith("roi_heads.") or not values.ndim:
            continue
        if ".cls_score." in key:
            result[key] = np.roll(values, 1, axis=0)
        elif ".bbox_pred." in key and not spec.box.is_class_agnostic:
            result[key] = np.concatenate([np.zeros_like(values[:4]), values])
        elif ".mask_fcn_logits." in key and not spec.mask.is_class_agnostic:
            result[key] = np.concatenate([np.zeros_like(values[:1]), values])
    return result
