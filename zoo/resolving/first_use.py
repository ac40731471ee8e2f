"""Check official weights on first use, with a photo of a person at a known position. Needs no torch."""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..boxes.upright import box_iou
from ..checkpoints.state_dicts import State
from ..errors import ZooError
from ..files import write_bytes
from ..hub.cache import cache_folder
from ..media.images import read_image
from ..media.masks import paste_window
from ..registry.catalogue import PACKAGE, Manifest
from ..registry.metadata import Metadata

SKIP = "RCNN_ZOO_SKIP_FIRST_CHECK"
PHOTO = PACKAGE / "validation" / "photos" / "astronaut.jpg"
PHOTO_SIZE = 512, 512
# The numbers below are calibrated: tests/checkpoints/test_first_use.py holds correct and broken models to a margin on
# either side of each. At a short side of 800 the person is so large that correct models miss her.
SHORT_SIDE = 320
# Model-labelled, in the photo's pixels.
BOX = np.array([[15, 12, 370, 510]])
MASK_AT_POINT = {(225, 130): True, (340, 60): False}  # whether each (x, y) is on the person
KEYPOINTS = {"nose": (222, 124), "left_eye": (244, 105), "right_eye": (201, 104)}
MIN_IOU = 0.5
MIN_SCORE = 0.3
KEYPOINT_REACH = 50  # pixels
# The label sets in which every person is labelled. LVIS labels few of its people, so correct models may miss one.
LABELS_WITH_PEOPLE = ("coco", "coco80", "person")

Arrays = Mapping[str, np.ndarray]


class Unchecked(NamedTuple):
    """A catalogue model that awaits its check, as its manifest describes it, without the user's overrides."""

    metadata: Metadata
    tensors: State
    marker: Path  # an empty file, written once the model has passed


def pending_marker(name: str, manifest: Manifest) -> Path | None:
    """Return the path of the marker file for weights that still need the check, or None."""
    if manifest.url is None or manifest.labels not in LABELS_WITH_PEOPLE or os.environ.get(SKIP):
        return None
    marker = cache_folder() / "checked" / f"{name}.{manifest.checksum[1]}"
    return None if marker.exists() else marker


def check_first_use(model: Unchecked | None, detect: Callable[[Unchecked, np.ndarray], Arrays]) -> None:
    """Raise unless the model detects the person. `detect` returns the graph contract's outputs for one image."""
    if model is None or model.marker.exists():
        return
    print(f"Checking {model.metadata.name} on a known photo, once.", file=sys.stderr)
    metadata = model.metadata.with_spec(model.metadata.spec.override({"min_size": SHORT_SIDE}))
    outputs = detect(Unchecked(metadata, model.tensors, model.marker), read_image(PHOTO))
    detections = {name: batch[0] for name, batch in outputs.items()}
    if fault := _find_fault(detections, metadata):
        raise ZooError(
            f"{model.metadata.name} fails its first check: {fault}. Its results would be wrong, so it is not used. "
            f"Please report this, and choose another model. To use it all the same, set {SKIP}=1."
        )
    with suppress(OSError):  # it is then checked again
        write_bytes(model.marker, b"")


def _find_fault(detections: Arrays, metadata: Metadata) -> str | None:
    """Describe the first thing that is wrong with the person's box, mask or keypoints. A NaN counts as wrong.

    `detections` are those of one image: `boxes` [N, 4], `scores` and `labels` [N], and any `masks` and `keypoints`.
    """
    is_person = np.array(metadata.labels.names)[detections["labels"]] == "person"
    overlaps = box_iou(BOX, detections["boxes"])[0] >= MIN_IOU
    scores = detections["scores"] * is_person * overlaps
    if not scores.max() >= MIN_SCORE:
        return "it does not find the person in a known photo"
    best = scores.argmax()
    if "masks" in detections:
        mask = np.zeros(PHOTO_SIZE, bool)
        window, probabilities = paste_window(detections["masks"][best], detections["boxes"][best], PHOTO_SIZE)
        mask[window] = probabilities > 0.5
        if any(mask[y, x] != is_inside for (x, y), is_inside in MASK_AT_POINT.items()):
            return "its mask does not fit the person in a known photo"
    if "keypoints" in detections:
        for name, expected in KEYPOINTS.items():
            index = metadata.labels.keypoint_names.index(name)
            distance = np.hypot(*(detections["keypoints"][best, index, :2] - expected))
            if not distance <= KEYPOINT_REACH:
                return f"it misplaces the {name} of the person in a known photo"
    return None
