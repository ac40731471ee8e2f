"""What detectron2 and mmdetection have in common, where they differ from torchvision."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..checkpoints.state_dicts import State
from ..errors import ZooError
from ..registry.backbone_names import CONVNEXT_SIZES, REGNETS, RESNET_BLOCKS, SWINS, SwinSize
from ..registry.settings import RPNSettings
from ..registry.spec import Spec

Settings = dict[str, Any]
Rule = tuple[str, str | Callable[[re.Match], str]]  # a pattern for the start of a key, and what takes its place

STRIDES = [4, 8, 16, 32, 64]
SHARED_SETTINGS: Settings = {
    "resize_rounding": "nearest",
    "round_anchors": False,
    "mask_aligned": True,
}


class Configured(NamedTuple):
    """What a configuration says."""

    settings: Settings
    class_names: Any = None  # its own, without the background
    implied_names: Sequence[str] = ()  # those of the public data set that it mentions
    implied_by: str = ""  # that data set, in words


class OwnBackbone(NamedTuple):
    """A module that the user has brought, in place of the backbone that the configuration names."""

    module: Any
    has_neck: bool


OWN_BACKBONE: Settings = {"backbone": "own", "own_modules": ["backbone"]}


def normalisation(mean: Sequence[float], std: Sequence[float], channel_order: str) -> Settings:
    """Theirs are for pixels up to 255, in the model's order of channels. Ours are up to 1, and in RGB order."""
    step = -1 if channel_order == "bgr" else 1
    return {
        "in_channels": len(mean),
        "channel_order": channel_order if len(mean) > 1 else "rgb",
        "image_mean": [value / 255 for value in mean[::step]],
        "image_std": [value / 255 for value in std[::step]],
    }


def resnet_name(depth: int, groups: int, width: int) -> str:
    if depth in RESNET_BLOCKS and (groups, width) == (1, 64):
        return f"resnet{depth}"
    if depth in (50, 101, 152) and groups > 1:
        return f"resnext{depth}_{groups}x{width}d"
    raise ZooError(f"a ResNet of depth {depth} with {groups} groups of width {width} is not supported.")


def regnet_name(*size: Any) -> str:
    """Takes the values of a `RegNetSize`."""
    return _name_in(REGNETS, size, f"a RegNet with a depth, w_0, w_a, w_m, group width and SE ratio of {size}")


def swin_name(channels: int, depths: Sequence[int], heads: Sequence[int], window: int) -> str:
    if list(heads) != [channels // 32 * 2**stage for stage in range(4)]:
        raise ZooError(f"a Swin of {channels} channels with {heads} heads is not supported.")
    size = SwinSize(channels, tuple(depths), window)
    return _name_in(SWINS, size, f"a Swin of {channels} channels, depths {depths} and a window of {window}")


def convnext_name(depths: Sequence[int], widths: Sequence[int]) -> str:
    sizes = {
        name: ([3, 3, depth, 3], [first * 2**i for i in range(4)]) for (first, depth), name in CONVNEXT_SIZES.items()
    }
    return _name_in(sizes, (list(depths), list(widths)), f"a ConvNeXt of depths {depths} and widths {widths}")


def _name_in(sizes: dict[str, Any], size: tuple, description: str) -> str:
    for name, known in sizes.items():
        if known == size:
            return name
    raise ZooError(f"{description} is not supported.")


def deformable_settings(is_on: Sequence[bool], is_modulated: bool, groups: int) -> Settings:
    stages = [number for number, each in enumerate(is_on, 1) if each]
    settings = {"deformable_stages": stages, "deformable_modulated": is_modulated, "deformable_groups": groups}
    return settings if stages else {}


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


def taken_from(state: State, prefix: str) -> State:
    """Removes the tensors under a prefix from `state`, and gives them without it."""
    return {key.removeprefix(prefix): state.pop(key) for key in list(state) if key.startswith(prefix)}


def under(prefix: str, state: State) -> State:
    return {prefix + key: values for key, values in state.items()}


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
