"""The defaults of a new run, chosen from the data's statistics. docs/training.md gives the reasons."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from torch import nn

from ..data import Record
from ..registry.bounds import wider_bounds
from ..registry.settings import BoxSettings, RPNSettings
from ..registry.spec import Spec
from .recipe import Recipe

# For the model's settings that are still at torchvision's values.
FEWER_SAMPLES = {
    "rpn_pre_nms_top_n_train": 500,
    "rpn_post_nms_top_n_train": 500,
    "rpn_fg_iou_thresh": 0.6,
    "box_batch_size_per_image": 160,
    "box_positive_fraction": 0.4,
}
SPARE_ROOM = 1.25  # the bounds allow this many objects for each of the fullest image
BATCH_SIZE = 2
FEW_IMAGES = 300  # a smaller set is short of steps, and gets batches of one
IMAGES_SEEN = 1400  # at the model's own size, so that a small set gets more epochs
MIN_EPOCHS = 7
EPOCHS_OF_WHOLE_IMAGES = 11  # or more. Rising resolution makes them cheap.
MAX_EPOCHS = 60
MIN_VAL_IMAGES = 32

# The resolution is changed only to bring the small objects into this range, in pixels.
SMALL_OBJECTS = (24, 64)
SCALES = (0.6, 4 / 3)
MIN_SIZE = 256
CROP_OVER_LARGE_OBJECTS = 1.3
MIN_CROP = 256
WORTH_CROPPING = 0.6  # of an image's area
CROWDED = 0.3  # the share of an image that its boxes cover, from which every crop would cut many objects
CROPS_COVER = 0.6  # of the images' area in an epoch, which is enough since most are placed on objects
START_SCALE = 0.6  # for images that are not cropped
BACKBONE_FACTORS = (0.5, 1.0)
USUAL_WEIGHT = 0.1  # the size of weights for which that factor is 1
ANY_ANGLE = 0.3  # the length of the mean of the poses' directions, below which there is no usual way up


def chosen_settings(spec: Spec, records: Sequence[Record], tile: int, may_resize: bool) -> dict[str, Any]:
    """Gives the changes that a run makes to the model's settings."""
    own, usual = spec.to_dict(), RPNSettings().to_dict() | BoxSettings().to_dict()
    settings: dict[str, Any] = {key: value for key, value in FEWER_SAMPLES.items() if own[key] == usual[key]}
    if tile:
        return settings | {"min_size": tile, "max_size": tile, "fixed_size": (), "resize": True}
    follows_sides = spec.transform.resize and not spec.transform.fixed_size
    scale = _better_scale(spec, records) if may_resize and follows_sides else 1
    if scale != 1:
        min_size = _in_steps_of_32(spec.transform.min_size[-1] * scale)
        settings |= {
            "min_size": min_size,
            "max_size": round(spec.transform.max_size * min_size / spec.transform.min_size[-1]),
        }
    return settings


def room_for_objects(spec: Spec, records: Sequence[Record], tile: int) -> dict[str, int]:
    """Return wider bounds, if the fullest image or tile needs them. The trained model later measures them."""
    return room_for(spec, max(fullest_window(record, tile)[0] for record in records))


def room_for(spec: Spec, objects: int) -> dict[str, int]:
    """Return the bounds that must be wider for this many objects and some to spare, in whole hundreds."""
    needed = wider_bounds(spec, math.ceil(SPARE_ROOM * objects))
    return {key: math.ceil(bound / 100) * 100 for key, bound in needed.items()}


