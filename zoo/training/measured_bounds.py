"""Measuring which bounds on proposals and detections a trained model needs for its most crowded images."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..boxes.upright import box_iou
from ..data import Record
from ..inference.batch_runner import BatchRunner
from ..inference.engine import Options
from ..live_models.eager_engine import open_eager
from ..media.large_images import open_image
from ..registry.bounds import PROPOSALS_PER_OBJECT, bounds_of, wider_bounds
from ..registry.spec import Spec
from ..resolving.resolve import ResolvedModel
from .defaults import bounds_for_count, fullest_window

FULLEST_IMAGES = 3
MAX_DOUBLINGS = 3
MIN_RECALL_GAIN = 0.005  # the share of the labelled objects that doubling must add
MATCH_IOU = 0.5


class Scene(NamedTuple):
    image: np.ndarray
    boxes: np.ndarray  # the labelled objects, in its pixels


class Count(NamedTuple):
    recalled: int  # the labelled objects that were detected, in all scenes
    most_detections: int  # confident ones, in one scene


def measured_bounds(
    model: ResolvedModel, records: Sequence[Record], tile: int, fixed: Collection[str]
) -> dict[str, int]:
    """Double the bounds while that detects more of the labelled objects, and return those that must be wider.

    Args:
        model: The trained model, with its recommended threshold.
        records: The run's images, of which the fullest are used.
        tile: The side of the run's tiles, or 0.
        fixed: The settings that the user gave, which stay.
    """
    spec = model.metadata.spec
    initial = {key: bound for key, bound in bounds_of(spec).items() if key not in fixed}
    windows = [(record, *fullest_window(record, tile)) for record in records]
    fullest = sorted(windows, key=lambda entry: -entry[1])[:FULLEST_IMAGES]
    _, most_objects, _ = fullest[0]
    is_crowded = bool(wider_bounds(spec, 2 * most_objects))
    if not initial or not is_crowded:
        return {}

    scenes = [_crop_scene(record, window, spec) for record, _, window in fullest]
    min_gain = max(1, MIN_RECALL_GAIN * sum(len(scene.boxes) for scene in scenes))
    bounds = initial
    count = _count_detections(model, bounds, scenes)
    for _ in range(MAX_DOUBLINGS):
        doubled = {key: 2 * bound for key, bound in bounds.items()}
        next_count = _count_detections(model, doubled, scenes)
        if next_count.recalled - count.recalled <= min_gain:
            break
        bounds, count = doubled, next_count

    chosen = {key: bound for key, bound in bounds.items() if key in PROPOSALS_PER_OBJECT}
    chosen |= bounds_for_count(spec.override(chosen), count.most_detections)
    return {key: bound for key, bound in chosen.items() if key in initial and bound > initial[key]}


def _crop_scene(record: Record, window: tuple[int, int, int, int], spec: Spec) -> Scene:
    """Crop a record to `window` (x1, y1, x2, y2), keeping the objects whose centres are inside."""
    left, top, right, bottom = window
    boxes = record.boxes[~record.crowd] - (left, top, left, top)
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    is_inside = ((centres >= 0) & (centres <= (right - left, bottom - top))).all(1)
    image = open_image(record.source, spec.transform)
    return Scene(image[top:bottom, left:right], boxes[is_inside])


def _count_detections(model: ResolvedModel, bounds: dict[str, int], scenes: list[Scene]) -> Count:
    metadata = model.metadata.with_spec(model.metadata.spec.override(bounds))
    engine = open_eager(replace(model, metadata=metadata), Options())
    runner = BatchRunner(engine, batch_size=1, score_threshold=metadata.recommended_threshold, tile=0)
    with warnings.catch_warnings(action="ignore"):  # they would be about bounds that are only being tried
        results = list(runner.stream(scene.image for scene in scenes))
    recalled = 0
    for scene, result in zip(scenes, results, strict=True):
        best_iou = box_iou(scene.boxes, result.boxes).max(1, initial=0)
        recalled += int((best_iou >= MATCH_IOU).sum())
    return Count(recalled, max(map(len, results)))
