"""Estimating whether a bound has cut an image's detections. It reads only the scores, so it suits every engine."""

import numpy as np

from ..registry.bounds import DETECTIONS, PROPOSALS_PER_OBJECT, bounds_of, wider_bounds
from ..registry.metadata import Metadata
from ..registry.spec import Spec


def reached_bounds(scores: np.ndarray, metadata: Metadata, threshold: float) -> frozenset[str]:
    """Return the keywords of the bounds that may have cut detections which score at least `threshold`."""
    # Far below the recommended threshold, most detections are no objects, and draw few proposals.
    object_threshold = np.clip(threshold, metadata.recommended_threshold / 2, metadata.recommended_threshold)
    num_objects = int((scores >= object_threshold).sum())
    reached = set(wider_bounds(metadata.spec, num_objects))
    if (scores >= threshold).sum() >= metadata.spec.box.detections_per_img:
        reached.add(DETECTIONS)
    return frozenset(reached)


def bounds_warning(reached: frozenset[str], spec: Spec) -> str:
    """Describe what `reached_bounds` returned, with the remedy. The text follows the image's name."""
    bounds = bounds_of(spec)
    proposal_keys = [key for key in PROPOSALS_PER_OBJECT if key in reached]
    causes = []
    if DETECTIONS in reached:
        causes.append(f"has reached the maximum of {bounds[DETECTIONS]} detections")
    if proposal_keys:
        causes.append("is too crowded for " + " and ".join(f"{key} = {bounds[key]}" for key in proposal_keys))
    if DETECTIONS in reached:
        remedy = f"Raise {DETECTIONS}, and the bounds on proposals follow unless you set them"
    else:
        needed = wider_bounds(spec, bounds[DETECTIONS])
        remedy = "Raise " + " and ".join(f"{key} to {needed[key]}" for key in proposal_keys)
    return (
        f"{' and '.join(causes)}, so objects may be missing. {remedy}. "
        "Use --set, or a keyword in Python, with a model's name or a checkpoint, or at export. Or use smaller tiles."
    )
