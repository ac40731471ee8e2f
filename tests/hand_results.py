"""Results that are made by hand, whose masks are known to the pixel."""

from dataclasses import replace

import numpy as np

import zoo
from zoo.boxes.rotated import canonical, enclosing_boxes
from zoo.registry.labels import BACKGROUND, Labels
from zoo.registry.outputs import RotatedBoxes

LABELS = Labels((BACKGROUND, "cell", "=debris", "猫"), (None, 1, 2, 3))
ROTATED_OUTPUTS = {"rotated_boxes": RotatedBoxes("rotated_boxes", (5,))}


def result_of(boxes, labels=1, scores=None, size=(60, 80), source=None, has_masks=True):
    """Return a result whose masks fill their boxes exactly, for whole corners and sides of up to 150 pixels."""
    boxes = np.float32(boxes).reshape(-1, 4)
    scores = np.linspace(0.99, 0.7, len(boxes), dtype=np.float32) if scores is None else np.float32(scores)
    labels = np.broadcast_to(np.int64(labels), len(boxes))
    masks = np.ones((len(boxes), 64, 64), np.float32) if has_masks else None
    source = np.zeros((*size, 3), np.uint8) if source is None else source
    return zoo.Result(boxes, scores, labels, masks, None, size, LABELS, source, _mask_aligned=True)


def rotated_result_of(boxes, labels=1, scores=None, size=(60, 80), source=None):
    """Return an oriented model's result, for boxes of x, y, width, height and degrees."""
    rotated = canonical(np.reshape(boxes, (-1, 5)) * [1, 1, 1, 1, np.pi / 180])
    upright = enclosing_boxes(rotated).clip(0, size[::-1] * 2)
    result = result_of(upright, labels, scores, size, source, has_masks=False)
    return replace(result, rotated_boxes=rotated, _head_outputs=ROTATED_OUTPUTS)