def fullest_window(record: Record, tile: int) -> tuple[int, tuple[int, int, int, int]]:
    """Return the most objects that the model sees at once, and that tile or the whole image as x1, y1, x2, y2."""
    boxes = record.boxes[~record.crowd]
    size = np.array([record.width, record.height])
    if not tile:
        return len(boxes), (0, 0, record.width, record.height)
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    most, corner = 0, np.zeros(2)
    for shift in product((0, tile / 2), repeat=2):
        cells, counts = np.unique((centres + shift) // tile, axis=0, return_counts=True)
        if counts.max(initial=0) > most:
            most, corner = int(counts.max()), cells[counts.argmax()] * tile - shift
    left, top = np.minimum(corner, size - tile).clip(0).astype(int).tolist()
    return most, (left, top, min(left + tile, record.width), min(top + tile, record.height))


def chosen_recipe(given: dict[str, Any], own: Spec, spec: Spec, records: Sequence[Record], processes: int) -> Recipe:
    """Gives the defaults, with what is `given` in their place. `own` is the model before the changes, `spec` after."""
    keys: dict[str, Any] = {}
    keys["val_pictures"] = max(MIN_VAL_IMAGES, len(records) // 5)
    keys["quarter_turns"] = bool(spec.num_keypoints) and _poses_lie_at_any_angle(records)
    tile = given.get("tile", 0)
    crop = (given.get("crop") or _tile_side(spec)) if tile else given.get("crop", _useful_crop(spec, records))
    keys["start_scale"] = 1 if crop or _has_one_size(spec) else START_SCALE
    # With crops, the optimiser would take too large a share of a step of one.
    keys["batch_size"] = 1 if not crop and len(records) < FEW_IMAGES else BATCH_SIZE

    area = sum(math.prod(shown_size(record, spec, tile)) for record in records)
    per_epoch = max(len(records), round(CROPS_COVER * area / crop**2)) if crop else len(records)
    own_area = sum(math.prod(shown_size(record, own)) for record in records)
    epochs = max(IMAGES_SEEN / len(records), 0 if crop else EPOCHS_OF_WHOLE_IMAGES)
    epochs *= min(1, own_area / area)  # enlarged images take longer
    keys["epochs"] = 0 if given.get("time") else min(max(round(epochs), MIN_EPOCHS), MAX_EPOCHS)

    keys |= given | {"crop": crop}
    # Adam's best rate falls with the layers' width, and rises with the root of the batch.
    batch = keys["batch_size"] * keys.get("accumulate", 1) * processes
    keys.setdefault("lr", 0.05 / spec.neck.channels * math.sqrt(batch / BATCH_SIZE))
    return Recipe(**keys, processes=processes, pictures=per_epoch)


def chosen_backbone_factor(backbone: nn.Module) -> float:
    """Gives the backbone's share of the rate. Adam's steps do not grow with the weights, so large ones need more."""
    sizes = [float(weight.detach().square().mean().sqrt()) for weight in backbone.parameters() if weight.ndim > 1]
    return round(float(np.clip(np.median(sizes or [0]) / USUAL_WEIGHT, *BACKBONE_FACTORS)), 1)


def shown_size(record: Record, spec: Spec, tile: int = 0) -> list[int]:
    """Gives the image's height and width at the scale at which the model sees it."""
    if tile and max(record.height, record.width) > tile:
        return [max(1, side * _tile_side(spec) // tile) for side in (record.height, record.width)]
    return spec.transform.resized(record.height, record.width, max(spec.transform.min_size))


def _has_one_size(spec: Spec) -> bool:
    """Tells whether smaller images would be padded again, or may be refused by the backbone."""
    return spec.transform.pad_to_square or bool(spec.transform.fixed_size)


def _tile_side(spec: Spec) -> int:
    """Gives a tile's side in the model's pixels."""
    return min(spec.transform.min_size[-1], spec.transform.max_size)


def _better_scale(spec: Spec, records: Sequence[Record]) -> float:
    small = _size_quantile(spec, records, 0.15, lambda sides: np.sqrt(sides.prod(1)))
    scale = float(np.clip(np.clip(small, *SMALL_OBJECTS) / small, *SCALES))
    own_resolution = float(np.median([record.height / shown_size(record, spec)[0] for record in records]))
    if scale > 1:  # enlarging an image adds no detail
        return max(1, min(scale, own_resolution))
    return min(1, max(scale, MIN_SIZE / spec.transform.min_size[-1]))


def _useful_crop(spec: Spec, records: Sequence[Record]) -> int:
    """Gives a side that holds nearly every object, or 0 if that would be most of an image or would cut many objects."""
    if _has_one_size(spec) or np.median([_covered_share(record) for record in records]) >= CROWDED:
        return 0
    large = _size_quantile(spec, records, 0.95, lambda sides: sides.max(1))
    side = max(MIN_CROP, _in_steps_of_32(CROP_OVER_LARGE_OBJECTS * large))
    area = np.median([math.prod(shown_size(record, spec)) for record in records])
    return side if side**2 <= WORTH_CROPPING * area else 0


def _covered_share(record: Record) -> float:
    sides = record.boxes[:, 2:] - record.boxes[:, :2]
    return float(sides.prod(1).sum()) / (record.height * record.width)


def _size_quantile(spec: Spec, records: Sequence[Record], share: float, size_of: Any) -> float:
    # Each class counts alike, as it does in AP.
    sides, labels = [], []
    for record in records:
        boxes = record.boxes[~record.crowd] * shown_size(record, spec)[0] / record.height
        sides.append(boxes[:, 2:] - boxes[:, :2])
        labels.append(record.labels[~record.crowd])
    sizes = size_of(np.concatenate(sides))
    every_label = np.concatenate(labels)
    order = sizes.argsort()
    weights = (1 / np.bincount(every_label)[every_label])[order].cumsum()
    return float(sizes[order][np.searchsorted(weights, share * weights[-1])])


def _poses_lie_at_any_angle(records: Sequence[Record]) -> bool:
    """Tells whether poses have no usual way up, by the line from their first keypoint to their last."""
    keypoints = np.concatenate([record.keypoints for record in records if record.keypoints is not None])
    lines = (keypoints[:, -1] - keypoints[:, 0])[(keypoints[:, 0, 2] > 0) & (keypoints[:, -1, 2] > 0)]
    lines = lines[lines[:, :2].any(1)]
    angles = np.arctan2(lines[:, 1], lines[:, 0])
    return len(angles) >= 20 and all(abs(np.exp(1j * times * angles).mean()) < ANY_ANGLE for times in (1, 2))


def _in_steps_of_32(side: float) -> int:
    return max(32, round(side / 32) * 32)
