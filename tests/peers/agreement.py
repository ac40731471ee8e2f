"""Comparing our detections with those that another project gave."""

import numpy as np

from zoo.validation.pairing import MASK_IOU, PIXELS, SCORE, paired

LEAST_DETECTIONS = 10


def largest_gaps(predictor, pictures, their_results):
    """Fails unless every detection agrees as docs/validation.md defines. No tie is excused."""
    gaps = {"detections": 0, "box": 0.0, "score": 0.0}
    for picture, theirs in zip(pictures, their_results, strict=True):
        ours = predictor(picture)
        pairs = paired(ours._outputs(), theirs)
        assert len(pairs) == len(ours) == len(theirs["scores"]), (len(pairs), len(ours), len(theirs["scores"]))
        rows = [pairs[row] for row in range(len(pairs))]
        found = {"box": ours.boxes[rows] - theirs["boxes"], "score": ours.scores[rows] - theirs["scores"]}
        assert (ours.masks is not None, ours.keypoints is not None) == ("masks" in theirs, "keypoints" in theirs)
        if "masks" in theirs:
            masks = ours.pasted_masks()[rows]
            assert masks.any()
            found["mask"] = (masks ^ theirs["masks"]).sum((1, 2)) / (masks | theirs["masks"]).sum((1, 2)).clip(1)
        if "keypoints" in theirs:
            found["joint"] = ours.keypoints[rows, :, :2] - theirs["keypoints"][..., :2]
        gaps["detections"] += len(rows)
        for name, values in found.items():
            gaps[name] = max(gaps.get(name, 0.0), float(np.abs(values).max(initial=0)))
    assert gaps["detections"] >= LEAST_DETECTIONS, gaps
    for name, limit in (("box", PIXELS), ("score", SCORE), ("mask", 1 - MASK_IOU), ("joint", PIXELS)):
        assert gaps.get(name, 0) <= limit, gaps
    return gaps
