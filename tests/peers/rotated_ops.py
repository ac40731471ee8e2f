"""The inputs on which our rotated operations are compared with mmcv's and mmrotate's, which import this too."""

import numpy as np
import torch

NMS_THRESHOLDS = (0.1, 0.3, 0.6)
# The output's height and width, the samples along each axis, and whether it is aligned.
POOLINGS = (((7, 7), 2, True), ((3, 5), 1, False), ((4, 2), 3, True))
MIDPOINT_STDS = [1, 1, 1, 1, 0.5, 0.5]
TOLERANCE = 1e-4
PROPOSAL_TOLERANCE = 1e-3  # in pixels and radians


def run(box_iou_rotated, nms_rotated, roi_align_rotated, decode_proposals):
    """Call three functions that have the arguments of those in zoo.ops, and the decoder of an oriented RPN."""
    noise = np.random.RandomState(0)  # whose numbers are the same in every NumPy
    boxes = torch.tensor(noise.uniform([-5, -5, 2, 2, -4], [85, 65, 60, 30, 4], (200, 5)), dtype=torch.float32)
    scores = torch.tensor(noise.permutation(200) / 200, dtype=torch.float32)
    features = torch.tensor(noise.standard_normal((2, 2, 15, 20)), dtype=torch.float32)
    rois = torch.cat([torch.arange(12.0)[:, None] % 2, boxes[:12]], 1)

    results = {"iou": box_iou_rotated(boxes[:30], boxes[30:70])}
    for threshold in NMS_THRESHOLDS:
        results[f"nms at {threshold}"] = nms_rotated(boxes, scores, threshold)
    for size, samples, aligned in POOLINGS:
        results[f"pooling to {size}"] = roi_align_rotated(features, rois, size, 0.25, samples, aligned)

    anchors = torch.cat([boxes[:60, :2], boxes[:60, :2] + boxes[:60, 2:4]], 1)
    deltas = torch.tensor(noise.uniform(-0.9, 0.9, (60, 6)), dtype=torch.float32)
    deltas[:20, 4] *= 3  # beyond the enclosing box's side, to which they are clamped
    deltas[20:40, 5] *= 3
    for angles in ("le90", "le135", "oc"):
        results[f"proposals in {angles}"] = decode_proposals(deltas, anchors, angles)
    return {name: values.numpy() for name, values in results.items()}


def largest_gaps(project, theirs):
    """Fail unless we give the results of a version of mmrotate. Proposals must also be spelled as its are."""
    from zoo import ops
    from zoo.importers.mmdetection.mmrotate_config import VERSION_0, VERSION_1
    from zoo.nn.geometry import Rotated

    oc_angles = {"mmrotate": VERSION_1, "mmrotate0": VERSION_0}[project].oc_angles

    def decode_proposals(deltas, anchors, angles):
        return Rotated(oc_angles if angles == "oc" else angles).decode_proposals(deltas, anchors, True)

    gaps = {}
    for name, values in run(ops.box_iou_rotated, ops.nms_rotated, ops.roi_align_rotated, decode_proposals).items():
        assert values.shape == theirs[name].shape and np.count_nonzero(values) > 5, name
        gaps[name] = float(np.abs(values - theirs[name]).max())
        assert gaps[name] <= (PROPOSAL_TOLERANCE if name.startswith("proposals") else TOLERANCE), gaps
    return gaps
