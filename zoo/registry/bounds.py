"""The three top-k settings that bound how many objects a model can detect, and how many slots an object uses in each.

Each object attracts several proposals, and the highest-scoring objects get theirs first. So a bound on proposals starts
to lose objects long before their number reaches it. docs/speed.md has the measurements.
"""

from collections.abc import Mapping
from typing import Any

from .spec import Spec

DETECTIONS = "box_detections_per_img"
PROPOSALS_PER_OBJECT = {"rpn_pre_nms_top_n_test": 10, "rpn_post_nms_top_n_test": 5}
SLOTS_PER_OBJECT = {DETECTIONS: 1} | PROPOSALS_PER_OBJECT


def bounds_of(spec: Spec) -> dict[str, int]:
    """Return the three bounds by their keywords."""
    settings = spec.rpn.to_dict() | spec.box.to_dict()
    return {key: settings[key] for key in SLOTS_PER_OBJECT}


def wider_bounds(spec: Spec, objects: int) -> dict[str, int]:
    """Return the bounds that are too low for this many objects, each with the value that it needs."""
    needed = {key: slots * objects for key, slots in SLOTS_PER_OBJECT.items()}
    return {key: needed[key] for key, bound in bounds_of(spec).items() if needed[key] > bound}


def override_with_bounds(spec: Spec, settings: Mapping[str, Any]) -> Spec:
    """Apply a user's settings. If they raise the maximum detections, raise the proposal bounds that they omit too."""
    changed = spec.override(settings)
    if changed.box.detections_per_img <= spec.box.detections_per_img:
        return changed
    raised_bounds = wider_bounds(changed, changed.box.detections_per_img)
    return spec.override(raised_bounds | dict(settings))
