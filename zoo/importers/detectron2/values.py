"""The values that detectron2's two kinds of configuration share."""

import math
import re
from collections.abc import Sequence
from typing import Any

from ...errors import ZooError
from ...registry.catalogue import find_labels
from ...registry.settings import anchor_settings
from ..configs.sections import Section
from ..conventions import SHARED_SETTINGS, Configured, OwnBackbone, Settings, normalisation

SETTINGS = SHARED_SETTINGS | {"resize_antialias": True}  # it resizes with Pillow
RESNET_MAPS = ["res2", "res3", "res4", "res5"]
BATCH_NORMS = ("BN", "SyncBN", "nnSyncBN", "naiveSyncBN", "naiveSyncBN_N")  # at inference they are all the same
BACKBONE_NORMS = {"FrozenBN": "frozen", "GN": "group", **dict.fromkeys(BATCH_NORMS, "batch")}
HEAD_NORMS: dict[Any, str] = {
    "": "none",
    None: "none",
    "GN": "group",
    "LN": "layer",
    **dict.fromkeys(("FrozenBN", *BATCH_NORMS), "batch"),
}
IS_ALIGNED = {"ROIAlignV2": True, "ROIAlign": False}
CITYSCAPES = ("person", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle")


def chosen(section: Section, key: str, meanings: dict, default: Any) -> Any:
    return meanings[section.one_of(key, list(meanings), default)]


def anchors_for(sizes: Any, ratios: Any, strides: Sequence[int]) -> Settings:
    """Gives the anchors' settings. `sizes` and `ratios` each hold a list for every level, or one for all."""
    sizes, ratios = (_for_each_level(each, len(strides)) for each in (sizes, ratios))
    if len({len(level) for level in ratios}) > 1:  # their tensors could not be put in our order
        raise ZooError(f"levels with different numbers of aspect ratios are not supported: {ratios}.")
    return anchor_settings(sizes, ratios) | {"anchor_strides": strides}


def _for_each_level(values: Any, count: int) -> list:
    levels = values if isinstance(values[0], list) else [values]
    return levels * count if len(levels) == 1 else levels


def strides_of(levels: Sequence[str], is_dilated: bool, own: OwnBackbone | None) -> list[int]:
    """Gives the strides that the user's module states for these levels, or else those that their names show."""
    if own and own.has_neck and hasattr(own.module, "output_shape"):
        shapes = own.module.output_shape()
        if shapes.keys() >= set(levels):
            return [shapes[name].stride for name in levels]
    if not all(re.fullmatch(r"(p|res|stage)\d", name) for name in levels):
        raise ZooError(f"the levels {levels} are not supported: their names do not show their strides.")
    return [16 if is_dilated and name == "res5" else 2 ** int(name[-1]) for name in levels]


def returned_layers(wanted: Sequence[str], maps: Sequence[Any], given: Sequence[Any]) -> Settings:
    """Numbers the `wanted` ones among all of a backbone's `maps`. It is built up to the last of those `given`."""
    if not wanted or not set(wanted) <= set(given) <= set(maps) or wanted[-1] != given[-1]:
        raise ZooError(f"reading the maps {wanted} of a backbone that gives {given} is not supported.")
    return {"returned_layers": [list(maps).index(name) + 1 for name in wanted]}


def top_levels(maps: Sequence[str], levels: Sequence[str], source: str) -> Settings:
    """Gives the settings of the levels that the RPN reads beyond one for each of the pyramid's maps."""
    extra = len(levels) - len(maps)
    first = 6 - len(maps)  # the last map gives p5, to whose stride images are padded
    is_in_order = list(levels) == [f"p{first + index}" for index in range(len(levels))]
    if not is_in_order or extra not in ((0, 1) if source == "pool" else (2,)):
        raise ZooError(f"an RPN that reads {levels} of a pyramid on {maps} is not supported.")
    return {"fpn_extra_levels": extra, "fpn_extra_source": source}


def level_numbers(section: Section, key: str, levels: Sequence[str], default: Any) -> list[int]:
    """Gives the places of a head's levels among the RPN's."""
    names = section.get(key, default)
    if not names or not set(names) <= set(levels):
        section.refuse(key, f"they must be among the RPN's levels, {levels}", names)
    return [number for number, name in enumerate(levels) if name in names]


def own_neck(levels: Sequence[str], own: OwnBackbone) -> Settings:
    divisor = getattr(own.module, "size_divisibility", 32 if levels[1:] else 1)
    return {"neck": "own", "backbone_maps": levels, "size_divisible": max(divisor, 1)}


def square_padding(side: int, settings: Settings) -> Settings:
    """Gives the settings for a neck that asks for squares of this side, or for none with 0."""
    if not side:
        return {}
    if side % 32 or side < settings.get("max_size", math.inf):
        raise ZooError(
            f"a square_pad of {side} is not supported: it must be a multiple of 32, and hold any resized image."
        )
    return {"pad_to_square": True} | ({} if side == settings["max_size"] else {"size_divisible": side})


def pixel_settings(section: Section, key: str, default: Any, mean: Any, std: Any) -> Settings:
    """Reads the order of the channels. That of more than three is clear only if nothing reverses them."""
    orders = {1: ["L", "BGR", "RGB"], 3: ["BGR", "RGB"]}.get(len(mean), ["RGBA", "RGB"])
    return normalisation(mean, std, "bgr" if section.one_of(key, orders, default) == "BGR" else "rgb")


def size_settings(min_size: Any, max_size: int) -> Settings:
    return {"resize": False} if min_size == 0 else {"min_size": min_size, "max_size": max_size}


def rpn_depth(section: Section, key: str, channels: int | None) -> int:
    widths = section.get(key, [-1])
    if any(width not in (-1, channels) for width in widths):
        section.refuse(key, "the RPN must be as wide as the pyramid")
    return len(widths)


def configured(settings: Settings, datasets: Any) -> Configured:
    """Adds the class names that the training sets imply, since detectron2's files hold none."""
    first = str(datasets[0] if isinstance(datasets, list) and datasets else datasets)
    return Configured(settings, None, _class_names(first), f"{first}, the data set in its configuration")


def _class_names(first: str) -> tuple[str, ...]:
    """Gives those of a data set that detectron2 comes with."""
    if first.startswith(("coco_2014_", "coco_2017_")):
        return find_labels("coco80").names[1:]
    if first.startswith("lvis_v1_"):
        return find_labels("lvis").names[1:]
    if first.startswith("keypoints_coco_"):
        return find_labels("person").names[1:]
    return CITYSCAPES if first.startswith("cityscapes_fine_instance_seg_") else ()
