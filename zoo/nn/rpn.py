"""The region proposal network (Ren et al., 2015)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops.boxes import clip_boxes, decode_boxes, encode_boxes, sides_at_least
from ..ops.selection import padded_topk, take
from ..ops.suppression import padded_nms, set_apart
from ..registry.spec import Spec
from .anchors import Anchors
from .layers import conv_stack, initialise
from .sampling import Sampler, Truth


class RPNHead(nn.Module):
    def __init__(self, channels: int, anchors: int, depth: int) -> None:
        super().__init__()
        self.conv = nn.Sequential(*conv_stack(channels, [channels] * depth))
        self.cls_logits = nn.Conv2d(channels, anchors, 1)
        self.bbox_pred = nn.Conv2d(channels, anchors * 4, 1)
        initialise(self, std=0.01)

    def forward(self, levels: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """For each level, objectness logits [B, N] and box deltas [B, N, 4], in the anchors' order."""
        logits: list[Tensor] = []
        deltas: list[Tensor] = []
        for level in levels:
            hidden = self.conv(level)
            logits.append(self.cls_logits(hidden).permute(0, 2, 3, 1).flatten(1).float())
            deltas.append(self.bbox_pred(hidden).permute(0, 2, 3, 1).reshape(level.size(0), -1, 4))
        return logits, deltas


class RPN(nn.Module):
    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.anchors = Anchors(spec)
        self.head = RPNHead(spec.fpn_channels, spec.anchors_per_cell, spec.rpn_convs)
        self._pre_nms_top_n = {"training": spec.rpn_pre_nms_top_n_train, "testing": spec.rpn_pre_nms_top_n_test}
        self._post_nms_top_n = {"training": spec.rpn_post_nms_top_n_train, "testing": spec.rpn_post_nms_top_n_test}
        self.smallest_side = spec.rpn_min_size
        self.limit_shrinking = spec.limit_shrinking
        self.nms_thresh = spec.rpn_nms_thresh
        self.score_thresh = spec.rpn_score_thresh
        self.sampler = Sampler(
            spec.rpn_fg_iou_thresh,
            spec.rpn_bg_iou_thresh,
            spec.rpn_batch_size_per_image,
            spec.rpn_positive_fraction,
            keep_closest=True,
        )

    def forward(self, images: Tensor, sizes: Tensor, levels: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Proposals [B, R, 4], best first, and which of them are real [B, R]. `sizes` [B, 2] leave out the padding."""
        logits, deltas = self.head(levels)
        return self.propose(images, sizes, levels, logits, deltas, "testing")

    def propose(
        self, images: Tensor, sizes: Tensor, levels: list[Tensor], logits: list[Tensor], deltas: list[Tensor], mode: str
    ) -> tuple[Tensor, Tensor]:
        per_level = self._pre_nms_top_n[mode]
        best: list[Tensor] = []
        moves: list[Tensor] = []
        anchors: list[Tensor] = []
        for i, level in enumerate(levels):  # the top-k comes first, so that only those anchors are made and decoded
            logit, index = padded_topk(logits[i].detach(), per_level)
            best.append(logit)
            moves.append(take(deltas[i].detach(), index))
            anchors.append(self.anchors(i, index, level, images))
        logit = torch.cat(best, 1)
        boxes = decode_boxes(torch.cat(moves, 1), torch.cat(anchors, 1), limit_shrinking=self.limit_shrinking)
        boxes = clip_boxes(boxes, sizes)
        usable = (
            (logit > float("-inf")) & (logit.sigmoid() >= self.score_thresh) & sides_at_least(boxes, self.smallest_side)
        )

        # Ranking by logit keeps apart the scores that a sigmoid would round to one value.
        level_of = torch.arange(logit.size(1), device=logit.device) // per_level
        threshold = torch.tensor(self.nms_thresh, device=logit.device)
        scores = logit.masked_fill(~usable, float("-inf"))
        index, real = padded_nms(set_apart(boxes, level_of), scores, threshold, self._post_nms_top_n[mode])
        return take(boxes, index), real

    def losses(
        self, images: Tensor, sizes: Tensor, levels: list[Tensor], truths: list[Truth], seed: torch.Generator | None
    ) -> tuple[list[Tensor], dict[str, Tensor]]:
        """Each image's proposals, and the two losses."""
        logits, deltas = self.head(levels)
        proposals, real = self.propose(images, sizes, levels, logits, deltas, "training")
        every = [torch.arange(level.size(1), device=images.device) for level in logits]
        anchors = torch.cat([self.anchors(i, index, levels[i], images) for i, index in enumerate(every)])

        positives, negatives, wanted = [], [], []
        for i, truth in enumerate(truths):
            positive, negative, owner = self.sampler.draw(anchors, truth, seed)
            positives.append(positive + i * len(anchors))
            negatives.append(negative + i * len(anchors))
            wanted.append(encode_boxes(truth.boxes[owner], anchors[positive]))
        positive = torch.cat(positives)
        sampled = torch.cat(positives + negatives)
        logit = torch.cat(logits, 1).flatten()[sampled]
        delta = torch.cat(deltas, 1).flatten(0, 1)[positive].float()
        is_object = (torch.arange(len(sampled), device=logit.device) < len(positive)).float()
        count = max(len(sampled), 1)
        losses = {
            "loss_objectness": F.binary_cross_entropy_with_logits(logit, is_object, reduction="sum") / count,
            "loss_rpn_box_reg": F.smooth_l1_loss(delta, torch.cat(wanted), beta=1 / 9, reduction="sum") / count,
        }
        return [boxes[keep] for boxes, keep in zip(proposals, real, strict=True)], losses
