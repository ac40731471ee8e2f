"""Find the first stage in which a file that failed validation differs from its model."""

from typing import NamedTuple

import numpy as np

from ..registry.spec import Spec
from .pairing import PIXELS
from .pooler_nodes import Pooling
from .traces import Trace

TOLERANCE = 1e-3  # as a share of the tensor's largest value
POOLING_TOLERANCE = 5e-3  # larger, since the boxes themselves differ by floating-point error
MAX_MISSING_SHARE = 0.02  # of the boxes; fewer may be ties


class Stage(NamedTuple):
    name: str
    evidence: str


def first_differing_stage(actual: Trace, row: int, expected: Trace, spec: Spec, output: str) -> Stage:
    """Return the first stage in which one `row` of the file's batch differs from eager's trace of that image.

    `output` is the output in which the difference appeared. It selects the head to look at.
    """
    expected_image = expected.resized[0]
    image = _pad_like(actual.resized[row], expected_image)
    if evidence := _compare_tensors("the resized image", image, expected_image, TOLERANCE):
        return Stage("resizing", evidence)
    for level, (features, expected_features) in enumerate(zip(actual.levels, expected.levels, strict=True)):
        name = f"level {level} of the features"
        if evidence := _compare_tensors(name, features[row], expected_features[0], TOLERANCE):
            return Stage("the backbone", evidence)

    box_stages = 1 + len(spec.box.cascade_iou_thresh)
    head = _head_producing(output, spec)
    poolings = list(zip(actual.poolings, expected.poolings, strict=False))
    relevant = poolings[:box_stages]
    if head is not None:
        head_index = box_stages + spec.heads.index(head)
        if head_index < len(poolings):  # a TorchScript trace has only the first pooling
            relevant.append(poolings[head_index])
    for index, (pooling, expected_pooling) in enumerate(relevant):
        source_of_boxes = "the proposals" if index == 0 else "the box head"
        if stage := _compare_pooling(pooling, row, expected_pooling, source_of_boxes):
            return stage
    return Stage(f"the {head or 'box'} head", "the stages before it agree")


def _head_producing(output: str, spec: Spec) -> str | None:
    for head in spec.heads:
        if any(declared.name == output for declared in spec.head_settings[head].outputs):
            return head
    return None


def _pad_like(image: np.ndarray, padded: np.ndarray) -> np.ndarray:
    # In a file of one size, the exporter leaves the padding to the first convolution.
    missing = np.subtract(padded.shape, image.shape).clip(0)
    return np.pad(image, [(0, amount) for amount in missing])


def _compare_pooling(actual: Pooling, row: int, expected: Pooling, source_of_boxes: str) -> Stage | None:
    """Compare the RoIs of one pooling, and then the features that were pooled for the RoIs that both sides have.

    `row` is the image's place in the file's batch. `source_of_boxes` names the stage to blame if the RoIs differ.
    """
    distances = np.abs(expected.rois[:, None, 1:] - actual.rois[None, :, 1:]).max(2)  # [expected, actual]
    is_present = distances.min(1) <= PIXELS
    if (~is_present).mean() > MAX_MISSING_SHARE:
        return Stage(source_of_boxes, f"the file lacks {(~is_present).sum()} of eager's {len(is_present)} boxes there")
    # Two images can have the same box. One from another row of the batch counts only if this row lacks it.
    in_this_row = actual.rois[:, 0] == row
    nearest = np.where(in_this_row, distances, distances + PIXELS).argmin(1)
    values = actual.values[nearest[is_present]]
    expected_values = expected.values[is_present]
    evidence = _compare_tensors("what is pooled for the same boxes", values, expected_values, POOLING_TOLERANCE)
    return Stage("pooling", evidence) if evidence else None


def _compare_tensors(name: str, actual: np.ndarray, expected: np.ndarray, tolerance: float) -> str | None:
    if actual.shape != expected.shape:
        return f"{name} has the shape {list(actual.shape)}, not {list(expected.shape)}"
    relative_error = np.abs(actual - expected).max() / max(np.abs(expected).max(), 1e-12)
    return None if relative_error <= tolerance else f"{name} is off by {relative_error:.2%} of its largest value"
