"""Greedy non-maximum suppression."""

import torch
import torchvision
from torch import Tensor

from .boxes import iou
from .edge import suppression as edge
from .edge.capture import to_edge
from .selection import batched_gather
from .target import has_native_kernels, to_onnx, to_program

State = tuple[Tensor, Tensor, Tensor]  # the next block's start, the survivors' count, and their indices


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """Gives the indices of the boxes [N, 4] that no better kept box overlaps by more than the threshold, best first.

    Of equal scores the earlier box is better. A box scored -inf or NaN is never kept. A box with a coordinate that is
    not finite, or is 2**24 or more from 0, overlaps nothing: it is kept, and suppresses no other.
    """
    boxes, scores = _with_spare_box(boxes, scores)
    return _surviving_indices(_empty_if_out_of_range(boxes), scores, iou_threshold)


def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """Runs `nms` in which only boxes with equal `idxs` [N] compete. The ids may be any integers.

    As there, a box with a coordinate that is not finite, or is 2**24 or more from 0, overlaps nothing.
    """
    boxes, scores = _with_spare_box(boxes, scores)
    groups = torch.unique(torch.cat([idxs, idxs.new_zeros([1])]), return_inverse=True)[1]
    # This comes first, since the farthest box decides how far apart the groups are set.
    boxes = _empty_if_out_of_range(boxes)
    return _surviving_indices(offset_by_group(boxes[None], groups)[0], scores, iou_threshold)


