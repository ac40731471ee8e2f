"""The defaults of a new run, chosen from the data's statistics. docs/recipe.md gives the reasons."""

import math
from collections.abc import Callable, Sequence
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
LIGHTER_SAMPLING = {
    "rpn_pre_nms_top_n_train": 500,
    "rpn_post_nms_top_n_train": 500,
    "rpn_fg_iou_thresh": 0.6,
    "box_batch_size_per_image": 160,
    "box_positive_fraction": 0.4,
}
# Upright anchors overlap a thin rotated object's box little, and its jittered copies stand in for many proposals.
ROTATED_SAMPLING = {"rpn_fg_iou_thresh": 0.5, "rpn_post_nms_top_n_train": 160}
ROTATED_MOSAIC = 0.5  # of the crops. Angles are learnt from nothing, which takes more objects in each step.
BOUND_MARGIN = 1.25  # the bounds allow this many objects for each of the fullest image
BATCH_SIZE = 2
FEW_IMAGES = 300  # a smaller set is short of steps, and gets batches of one
IMAGES_SEEN = 1400  # at the model's own size, so that a small set gets more epochs
MIN_EPOCHS = 7
EPOCHS_OF_WHOLE_IMAGES = 11  # or more. Rising resolution makes them cheap.
MAX_EPOCHS = 60
MIN_VAL_IMAGES = 32
LR_TIMES_WIDTH = 0.05  # the peak learning rate times the FPN's channels, at BATCH_SIZE

# The resolution is changed only to bring the small objects into this range, in pixels.
SMALL_OBJECTS = (24, 64)
SMALL_QUANTILE = 0.15  # of the objects' sizes
LARGE_QUANTILE = 0.95
SCALES = (0.6, 4 / 3)
MIN_SIZE = 256
CROP_OVER_LARGE_OBJECTS = 1.3
MIN_CROP = 256
MAX_CROP_AREA = 0.6  # of an image's area
CROWDED_COVERAGE = 0.3  # the share of an image that its boxes cover, from which every crop would cut many objects
EPOCH_COVERAGE = 0.6  # of the images' area in an epoch, which is enough since most are placed on objects
START_SCALE = 0.6  # for images that are not cropped
BACKBONE_FACTORS = (0.5, 1.0)
REFERENCE_WEIGHT_RMS = 0.1  # the weights' root mean square for which that factor is 1
MAX_MEAN_DIRECTION = 0.3  # the length of the mean of the poses' directions, below which there is no usual way up
MIN_POSES = 20  # to judge that by


def settings_for_data(spec: Spec, records: Sequence[Record], tile: int, may_resize: bool) -> dict[str, Any]:
    """Return the model settings that a run changes: lighter sampling, and a resolution that suits the objects."""
    current = spec.to_dict()
    stock = RPNSettings().to_dict() | BoxSettings().to_dict()
    sampling = LIGHTER_SAMPLING | (ROTATED_SAMPLING if spec.geometry.is_rotated else {})
    settings: dict[str, Any] = {key: value for key, value in sampling.items() if current[key] == stock[key]}
    if tile:
        return settings | {"min_size": tile, "max_size": tile, "fixed_size": (), "resize": True}
    uses_min_size = spec.transform.resize and not spec.transform.fixed_size
    scale = _resolution_scale(spec, records) if may_resize and uses_min_size else 1
    if scale != 1:
        old_min_size = spec.transform.min_size[-1]
        min_size = _round_to_32(old_min_size * scale)
        max_size = round(spec.transform.max_size * min_size / old_min_size)
        settings |= {"min_size": min_size, "max_size": max_size}
    return settings


def bounds_for_data(spec: Spec, records: Sequence[Record], tile: int) -> dict[str, int]:
    """Return wider bounds, if the fullest image or tile needs them. The trained model later measures them."""
    most_objects = max(fullest_window(record, tile)[0] for record in records)
    return bounds_for_count(spec, most_objects)


