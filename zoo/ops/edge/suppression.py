"""Greedy NMS as a fixed number of matrix products.

`suppresses[i, j]` is 1 where box i ranks above box j and overlaps it too much. Greedy NMS is the one fixed point of
"keep what no kept box suppresses". The rounds keep too many and too few boxes by turns, so a box on which two rounds
in a row agree is settled.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from ..rotated_iou import box_iou_rotated, exceeds
from .capture import current_capture
from .floats import LOWEST
from .selection import batched_gather, padded_topk


def nms_by_level(boxes: Tensor, scores: Tensor, per_level: int, threshold: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    """Run NMS on boxes [B, N, 4] within each sorted run of `per_level`. Return indices and validity [B, limit]."""
    present = (scores > LOWEST).reshape(-1, per_level)
    suppresses = suppression_matrix(boxes.reshape(-1, per_level, 4), present, threshold)
    best, index = _survivors(scores, present, suppresses, limit)
    return index, best > LOWEST


def nms_by_class(
    boxes: Tensor,
    scores: Tensor,
    classes: Tensor | None,
    threshold: Tensor,
    limit: int,
    matrix_of: Callable[[Tensor, Tensor, Tensor], Tensor],
) -> tuple[Tensor, Tensor]:
    """Run NMS on the best `nms_candidates` of boxes [B, N, ...], by class. Return indices and validity [B, limit]."""
    capture = current_capture()
    count = min(capture.nms_candidates, scores.size(1))
    top_scores, order = padded_topk(scores, count)
    present = top_scores > LOWEST
    suppresses = matrix_of(batched_gather(boxes, order), present, threshold)
    if classes is not None:
        labels = classes[order]
        same_class = (1 - (labels[:, :, None] - labels[:, None]).abs()).relu()
        suppresses = suppresses * same_class
    best, index = _survivors(top_scores, present, suppresses, limit)
    valid = best > LOWEST
    # A candidate that was left out matters only if the result has room for it.
    was_truncated = (scores > LOWEST).sum(1) > count
    has_room = (~valid).amax(1)
    capture.out_of_candidates.append(was_truncated & has_room)
    return batched_gather(order, index), valid


def suppression_matrix(boxes: Tensor, present: Tensor, threshold: Tensor) -> Tensor:
    """Return `suppresses` [G, N, N] for groups of boxes [G, N, 4], each sorted by decreasing score."""
    x1, y1, x2, y2 = (boxes[:, :, column] for column in range(4))
    width = torch.minimum(x2[:, :, None], x2[:, None]) - torch.maximum(x1[:, :, None], x1[:, None])
    height = torch.minimum(y2[:, :, None], y2[:, None]) - torch.maximum(y1[:, :, None], y1[:, None])
    # An IoU above t is an intersection above t / (1 + t) of the two areas' sum.
    scaled_area = (x2 - x1) * (y2 - y1) * (threshold / (1 + threshold))
    excess = width.relu() * height - scaled_area[:, :, None] - scaled_area[:, None]
    return _in_order_of_rank(excess, present)


def rotated_suppression_matrix(boxes: Tensor, present: Tensor, threshold: Tensor) -> Tensor:
    """Return what `suppression_matrix` does, for rotated boxes [G, N, 5]."""
    return _in_order_of_rank(exceeds(box_iou_rotated(boxes, boxes), threshold), present)


def _in_order_of_rank(excess: Tensor, present: Tensor) -> Tensor:
    """Return 1 where `excess` [G, N, N] is positive and i ranks above j, and 0 elsewhere."""
    # An absent box has rank 0. Since the ranks then depend on the data, no converter stores this as a constant.
    rank = torch.arange(present.size(1)) * present
    return torch.minimum(excess, rank[:, None] - rank[:, :, None]).clamp(0.0, 1.0).ceil()


def _survivors(scores: Tensor, present: Tensor, suppresses: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    """Return the best `limit` scores that survive among scores [B, N], and their indices."""
    capture = current_capture()
    previous = kept = present = present[:, None]
    for _ in range(capture.nms_rounds):
        previous, kept = kept, (present - kept.bmm(suppresses)).relu()
    kept_scores = torch.where(kept.reshape(scores.shape), scores, LOWEST)
    best, index = padded_topk(kept_scores, limit)
    # An unsettled box matters only if it could be among those.
    unsettled = (kept - previous).abs().reshape(scores.shape)
    capture.out_of_rounds.append((unsettled & (scores >= best[:, -1:])).amax(1))
    return best, index
