"""Starting a model with rotated boxes from the tensors of one with upright boxes."""

import re

import numpy as np

from ..registry.spec import Spec
from ..registry.state_hash import as_array
from .state_dicts import State

RPN_REGRESSION = "rpn.head.bbox_pred"
BOX_REGRESSION = re.compile(r"(roi_heads\.box\d*_predictor)\.bbox_pred\.bias")
UPRIGHT_OFFSETS = (1.0, 1.0)  # the RPN's midpoint offsets of an upright box
UPRIGHT_ANGLE = (0.0,)


def angle_rows(state: State, spec: Spec) -> State:
    """Return the regression layers that lack a rotated model's rows, with rows added that predict upright boxes."""
    new_rows: State = {}
    anchors = state.get("rpn.head.cls_logits.bias")
    if spec.geometry.has_rotated_proposals and anchors is not None:
        new_rows |= _widened(state, RPN_REGRESSION, len(anchors), UPRIGHT_OFFSETS)
    for match in map(BOX_REGRESSION.fullmatch, state):
        if match and spec.geometry.is_rotated:
            classes = 1 if spec.box.is_class_agnostic else len(state.get(f"{match[1]}.cls_score.bias", ()))
            new_rows |= _widened(state, f"{match[1]}.bbox_pred", classes, UPRIGHT_ANGLE)
    return new_rows


def _widened(state: State, layer: str, boxes: int, new_biases: tuple[float, ...]) -> State:
    """Return a layer's tensors with new rows after each box's four, or nothing if it does not have four for each."""
    keys = f"{layer}.weight", f"{layer}.bias"
    if not all(key in state and len(state[key]) == 4 * boxes for key in keys):
        return {}
    weight, bias = (as_array(state[key]) for key in keys)
    positions = np.repeat(np.arange(1, boxes + 1) * 4, len(new_biases))
    widened = np.insert(weight, positions, 0, axis=0), np.insert(bias, positions, new_biases * boxes)
    return dict(zip(keys, widened, strict=True))