def _with_spare_box(boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """Gives both in float32, with one more box that is never kept. It spares every runtime an empty input."""
    boxes = torch.cat([boxes.float(), boxes.new_zeros([1, 4]).float()])
    scores = torch.cat([scores.float(), scores.new_full([1], float("-inf")).float()])
    return boxes, scores


def _empty_if_out_of_range(boxes: Tensor) -> Tensor:
    # An empty box overlaps nothing in any runtime. From 2**24 on, float32 cannot hold every whole pixel.
    in_range = (boxes.abs() < 2.0**24).all(1, keepdim=True)  # false for NaN too
    return boxes.masked_fill(~in_range, 0.0)


def _surviving_indices(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    threshold = torch.tensor(iou_threshold, device=boxes.device)
    index, kept = padded_nms(boxes[None], scores[None], threshold, boxes.size(0))
    return index[0][kept[0]]


def nms_by_level(boxes: Tensor, scores: Tensor, per_level: int, threshold: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    """Runs `padded_nms` within levels, each of which is a run of `per_level` boxes, best first."""
    if not torch.jit.is_scripting():
        if to_edge():
            return edge.nms_by_level(boxes, scores, per_level, threshold, limit)
    level_of = torch.arange(scores.size(1), device=scores.device) // per_level
    return padded_nms(offset_by_group(boxes, level_of), scores, threshold, limit)


def nms_by_class(
    boxes: Tensor, scores: Tensor, classes: Tensor | None, threshold: Tensor, limit: int
) -> tuple[Tensor, Tensor]:
    """Runs `padded_nms` within `classes` [N], or else among all boxes."""
    if not torch.jit.is_scripting():
        if to_edge():
            return edge.nms_by_class(boxes, scores, classes, threshold, limit)
    return padded_nms(boxes if classes is None else offset_by_group(boxes, classes), scores, threshold, limit)


def offset_by_group(boxes: Tensor, groups: Tensor) -> Tensor:
    """Moves each group of boxes [B, N, 4] to its own cell of a square grid, so that one NMS serves them all.

    `groups` [N] counts from 0. On a line, 90 classes would reach coordinates where float32 steps by 0.01 px.
    """
    cell = (boxes.amax([1, 2], keepdim=True) - boxes.amin([1, 2], keepdim=True)).ceil() + 1
    groups = groups.float()
    side = (groups.amax(0) + 0.5).sqrt().ceil()
    row = ((groups + 0.5) / side).floor()
    column = groups - row * side
    return boxes + torch.stack([column, row, column, row], 1) * cell


def padded_nms(boxes: Tensor, scores: Tensor, iou_threshold: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    """Runs NMS within each row of boxes [B, N, 4] and scores [B, N], where a score of -inf marks padding.

    Gives the best `limit` survivors' indices [B, limit], and which of those are valid.
    """
    boxes, scores = boxes.detach(), scores.detach()
    if not torch.jit.is_scripting():
        if to_onnx():
            return _onnx_nms(boxes, scores, iou_threshold, limit)
        if has_native_kernels(boxes):
            return _native_nms(boxes, scores, float(iou_threshold), limit)
    # Blocks that fit the cache suit a processor; on a GPU each block costs a synchronisation.
    block = 2048 if boxes.is_cuda else 192
    order, present = _best_first(scores, block)
    boxes = batched_gather(boxes, order)
    start = order.new_zeros([])
    count = order.new_zeros([order.size(0), 1])
    chosen = order.new_zeros([order.size(0), limit + 1])  # the last column takes what is not kept
    if to_program():
        _, count, chosen = _captured_steps(boxes, present, iou_threshold, block, limit, (start, count, chosen))
    else:
        while bool(_unfinished(present, start, count, limit)):
            rivals = min(int(count.max()), limit)
            start, count, chosen = _step(boxes, present, iou_threshold, block, rivals, start, count, chosen)
    return order.gather(1, chosen[:, :limit]), torch.arange(limit, device=count.device) < count


@torch.jit.unused
def _captured_steps(boxes: Tensor, present: Tensor, threshold: Tensor, block: int, limit: int, state: State) -> State:
    return torch.while_loop(
        lambda start, count, _: _unfinished(present, start, count, limit),
        lambda *state: _step(boxes, present, threshold, block, limit, *state),
        state,
    )


def _best_first(scores: Tensor, block: int) -> tuple[Tensor, Tensor]:
    """Gives the order of the scores, and which places hold a candidate, with a block of padding at the end."""
    present = scores > float("-inf")
    scores = scores.masked_fill(~present, float("-inf"))
    index = torch.arange(scores.size(1), device=scores.device)
    if not to_program():  # of 90,000 class scores, a few hundred pass the threshold
        index = present.any(0).nonzero()[:, 0]
    scores, order = scores.index_select(1, index).sort(dim=1, descending=True, stable=True)
    padding = order.new_zeros([order.size(0), block])
    return torch.cat([index[order], padding], 1), torch.cat([scores > float("-inf"), padding > 0], 1)


def _unfinished(present: Tensor, start: Tensor, count: Tensor, limit: int) -> Tensor:
    return (present.index_select(1, start[None]) & (count < limit)).any()


def _step(
    boxes: Tensor,
    present: Tensor,
    threshold: Tensor,
    block: int,
    rivals: int,
    start: Tensor,
    count: Tensor,
    chosen: Tensor,
) -> State:
    """Settles the next block of sorted boxes, against the first `rivals` survivors and among itself."""
    index = start + torch.arange(block, device=boxes.device)
    candidates = boxes.index_select(1, index)
    alive = present.index_select(1, index)
    if rivals > 0:
        survivors = (
            batched_gather(boxes, chosen[:, :rivals]) * (torch.arange(rivals, device=boxes.device) < count)[:, :, None]
        )
        alive = alive & ~(iou(candidates, survivors).nan_to_num_(0.0).amax(2) > threshold)
    kept = _settle(alive, (iou(candidates, candidates) > threshold).triu(1).float())
    place = count + kept.cumsum(1)
    spare = chosen.size(1) - 1
    chosen = chosen.scatter(1, torch.where(kept, place - 1, spare).clamp(max=spare), index.expand_as(place))
    return start + block, count + kept.sum(1, keepdim=True), chosen


def _settle(alive: Tensor, beats: Tensor) -> Tensor:
    # Greedy NMS is the one fixed point of "keep what no kept box beats", reached in a few rounds.
    before = alive
    kept = _unbeaten(alive, alive, beats)
    if to_program():
        return _captured_rounds(alive, kept, beats)
    while not torch.equal(before, kept):
        before, kept = kept, _unbeaten(alive, kept, beats)
    return kept


@torch.jit.unused
def _captured_rounds(alive: Tensor, kept: Tensor, beats: Tensor) -> Tensor:
    return torch.while_loop(
        lambda before, kept: (before != kept).any(),
        lambda _, kept: (kept.clone(), _unbeaten(alive, kept, beats)),
        (alive.clone(), kept),
    )[1]


def _unbeaten(alive: Tensor, kept: Tensor, beats: Tensor) -> Tensor:
    return alive & (torch.bmm(kept.float()[:, None], beats)[:, 0] == 0)


def _native_nms(boxes: Tensor, scores: Tensor, iou_threshold: float, limit: int) -> tuple[Tensor, Tensor]:
    index = scores.new_full([len(scores), limit], -1, dtype=torch.int64)
    for row, present in enumerate(scores > float("-inf")):
        present = present.nonzero()[:, 0]
        kept = torchvision.ops.nms(boxes[row, present], scores[row, present].to(boxes.dtype), iou_threshold)[:limit]
        index[row, : len(kept)] = present[kept]
    return index.clamp(min=0), index >= 0


def _onnx_nms(boxes: Tensor, scores: Tensor, iou_threshold: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    symbolic = torch.onnx.ops.symbolic
    rows = scores.size(0)
    # The number of results is known only at run time. This is a way to name such a size; it leaves no node.
    found = scores.nonzero().size(0)
    cap = scores.new_full([1], limit, dtype=torch.int64)
    lowest = scores.new_full([1], torch.finfo(torch.float32).min)
    inputs = (boxes, scores[:, None], cap, iou_threshold.reshape(1), lowest)
    selected = symbolic("NonMaxSuppression", inputs, dtype=torch.int64, shape=(found, 3))  # row, class, box

    def column(which: int) -> Tensor:
        return symbolic("Gather", (selected, cap.new_full([], which)), {"axis": 1}, dtype=torch.int64, shape=(found,))

    row_of, box = (torch.cat([column(which), cap.new_full([1], rows)]) for which in (0, 2))
    count = (row_of == torch.arange(rows, device=cap.device)[:, None]).long().sum(1, keepdim=True)
    place = torch.arange(limit, device=cap.device)
    kept = place < count
    at = (count.cumsum(0) - count + place) * kept
    return symbolic("Gather", (box, at), dtype=torch.int64, shape=at.shape) * kept, kept
