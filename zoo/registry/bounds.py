"""The three settings that bound how many objects a model can find, and the room that an object takes in each.

Each object draws several proposals, and the best-scored objects take theirs first. So a bound on proposals begins to
lose objects long before their number reaches it. docs/speed.md has the measurements.
"""

from collections.abc import Mapping
from typing import Any

from .spec import Spec

DETECTIONS = "box_detections_per_img"
PROPOSALS_PER_OBJECT = {"rpn_pre_nms_top_n_test": 10, "rpn_post_nms_top_n_test": 5}
ROOM_PER_OBJECT = {DETECTIONS: 1} | PROPOSALS_PER_OBJECT


def bounds_of(spec: Spec) -> dict[str, int]:
    """Return the three bounds by their keywords."""
    settings = spec.rpn.to_dict() | spec.box.to_dict()
    return {key: settings[key] for key in ROOM_PER_OBJECT}


def wider_bounds(spec: Spec, objects: int) -> dict[str, int]:
    """Return the bounds that are too narrow for this many objects, each with the value that it needs."""
    needed = {key: room * objects for key, room in ROOM_PER_OBJECT.items()}
    return {key: needed[key] for key, bound in bounds_of(spec).items() if needed[key] > bound}


def with_keywords(spec: Spec, settings: Mapping[str, Any]) -> Spec:
    """Apply a user's settings. If they raise the maximum of detections, the bounds that they leave out follow it."""
    changed = spec.override(settings)
    if changed.box.detections_per_img <= spec.box.detections_per_img:
        return changed
    return spec.override(wider_bounds(changed, changed.box.detections_per_img) | dict(settings))
