"""Greedy NMS as a fixed number of matrix products.

`beats[i, j]` is 1 where box i is better than box j and overlaps it too much. Greedy NMS is the one fixed point of
"keep what no kept box beats". The rounds give too many and too few boxes by turns, so a box on which two rounds in a
row agree is settled.
"""

import torch
from torch import Tensor

from .capture import current_capture
from .floats import LOWEST
from .selection import batched_gather, padded_topk


def nms_by_level(boxes: Tensor, scores: Tensor, per_level: int, threshold: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    present = (scores > LOWEST).reshape(-1, per_level)
    beats = _beats(boxes.reshape(-1, per_level, 4), present, threshold)
    best, index = _survivors(scores, present, beats, limit)
    return index, best > LOWEST


def nms_by_class(
    boxes: Tensor, scores: Tensor, classes: Tensor | None, threshold: Tensor, limit: int
) -> tuple[Tensor, Tensor]:
    capture = current_capture()
    count = min(capture.nms_candidates, scores.size(1))
    ranked, order = padded_topk(scores, count)
    present = ranked > LOWEST
    beats = _beats(batched_gather(boxes, order), present, threshold)
    if classes is not None:
        own = classes[order]
        beats = beats * (1 - (own[:, :, None] - own[:, None]).abs()).relu()
    best, index = _survivors(ranked, present, beats, limit)
    valid = best > LOWEST
    # A candidate that was left out matters only if the result has room for it.
    capture.out_of_candidates.append(((scores > LOWEST).sum(1) > count) & (~valid).amax(1))
    return batched_gather(order, index), valid


def _beats(boxes: Tensor, present: Tensor, threshold: Tensor) -> Tensor:
    """Gives the matrices [G, N, N], for groups of boxes [G, N, 4] that are each in order, best first."""
    x1, y1, x2, y2 = (boxes[:, :, column] for column in range(4))
    width = torch.minimum(x2[:, :, None], x2[:, None]) - torch.maximum(x1[:, :, None], x1[:, None])
    height = torch.minimum(y2[:, :, None], y2[:, None]) - torch.maximum(y1[:, :, None], y1[:, None])
    # An IoU above t is a shared area above t / (1 + t) of the two areas' sum.
    share = (x2 - x1) * (y2 - y1) * (threshold / (1 + threshold))
    excess = width.relu() * height - share[:, :, None] - share[:, None]
    # An absent box has the place 0. Since the places then follow the data, no converter stores this as a constant.
    place = torch.arange(boxes.size(1)) * present
    return torch.minimum(excess, place[:, None] - place[:, :, None]).clamp(0.0, 1.0).ceil()


def _survivors(scores: Tensor, present: Tensor, beats: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    """Gives the best `limit` scores that survive among scores [B, N], and their indices."""
    capture = current_capture()
    before = kept = present = present[:, None]
    for _ in range(capture.nms_rounds):
        before, kept = kept, (present - kept.bmm(beats)).relu()
    best, index = padded_topk(torch.where(kept.reshape(scores.shape), scores, LOWEST), limit)
    # An unsettled box matters only if it could be among those.
    unsettled = (kept - before).abs().reshape(scores.shape)
    capture.out_of_rounds.append((unsettled & (scores >= best[:, -1:])).amax(1))
    return best, index
