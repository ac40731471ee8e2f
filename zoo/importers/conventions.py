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
Rule = tuple[str, str | Callable[[re.Match], str]]  # a pattern for the start of a key, and its replacement

STRIDES = [4, 8, 16, 32, 64]
SWIN_HEAD_DIM = 32
SHARED_SETTINGS: Settings = {
    "resize_rounding": "nearest",
    "round_anchors": False,
    "mask_aligned": True,
}


class ParsedConfig(NamedTuple):
    """The settings and class names read from a configuration."""

    settings: Settings
    class_names: Any = None  # those that it lists, without the background
    implied_names: Sequence[str] = ()  # those of the public dataset that it mentions
    implied_by: str = ""  # that dataset, in words


class CustomBackbone(NamedTuple):
    """A module that the user passes in place of the backbone that the configuration names."""

    module: Any
    has_neck: bool


CUSTOM_BACKBONE: Settings = {"backbone": "own", "own_modules": ["backbone"]}


def normalisation_settings(mean: Sequence[float], std: Sequence[float], channel_order: str) -> Settings:
    """Convert a mean and std for pixels from 0 to 255, in the model's channel order, to 0 to 1 in RGB order."""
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
    """Return the name of the RegNet with these values of a `RegNetSize`."""
    return _find_name(REGNETS, size, f"a RegNet with a depth, w_0, w_a, w_m, group width and SE ratio of {size}")


def swin_name(channels: int, depths: Sequence[int], heads: Sequence[int], window: int) -> str:
    standard_heads = [channels // SWIN_HEAD_DIM * 2**stage for stage in range(4)]
    if list(heads) != standard_heads:
        raise ZooError(f"a Swin of {channels} channels with {heads} heads is not supported.")
    size = SwinSize(channels, tuple(depths), window)
    return _find_name(SWINS, size, f"a Swin of {channels} channels, depths {depths} and a window of {window}")


def convnext_name(depths: Sequence[int], widths: Sequence[int]) -> str:
    sizes = {}
    for (first_width, third_depth), name in CONVNEXT_SIZES.items():
        stage_widths = [first_width * 2**stage for stage in range(4)]
        sizes[name] = [3, 3, third_depth, 3], stage_widths
    return _find_name(sizes, (list(depths), list(widths)), f"a ConvNeXt of depths {depths} and widths {widths}")


def _find_name(sizes: dict[str, Any], size: tuple, description: str) -> str:
    for name, candidate in sizes.items():
        if candidate == size:
            return name
    raise ZooError(f"{description} is not supported.")


def deformable_settings(on_per_stage: Sequence[bool], is_modulated: bool, groups: int) -> Settings:
    stages = [number for number, is_on in enumerate(on_per_stage, 1) if is_on]
    if not stages:
        return {}
    return {"deformable_stages": stages, "deformable_modulated": is_modulated, "deformable_groups": groups}


def rpn_min_size(side: float) -> float:
    """Convert their minimum proposal size to ours. Their 0 is equivalent to torchvision's 1e-3 pixels."""
    return max(side, RPNSettings.min_size)


def cascade_settings(reg_weights: list[Any], iou_thresholds: Sequence[float]) -> Settings:
    """Return a cascade's settings from each stage's box regression weights and training IoU threshold."""
    return {
        "bbox_reg_weights": reg_weights[0],
        "cascade_reg_weights": reg_weights[1:],
        "cascade_iou_thresh": iou_thresholds[1:],
    }


def rename_keys(state: State, rules: Sequence[Rule]) -> State:
    """Return the state dict with each rule applied to its keys in turn."""
    result = {}
    for key, values in state.items():
        for pattern, replacement in rules:
            key = re.sub(f"^{pattern}", replacement, key)
        result[key] = values
    return result


def pop_prefix(state: State, prefix: str) -> State:
    """Remove the tensors under `prefix` from `state`, and return them without the prefix."""
    return {key.removeprefix(prefix): state.pop(key) for key in list(state) if key.startswith(prefix)}


def add_prefix(prefix: str, state: State) -> State:
    return {prefix + key: values for key, values in state.items()}


def stage_name(index: str | None) -> str:
    """Return our name for their box stage `index`: "box" for None or "0", then "box2", "box3" and so on."""
    return f"box{int(index) + 1}" if index and index != "0" else "box"


def fc_name(index: int, spec: Spec) -> str:
    """Return our name for a box head's fully connected layer `index`, counted from 0."""
    if not spec.box.convs:
        return f"fc{6 + index}"
    # A Sequential of the convolution blocks, a Flatten, and then pairs of Linear and ReLU.
    return str(len(spec.box.convs) + 1 + 2 * index)


def predicts_angles(scores: Any, deltas: Any) -> bool:
    """Return whether their box predictor has five deltas, in all or for each class. Either tensor may be None."""
    if not (np.ndim(scores) and np.ndim(deltas)):
        return False
    return len(deltas) in (5, 5 * (len(scores) - 1))


def with_background_first(state: State, spec: Spec) -> State:
    """Move the background from their last class to our first, and add zero box and mask weights for it.

    Axis 0 of each weight and bias has the classes. With K classes besides the background, the K + 1 scores are rolled,
    the box deltas grow from 4 * K to 4 * (K + 1), or with angles from 5 * K, and the masks from K to K + 1.
    """
    result = dict(state)
    for key, values in state.items():
        if not key.startswith("roi_heads.") or not values.ndim:
            continue
        if ".cls_score." in key:
            result[key] = np.roll(values, 1, axis=0)
        elif ".bbox_pred." in key and not spec.box.is_class_agnostic:
            box_size = 5 if predicts_angles(state.get(key.replace(".bbox_pred.", ".cls_score.")), values) else 4
            result[key] = np.concatenate([np.zeros_like(values[:box_size]), values])
        elif ".mask_fcn_logits." in key and not spec.mask.is_class_agnostic:
            result[key] = np.concatenate([np.zeros_like(values[:1]), values])
    return result
