"""Finding the first stage in which a file that has failed differs from its model."""

from typing import NamedTuple

import numpy as np

from ..registry.spec import Spec
from .pairing import PIXELS
from .traces import Pooling, Trace

TOLERANCE = 1e-3  # as a share of the tensor's largest value
POOLING_TOLERANCE = 5e-3  # larger, since the boxes themselves differ by rounding
LOST_SHARE = 0.02  # of the boxes; fewer may be ties


class Stage(NamedTuple):
    name: str
    evidence: str


def first_differing_stage(found: Trace, row: int, expected: Trace, spec: Spec, output: str) -> Stage:
    """Names the first stage in which the file's trace `found` differs, in its `row`, from eager's `expected`."""
    resized = _padded_like(found.resized[row], expected.resized[0])
    if evidence := _tensor_gap("the resized image", resized, expected.resized[0], TOLERANCE):
        return Stage("resizing", evidence)
    for level, (ours, theirs) in enumerate(zip(found.levels, expected.levels, strict=True)):
        if evidence := _tensor_gap(f"level {level} of the features", ours[row], theirs[0], TOLERANCE):
            return Stage("the backbone", evidence)

    box_stages = 1 + len(spec.box.cascade_iou_thresh)
    head = {each.name: name for name in spec.heads for each in spec.head_settings[name].outputs}.get(output)
    poolings = list(zip(found.poolings, expected.poolings, strict=False))
    relevant = poolings[:box_stages]
    if head is not None:
        place = box_stages + spec.heads.index(head)
        if place < len(poolings):  # TorchScript shows only the first
            relevant.append(poolings[place])
    for number, (ours_pooled, theirs_pooled) in enumerate(relevant):
        source_of_boxes = "the proposals" if number == 0 else "the box head"
        if stage := _pooling_gap(ours_pooled, row, theirs_pooled, source_of_boxes):
            return stage
    return Stage(f"the {head or 'box'} head", "the stages before it agree")


def _padded_like(image: np.ndarray, padded: np.ndarray) -> np.ndarray:
    # In a file of one size, the exporter leaves the padding to the first convolution.
    return np.pad(image, [(0, max(0, wanted - size)) for size, wanted in zip(image.shape, padded.shape, strict=True)])


def _pooling_gap(found: Pooling, row: int, expected: Pooling, source_of_boxes: str) -> Stage | None:
    distances = np.abs(expected.rois[:, None, 1:] - found.rois[None, :, 1:]).max(2)
    present = distances.min(1) <= PIXELS
    if (~present).mean() > LOST_SHARE:
        return Stage(source_of_boxes, f"the file lacks {(~present).sum()} of eager's {len(present)} boxes there")
    # Two images can have the same box. One that is filed under another row counts only if this row lacks it.
    in_this_row = found.rois[:, 0] == row
    nearest = np.where(in_this_row, distances, distances + PIXELS).argmin(1)
    values = found.values[nearest[present]]
    evidence = _tensor_gap("what is pooled for the same boxes", values, expected.values[present], POOLING_TOLERANCE)
    return Stage("pooling", evidence) if evidence else None


def _tensor_gap(name: str, found: np.ndarray, expected: np.ndarray, tolerance: float) -> str | None:
    if found.shape != expected.shape:
        return f"{name} has the shape {list(found.shape)}, not {list(expected.shape)}"
    share = np.abs(found - expected).max() / max(np.abs(expected).max(), 1e-12)
    return None if share <= tolerance else f"{name} is off by {share:.2%} of its largest value"
