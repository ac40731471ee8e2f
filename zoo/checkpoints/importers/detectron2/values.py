"""The values that detectron2's two kinds of configuration share."""

from typing import Any

from ....errors import ZooError
from ....registry.catalogue import find_labels
from ..configs.sections import Section
from ..conventions import SHARED_SETTINGS, STRIDES, Configured, Settings

SETTINGS = SHARED_SETTINGS | {"resize_antialias": True}  # it resizes with Pillow
BACKBONE_MAPS = ["res2", "res3", "res4", "res5"]
POOLED_LEVELS = ["p2", "p3", "p4", "p5"]
RPN_LEVELS = [*POOLED_LEVELS, "p6"]
BATCH_NORMS = ("BN", "SyncBN", "nnSyncBN", "naiveSyncBN", "naiveSyncBN_N")  # at inference they are all the same
BACKBONE_NORMS = {"FrozenBN": "frozen", "GN": "group", **dict.fromkeys(BATCH_NORMS, "batch")}
HEAD_NORMS: dict[Any, str] = {
    "": "none",
    None: "none",
    "GN": "group",
    **dict.fromkeys(("FrozenBN", *BATCH_NORMS), "batch"),
}
IS_ALIGNED = {"ROIAlignV2": True, "ROIAlign": False}
CITYSCAPES = ("person", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle")


def chosen(section: Section, key: str, meanings: dict, default: Any) -> Any:
    return meanings[section.one_of(key, list(meanings), default)]


def anchor_settings(sizes: Any, ratios: Any) -> Settings:
    """Gives the anchors' settings. `sizes` and `ratios` each hold a list for every level, or one for all."""
    ratios = _for_each_level(ratios)
    if any(level != ratios[0] for level in ratios):
        raise ZooError(f"anchors' aspect ratios that differ between levels are not supported: {ratios}.")
    return {"anchor_sizes": _for_each_level(sizes), "aspect_ratios": ratios[0]}


def _for_each_level(values: Any) -> list:
    levels = values if isinstance(values[0], list) else [values]
    return levels * len(STRIDES) if len(levels) == 1 else levels


def rpn_depth(section: Section, key: str, channels: int) -> int:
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
    if first.startswith("keypoints_coco_"):
        return find_labels("person").names[1:]
    return CITYSCAPES if first.startswith("cityscapes_fine_instance_seg_") else ()
