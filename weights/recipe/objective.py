"""The losses of all the heads, on a padded batch.

The models' own losses are torchvision's, and cannot ignore a cut person or a missing mask, score a box by its fit, or
spread a joint over cells. These do. They draw fixed numbers of samples for the batch, and weigh the surplus by zero.
"""

import torch
import torch.nn.functional as F
from mosaics import Batch, mapped, pick, within
from torch import Tensor

from zoo.nn.rcnn import RCNN
from zoo.ops.boxes import Weights, area, decode_boxes, encode_boxes, intersection, iou
from zoo.ops.selection import take

ANCHORS, REGIONS = (96, 256), (48, 128)  # positives and negatives of each canvas
MASKS, POSES = 10, 24  # regions for each canvas, on average
WEIGHTS = {"objectness": 2.0, "proposal": 2.0, "class": 2.0, "box": 2.0, "mask": 1.0, "keypoint": 0.5}
LOOSE_BOX_WEIGHT = 0.25
# A region's score learns its refined box's IoU, from none at the first to full at the second, so good boxes rank first.
SCORED_IOU, FULL_SCORE = (0.2, 0.85), 0.99


def losses(model: RCNN, features: dict[str, Tensor], batch: Batch) -> dict[str, Tensor]:
    proposals, first = _first_stage(model, list(features.values()), batch)
    features = {key: level.float() for key, level in features.items()}
    regions, owner, positive, second = _second_stage(model, features, proposals, batch)
    mask_head, keypoint_head = model.roi_heads.second_stage().heads
    people = batch.real.size(1)

    def some(eligible: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """RoIs from anywhere in the batch, their people as rows of the flattened batch, and which count."""
        index, valid = _choose((positive & pick(eligible, owner)).flatten(), count * len(owner))
        canvas = index // owner.size(1)
        rois = torch.cat([canvas[:, None], regions.flatten(0, 1)[index]], 1)
        return rois, canvas * people + owner.flatten()[index], valid

    masked, posed = some(batch.has_mask, MASKS), some(batch.seen.any(2), POSES)
    pooled = mask_head.roi_pool(features, torch.cat([masked[0], posed[0]]))  # both heads pool alike
    masks = mask_head.predictor(mask_head.head(pooled[: len(masked[0])]))[:, 1].float()
    heatmaps = keypoint_head.predictor(keypoint_head.head(pooled[len(masked[0]) :]))
    third = {"mask": _mask_loss(masks, *masked, batch), "keypoint": _keypoint_loss(heatmaps, *posed, batch)}
    return {name: WEIGHTS[name] * loss for name, loss in (first | second | third).items()}


def _first_stage(model: RCNN, levels: list[Tensor], batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
    rpn, images = model.rpn, batch.images
    logits, deltas = rpn.head(levels)
    sizes = images.new_full([len(images), 2], images.size(3))
    proposals, real = rpn.propose(images, sizes, levels, logits, deltas, "training")
    every = [torch.arange(level.size(1), device=images.device) for level in logits]
    anchors = torch.cat([rpn.anchors(i, index, levels[i], images) for i, index in enumerate(every)])

    quality = iou(batch.boxes * batch.real[..., None], anchors)
    best, owner = quality.max(1)
    positive = (best >= 0.6) | (quality == quality.amax(2, keepdim=True).clamp(min=0.1)).any(1)
    (chosen, positive), (others, negative) = (
        _choose(positive, ANCHORS[0]),
        _choose((best < 0.3) & ~positive, ANCHORS[1]),
    )
    used = torch.cat([positive, negative & _clear(anchors[others], batch)], 1)
    logit, wanted = pick(torch.cat(logits, 1), torch.cat([chosen, others], 1)), F.pad(positive, [0, ANCHORS[1]])
    errors = _box_errors(take(torch.cat(deltas, 1), chosen), anchors[chosen], pick(owner, chosen), positive, batch)
    return proposals * real[..., None], {
        "objectness": _mean(F.binary_cross_entropy_with_logits(logit, wanted.float(), reduction="none"), used),
        "proposal": errors / used.sum().clamp(min=1),
    }


def _second_stage(
    model: RCNN, features: dict[str, Tensor], proposals: Tensor, batch: Batch
) -> tuple[Tensor, Tensor, Tensor, dict[str, Tensor]]:
    """The positive regions [B, P, 4], their people, which are real, and the box head's losses."""
    stage = model.roi_heads.second_stage().first_stage
    truth = batch.boxes * batch.real[..., None]
    candidates = torch.cat([proposals, truth], 1)
    best, owner = iou(truth, candidates).nan_to_num(0.0).max(1)
    chosen, positive = _choose(best >= 0.5, REGIONS[0])
    others, negative = _choose((best < 0.5) & _clear(candidates, batch), REGIONS[1])
    regions, owner = take(candidates, torch.cat([chosen, others], 1)), pick(owner, chosen)
    canvas = torch.arange(len(regions), device=regions.device).repeat_interleave(regions.size(1))
    rois = torch.cat([canvas[:, None], regions.flatten(0, 1)], 1)
    logits, deltas = (each.float().unflatten(0, (len(regions), -1)) for each in stage.predict(features, rois))

    regions, deltas = regions[:, : REGIONS[0]], deltas[:, : REGIONS[0], 4:]
    refined = decode_boxes(deltas.detach(), regions, stage.weights)
    fit = iou(refined[:, :, None], take(truth, owner)[:, :, None]).nan_to_num(0.0)[..., 0, 0]
    score = ((fit - SCORED_IOU[0]) / (SCORED_IOU[1] - SCORED_IOU[0])).clamp(0, FULL_SCORE)
    wrong = F.binary_cross_entropy_with_logits(logits.diff()[..., 0], F.pad(score, [0, REGIONS[1]]), reduction="none")
    used = torch.cat([positive, negative], 1)
    errors = _box_errors(deltas, regions, owner, positive, batch, stage.weights)
    return regions, owner, positive, {"class": _mean(wrong, used), "box": errors / used.sum().clamp(min=1)}


def _box_errors(
    deltas: Tensor, bases: Tensor, owner: Tensor, positive: Tensor, batch: Batch, weights: Weights = (1, 1, 1, 1)
) -> Tensor:
    wanted = torch.where(positive[..., None], encode_boxes(take(batch.boxes, owner), bases, weights), 0)
    share = positive * torch.where(pick(batch.tight, owner), 1.0, LOOSE_BOX_WEIGHT)
    return ((deltas.float() - wanted).abs().sum(2) * share).sum()


def mask_targets(boxes: Tensor, person: Tensor, batch: Batch, side: int) -> Tensor:
    """What people's masks hold on a grid of `side` × `side` in each of boxes [R, 4]."""
    masks, to_mask, windows = (each.flatten(0, 1)[person, None] for each in (batch.masks, batch.to_mask, batch.windows))
    steps = (torch.arange(side, device=boxes.device) + 0.5) / side
    points = boxes[:, None, :2] + torch.cartesian_prod(steps, steps).flip(1) * (boxes[:, 2:] - boxes[:, :2])[:, None]
    grid = mapped(to_mask[..., :2], points) + to_mask[..., 2]
    values = F.grid_sample(masks / 255, grid[:, None], align_corners=False)[:, 0, 0] * within(points, windows)
    return values.unflatten(1, (side, side))


def _mask_loss(logits: Tensor, rois: Tensor, person: Tensor, valid: Tensor, batch: Batch) -> Tensor:
    wanted = mask_targets(rois[:, 1:], person, batch, logits.size(2))
    return _mean(F.binary_cross_entropy_with_logits(logits, wanted, reduction="none").mean((1, 2)), valid)


def _keypoint_loss(heatmaps: Tensor, rois: Tensor, person: Tensor, valid: Tensor, batch: Batch) -> Tensor:
    """Cross-entropy against a Gaussian of one cell round each joint."""
    side, boxes, joints = heatmaps.size(3), rois[:, None, 1:], batch.joints.flatten(0, 1)[person]
    valid = valid[:, None] & batch.seen.flatten(0, 1)[person] & within(joints, boxes)
    cell = (joints - boxes[..., :2]) * side / (boxes[..., 2:] - boxes[..., :2]).clamp(min=1)
    x, y = ((torch.arange(side, device=cell.device) + 0.5 - cell[..., None]).square() / -2).softmax(3).unbind(2)
    wanted = (y[..., :, None] * x[..., None, :]).flatten(2)
    return _mean(-(heatmaps.flatten(2).log_softmax(2) * wanted).sum(2), valid)


def _choose(eligible: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`count` indices along the last axis, eligible ones first and at random, and which are eligible."""
    index = (torch.rand_like(eligible, dtype=torch.float32) + eligible).topk(count, sorted=False).indices
    return index, eligible.gather(-1, index)


def _clear(boxes: Tensor, batch: Batch) -> Tensor:
    """Which of boxes [B, M, 4] have an area, and lie mostly outside every ignored person."""
    return intersection(batch.boxes * batch.ignored[..., None], boxes).amax(1) < 0.5 * area(boxes)


def _mean(values: Tensor, used: Tensor) -> Tensor:
    return (values * used).sum() / used.sum().clamp(min=1)
