"""Measuring, with a run's trained model on its fullest images, which bounds are wide enough."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data import Record
from ..inference.batch_runner import BatchRunner
from ..inference.engine import Options
from ..live_models.eager_engine import open_eager
from ..media.box_iou import box_iou
from ..media.large_images import open_image
from ..registry.bounds import PROPOSALS_PER_OBJECT, bounds_of, wider_bounds
from ..registry.spec import Spec
from ..resolving.resolve import ResolvedModel
from .defaults import fullest_window, room_for

FULLEST_IMAGES = 3
MAX_DOUBLINGS = 3
WORTH_DOUBLING = 0.005  # the share of the labelled objects that doubling must add
FOUND_IOU = 0.5


class Scene(NamedTuple):
    image: np.ndarray
    boxes: np.ndarray  # the labelled objects, in its pixels


class Count(NamedTuple):
    found: int  # labelled objects, in all scenes
    most_detections: int  # confident ones, in one scene


def measured_bounds(
    model: ResolvedModel, records: Sequence[Record], tile: int, fixed: Collection[str]
) -> dict[str, int]:
    """Double the bounds while that finds more of the labelled objects, and return those that must be wider.

    Args:
        model: The trained model, with its recommended threshold.
        records: The run's images, of which the fullest are used.
        tile: The side of the run's tiles, or 0.
        fixed: The settings that the user gave, which stay.
    """
    spec = model.card.spec
    own = {key: bound for key, bound in bounds_of(spec).items() if key not in fixed}
    windows = [(record, *fullest_window(record, tile)) for record in records]
    fullest = sorted(windows, key=lambda each: -each[1])[:FULLEST_IMAGES]
    is_crowded = wider_bounds(spec, 2 * fullest[0][1])
    if not own or not is_crowded:
        return {}

    scenes = [_scene(record, window, spec) for record, _, window in fullest]
    least_gain = max(1, WORTH_DOUBLING * sum(len(scene.boxes) for scene in scenes))
    bounds = own
    count = _count(model, bounds, scenes)
    for _ in range(MAX_DOUBLINGS):
        doubled = {key: 2 * bound for key, bound in bounds.items()}
        next_count = _count(model, doubled, scenes)
        if next_count.found - count.found <= least_gain:
            break
        bounds, count = doubled, next_count

    chosen = {key: bound for key, bound in bounds.items() if key in PROPOSALS_PER_OBJECT}
    chosen |= room_for(spec.override(chosen), count.most_detections)
    return {key: bound for key, bound in chosen.items() if key in own and bound > own[key]}


def _scene(record: Record, window: tuple[int, int, int, int], spec: Spec) -> Scene:
    left, top, right, bottom = window
    boxes = record.boxes[~record.crowd] - (left, top, left, top)
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    is_inside = ((centres >= 0) & (centres <= (right - left, bottom - top))).all(1)
    return Scene(open_image(record.source, spec.transform)[top:bottom, left:right], boxes[is_inside])


def _count(model: ResolvedModel, bounds: dict[str, int], scenes: list[Scene]) -> Count:
    card = model.card.with_spec(model.card.spec.override(bounds))
    engine = open_eager(replace(model, card=card), Options())
    runner = BatchRunner(engine, batch_size=1, score_threshold=card.recommended_threshold, tile=0)
    with warnings.catch_warnings(action="ignore"):  # they would tell of bounds that are only being tried
        results = list(runner.stream(scene.image for scene in scenes))
    found = 0
    for scene, result in zip(scenes, results, strict=True):
        best_overlaps = box_iou(scene.boxes, result.boxes).max(1, initial=0)
        found += int((best_overlaps >= FOUND_IOU).sum())
    return Count(found, max(map(len, results)))
