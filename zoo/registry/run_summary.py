"""What a model's files record of the training run that made it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from .names import one_line
from .spec import Spec

# COCO's IoU types and one for rotated boxes, each with our word for it.
KINDS = {"bbox": "box", "segm": "mask", "keypoints": "keypoint", "rotated": "rotated"}
SPLITS = {"train": "training", "val": "validation", "test": "test"}
SETTINGS_WITHOUT_EFFECT = ("extra_outputs", "own_modules")  # on the detections
HASH_DIGITS = 16


@dataclass(frozen=True)
class RunSummary:
    """A run's name, data and accuracy. What is not known is empty or 0."""

    name: str
    data: str = ""  # the dataset's name, never its path
    images: dict[str, int] = field(default_factory=dict)  # by split
    objects: int = 0  # in the training split
    epoch: int = 0  # whose weights the run kept
    ap: dict[str, dict[str, float]] = field(default_factory=dict)  # by split and IoU type, in fp32
    measured_on: str = ""  # the `model_hash` of the model that has this AP

    def with_ap(self, scores: Mapping[str, Any], measured_on: str) -> Self:
        """Return a copy with the AP in `scores`, which holds the figures of `eval` by split, as `metrics.json` does."""
        ap = {}
        for split in SPLITS:
            by_kind = {kind: scores[split][kind]["AP"] for kind in KINDS if kind in scores.get(split, ())}
            if defined := {kind: float(value) for kind, value in by_kind.items() if value is not None}:
                ap[split] = defined
        return replace(self, ap=ap, measured_on=measured_on)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        images = fields["images"]
        ap = {}
        for split in SPLITS:
            if by_kind := fields["ap"].get(split):
                ap[split] = {kind: float(by_kind[kind]) for kind in KINDS if kind in by_kind}
        return cls(
            name=one_line(fields["name"]),
            data=one_line(fields["data"]),
            images={split: int(images[split]) for split in SPLITS if split in images},
            objects=int(fields["objects"]),
            epoch=int(fields["epoch"]),
            ap=ap,
            measured_on=str(fields["measured_on"]),
        )


def model_hash(weights_hash: str, spec: Spec, tile: int) -> str:
    """Hash all that decides a model's detections: its weights, its inference settings and its tiles.

    Settings at their defaults are left out, so that a release which adds a setting computes the same hash.
    """
    settings = {}
    for part in spec.parts(spec.heads):
        fields = part.keywords()
        for key, value in part.to_dict(with_training=False).items():
            if key not in SETTINGS_WITHOUT_EFFECT and value != fields[key].default:
                settings[key] = value
    text = json.dumps([weights_hash, spec.heads, settings, tile], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:HASH_DIGITS]