def bounds_for_count(spec: Spec, num_objects: int) -> dict[str, int]:
    """Return the bounds that must be wider for this many objects and some to spare, in whole hundreds."""
    needed = wider_bounds(spec, math.ceil(BOUND_MARGIN * num_objects))
    return {key: math.ceil(bound / 100) * 100 for key, bound in needed.items()}


def fullest_window(record: Record, tile: int) -> tuple[int, tuple[int, int, int, int]]:
    """Return the most objects that the model sees at once, and that tile or the whole image as x1, y1, x2, y2."""
    boxes = record.boxes[~record.crowd]
    size = np.array([record.width, record.height])
    if not tile:
        return len(boxes), (0, 0, record.width, record.height)
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    most, corner = 0, np.zeros(2)
    # Count the centres in each cell of four grids of tiles, which are offset by half a tile.
    for shift in product((0, tile / 2), repeat=2):
        cells, counts = np.unique((centres + shift) // tile, axis=0, return_counts=True)
        if counts.max(initial=0) > most:
            most = int(counts.max())
            corner = cells[counts.argmax()] * tile - shift
    left, top = np.minimum(corner, size - tile).clip(0).astype(int).tolist()
    right, bottom = min(left + tile, record.width), min(top + tile, record.height)
    return most, (left, top, right, bottom)


def recipe_for_data(
    user_keys: dict[str, Any], original_spec: Spec, spec: Spec, records: Sequence[Record], processes: int
) -> Recipe:
    """Return a recipe with defaults that suit the data, and with `user_keys` in their place.

    `original_spec` is the model before the run changed its settings, and `spec` after.
    """
    keys: dict[str, Any] = {}
    keys["val_pictures"] = max(MIN_VAL_IMAGES, len(records) // 5)
    keys["quarter_turns"] = bool(spec.num_keypoints) and _poses_lie_at_any_angle(records)
    tile = user_keys.get("tile", 0)
    default_crop = _tile_side(spec) if tile else _crop_side(spec, records)
    crop = user_keys.get("crop", default_crop)
    if tile and not crop:  # tiles are always crops
        crop = default_crop
    keys["start_scale"] = 1 if crop or _has_fixed_size(spec) else START_SCALE
    keys["mosaic"] = ROTATED_MOSAIC if crop and spec.geometry.is_rotated else 0
    # With crops, the optimiser would take too large a share of a step of one.
    keys["batch_size"] = 1 if not crop and len(records) < FEW_IMAGES else BATCH_SIZE

    area = sum(math.prod(input_size(record, spec, tile)) for record in records)
    samples_per_epoch = len(records)
    if crop:
        samples_per_epoch = max(samples_per_epoch, round(EPOCH_COVERAGE * area / crop**2))
    original_area = sum(math.prod(input_size(record, original_spec)) for record in records)
    epochs = max(IMAGES_SEEN / len(records), 0 if crop else EPOCHS_OF_WHOLE_IMAGES)
    epochs *= min(1, original_area / area)  # enlarged images take longer
    epochs = min(max(round(epochs), MIN_EPOCHS), MAX_EPOCHS)
    keys["epochs"] = 0 if user_keys.get("time") else epochs

    keys |= user_keys | {"crop": crop}
    # Adam's best rate falls with the layers' width, and rises with the root of the batch.
    batch = keys["batch_size"] * keys.get("accumulate", 1) * processes
    keys.setdefault("lr", LR_TIMES_WIDTH / spec.neck.channels * math.sqrt(batch / BATCH_SIZE))
    return Recipe(**keys, processes=processes, pictures=samples_per_epoch)


def backbone_lr_factor(backbone: nn.Module) -> float:
    """Return the backbone's factor on the learning rate. Large weights need more, as Adam's steps do not grow."""
    kernels = [weight.detach() for weight in backbone.parameters() if weight.ndim > 1]
    rms = [float(kernel.square().mean().sqrt()) for kernel in kernels]
    factor = np.median(rms or [0]) / REFERENCE_WEIGHT_RMS
    return round(float(np.clip(factor, *BACKBONE_FACTORS)), 1)


def input_size(record: Record, spec: Spec, tile: int = 0) -> list[int]:
    """Return the image's height and width at the scale at which the model sees it."""
    if tile and max(record.height, record.width) > tile:
        return [max(1, side * _tile_side(spec) // tile) for side in (record.height, record.width)]
    return spec.transform.resized(record.height, record.width, max(spec.transform.min_size))


def _has_fixed_size(spec: Spec) -> bool:
    """Return whether smaller images would be padded again, or may be refused by the backbone."""
    return spec.transform.pad_to_square or bool(spec.transform.fixed_size)


def _tile_side(spec: Spec) -> int:
    """Return a tile's side in the model's pixels."""
    return min(spec.transform.min_size[-1], spec.transform.max_size)


def _resolution_scale(spec: Spec, records: Sequence[Record]) -> float:
    """Return the factor on the resolution that brings the small objects towards SMALL_OBJECTS."""
    small = _size_quantile(spec, records, SMALL_QUANTILE, lambda sides: np.sqrt(sides.prod(1)))
    wanted = np.clip(small, *SMALL_OBJECTS)
    scale = float(np.clip(wanted / small, *SCALES))
    downscales = [record.height / input_size(record, spec)[0] for record in records]
    full_resolution = float(np.median(downscales))
    if scale > 1:  # enlarging an image adds no detail
        return max(1, min(scale, full_resolution))
    return min(1, max(scale, MIN_SIZE / spec.transform.min_size[-1]))


def _crop_side(spec: Spec, records: Sequence[Record]) -> int:
    """Return a crop side that holds nearly every object, or 0 if it would be most of an image or cut many objects."""
    if _has_fixed_size(spec) or np.median([_covered_share(record) for record in records]) >= CROWDED_COVERAGE:
        return 0
    large = _size_quantile(spec, records, LARGE_QUANTILE, lambda sides: sides.max(1))
    side = max(MIN_CROP, _round_to_32(CROP_OVER_LARGE_OBJECTS * large))
    area = np.median([math.prod(input_size(record, spec)) for record in records])
    return side if side**2 <= MAX_CROP_AREA * area else 0


def _covered_share(record: Record) -> float:
    sides = record.boxes[:, 2:] - record.boxes[:, :2]
    return float(sides.prod(1).sum()) / (record.height * record.width)


def _size_quantile(
    spec: Spec, records: Sequence[Record], quantile: float, size_of: Callable[[np.ndarray], np.ndarray]
) -> float:
    """Return a quantile of the objects' sizes at the model's scale. Each class counts alike, as it does in AP.

    `size_of` maps the boxes' widths and heights [N, 2] to sizes [N].
    """
    sides, labels = [], []
    for record in records:
        boxes = record.boxes[~record.crowd] * input_size(record, spec)[0] / record.height
        sides.append(boxes[:, 2:] - boxes[:, :2])
        labels.append(record.labels[~record.crowd])
    sizes = size_of(np.concatenate(sides))
    all_labels = np.concatenate(labels)
    order = sizes.argsort()
    weights = 1 / np.bincount(all_labels)[all_labels]
    cumulative = weights[order].cumsum()
    position = np.searchsorted(cumulative, quantile * cumulative[-1])
    return float(sizes[order][position])


def _poses_lie_at_any_angle(records: Sequence[Record]) -> bool:
    """Return whether poses have no usual way up, judged by the line from their first keypoint to their last."""
    keypoints = np.concatenate([record.keypoints for record in records if record.keypoints is not None])
    first, last = keypoints[:, 0], keypoints[:, -1]  # each [N, 3]: x, y, visibility
    both_labelled = (first[:, 2] > 0) & (last[:, 2] > 0)
    lines = (last - first)[both_labelled]
    lines = lines[lines[:, :2].any(1)]  # a line of no length has no angle
    angles = np.arctan2(lines[:, 1], lines[:, 0])
    if len(angles) < MIN_POSES:
        return False
    # Doubling the angles also catches poses that point both ways along one axis.
    mean_lengths = [abs(np.exp(1j * factor * angles).mean()) for factor in (1, 2)]
    return all(length < MAX_MEAN_DIRECTION for length in mean_lengths)


def _round_to_32(side: float) -> int:
    return max(32, round(side / 32) * 32)
