"""Check official weights when they are first used, on a photo whose person is known. Needs no torch."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..checkpoints.state_dicts import State
from ..errors import ZooError
from ..files import write_bytes
from ..hub.cache import cache_folder
from ..media.box_iou import box_iou
from ..media.images import read_image
from ..media.masks import paste_window
from ..registry.card import Card
from ..registry.catalogue import PACKAGE, Manifest

SKIP = "RCNN_ZOO_SKIP_FIRST_CHECK"
PHOTO = PACKAGE / "validation" / "photos" / "astronaut.jpg"
PHOTO_SIZE = 512, 512
# The numbers below are calibrated: tests/checkpoints/test_first_use.py holds right and broken models to a margin on
# either side of each. At a short side of 800 the person is so large that right models miss her.
SHORT_SIDE = 320
# Model-labelled, in the photo's pixels.
BOX = np.array([[15, 12, 370, 510]])
ON_THE_PERSON = {(225, 130): True, (340, 60): False}
KEYPOINTS = {"nose": (222, 124), "left_eye": (244, 105), "right_eye": (201, 104)}
MIN_IOU = 0.5
MIN_SCORE = 0.3
KEYPOINT_REACH = 50  # pixels
# The sets of classes in which every person is labelled. LVIS labels few of its people, so right models may miss one.
LABELS_WITH_PEOPLE = ("coco", "coco80", "person")

Arrays = Mapping[str, np.ndarray]


class Unchecked(NamedTuple):
    """A catalogue model as its manifest describes it, whatever the user has changed."""

    card: Card
    tensors: State
    note: Path  # which exists once the model has passed


def note_to_earn(name: str, manifest: Manifest) -> Path | None:
    """Return the path of the note that these weights still lack, if they need one."""
    if manifest.url is None or manifest.labels not in LABELS_WITH_PEOPLE or os.environ.get(SKIP):
        return None
    note = cache_folder() / "checked" / f"{name}.{manifest.checksum[1]}"
    return None if note.exists() else note


def check_first_use(model: Unchecked | None, detect: Callable[[Unchecked, np.ndarray], Arrays]) -> None:
    """Refuse a model that does not find the person. `detect` gives the graph contract's outputs for one image."""
    if model is None or model.note.exists():
        return
    print(f"Checking {model.card.name} on a known photo, once.", file=sys.stderr)
    card = model.card.with_spec(model.card.spec.override({"min_size": SHORT_SIDE}))
    outputs = detect(model._replace(card=card), read_image(PHOTO))
    found = {name: values[0] for name, values in outputs.items()}
    for fault in _faults_of_detections(found, card):
        raise ZooError(
            f"{model.card.name} fails its first check: {fault}. Its results would be wrong, so it is not used. Please "
            f"report this, and choose another model. To use it all the same, set {SKIP}=1."
        )
    with suppress(OSError):  # it is then checked again
        write_bytes(model.note, b"")


def _faults_of_detections(found: Arrays, card: Card) -> Iterator[str]:
    is_person = np.array(card.labels.names)[found["labels"]] == "person"
    scores = found["scores"] * is_person * (box_iou(BOX, found["boxes"])[0] >= MIN_IOU)
    if not scores.max() >= MIN_SCORE:
        yield "it does not find the person in a known photo"
        return
    best = scores.argmax()
    if "masks" in found:
        mask = np.zeros(PHOTO_SIZE, bool)
        window, probabilities = paste_window(found["masks"][best], found["boxes"][best], PHOTO_SIZE)
        mask[window] = probabilities > 0.5
        if any(mask[y, x] != is_inside for (x, y), is_inside in ON_THE_PERSON.items()):
            yield "its mask does not fit the person in a known photo"
    if "keypoints" in found:
        for name, place in KEYPOINTS.items():
            point = found["keypoints"][best, card.labels.keypoint_names.index(name), :2]
            if not np.hypot(*(point - place)) <= KEYPOINT_REACH:
                yield f"it misplaces the {name} of the person in a known photo"
