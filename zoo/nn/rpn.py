"""The region proposal network (Ren et al., 2015)."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.models.detection.anchor_utils import AnchorGenerator

from ..errors import ZooError
from ..ops.boxes import clip_boxes, decode_boxes, encode_boxes, sides_at_least
from ..ops.non_max_suppression import nms_by_level
from ..ops.selection import batched_gather, padded_topk
from ..registry.settings import AnchorSettings, RPNSettings, anchor_settings
from .anchors import Anchors
from .loss_options import LossOptions
from .part import Part
from .rpn_head import RPNHead, works_in_patches
from .sampler import GroundTruth, Sampler


class RPN(Part):
    stored_as = (
        ("nms_thresh", "rpn_nms_thresh"),
        ("score_thresh", "rpn_score_thresh"),
        ("min_size", "rpn_min_size"),
    )

    def __init__(
        self, settings: RPNSettings, anchors: AnchorSettings, channels: int, own_head: nn.Module | None
    ) -> None:
        super().__init__()
        self.anchor_generator = Anchors(anchors)
        self.head: Any = RPNHead(channels, anchors.per_cell, settings.convs) if own_head is None else own_head
        self._pre_nms_top_n = {"training": settings.pre_nms_top_n_train, "testing": settings.pre_nms_top_n_test}
        self._post_nms_top_n = {"training": settings.post_nms_top_n_train, "testing": settings.post_nms_top_n_test}
        self.min_size = settings.min_size
        self.limit_shrinking = settings.limit_shrinking
        self.nms_thresh = settings.nms_thresh
        self.score_thresh = settings.score_thresh
        self.sampler = Sampler(
            settings.fg_iou_thresh,
            settings.bg_iou_thresh,
            settings.batch_size_per_image,
            settings.positive_fraction,
            keep_closest=True,
        )

    def _checked(self, name: str, value: Any) -> Any:
        if name == "anchor_generator" and type(value) is AnchorGenerator:
            own = self.anchor_generator.settings
            if len(value.sizes) != len(own.sizes):
                raise ZooError(f"The anchor generator has {len(value.sizes)} levels, and the model {len(own.sizes)}.")
            value = Anchors(own.override(anchor_settings(value.sizes, value.aspect_ratios)))
        return super()._checked(name, value)

    def check_head(self) -> None:
        """Refuses anchors that were assigned without a head for as many."""
        count = self.anchor_generator.num_anchors_per_location()[0]
        if isinstance(layer := getattr(self.head, "cls_logits", None), nn.Conv2d) and layer.out_channels != count:
            raise ZooError(
                f"There are {count} anchors for each cell, and rpn.head predicts {layer.out_channels}. Assign "
                f"rpn.head = RPNHead({layer.in_channels}, {count}) too, or give create_model the rpn_anchor_generator."
            )

    def predict(self, levels: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Gives each level's objectness logits [B, N] and box deltas [B, N, 4], in the anchors' order."""
        logits, deltas = self.head(levels)
        return (
            [each.permute(0, 2, 3, 1).flatten(1).float() for each in logits],
            [each.permute(0, 2, 3, 1).reshape(each.size(0), -1, 4) for each in deltas],
        )

    def forward(self, images: Tensor, sizes: Tensor, levels: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Gives proposals [B, R, 4], best first, and which are valid [B, R]. `sizes` [B, 2] leave out the padding."""
        logits, deltas = self.predict(levels)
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
            moves.append(batched_gather(deltas[i].detach(), index))
            anchors.append(self.anchor_generator(i, index, level, images))
        logit = torch.cat(best, 1)
        boxes = decode_boxes(torch.cat(moves, 1), torch.cat(anchors, 1), limit_shrinking=self.limit_shrinking)
        boxes = clip_boxes(boxes, sizes)
        usable = (logit > float("-inf")) & (logit.sigmoid() >= self.score_thresh) & sides_at_least(boxes, self.min_size)

        # Ranking by logit keeps apart the scores that a sigmoid would round to one value.
        threshold = torch.tensor(self.nms_thresh, device=logit.device)
        scores = logit.masked_fill(~usable, float("-inf"))
        index, valid = nms_by_level(boxes, scores, per_level, threshold, self._post_nms_top_n[mode])
        return batched_gather(boxes, index), valid

    def losses(
        self,
        images: Tensor,
        sizes: Tensor,
        levels: list[Tensor],
        truths: list[GroundTruth],
        seed: torch.Generator | None,
        loss_options: LossOptions,
    ) -> tuple[list[Tensor], dict[str, Tensor]]:
        """Gives each image's proposals, and the two losses.

        Only a few hundred anchors are learnt from. On a processor it is quicker to compute those again than to pass
        gradients through the whole maps.
        """
        in_patches = torch.is_grad_enabled() and images.is_cpu and works_in_patches(self.head)
        with torch.set_grad_enabled(torch.is_grad_enabled() and not in_patches):
            logits, deltas = self.predict(levels)
        proposals, valid = self.propose(images, sizes, levels, logits, deltas, "training")
        every = [torch.arange(level.size(1), device=images.device) for level in logits]
        anchors = torch.cat([self.anchor_generator(i, index, levels[i], images) for i, index in enumerate(every)])

        positives, negatives, wanted = [], [], []
        for i, truth in enumerate(truths):
            positive, negative, matched_idx = self.sampler.draw(anchors, truth, seed)
            positives.append(positive + i * len(anchors))
            negatives.append(negative + i * len(anchors))
            wanted.append(encode_boxes(truth.boxes[matched_idx], anchors[positive]))
        positive = torch.cat(positives)
        sampled = torch.cat(positives + negatives)
        if in_patches:
            logit, delta = self.head.at_anchors(levels, sampled // len(anchors), sampled % len(anchors))
        else:
            logit = torch.cat(logits, 1).flatten()[sampled]
            delta = torch.cat(deltas, 1).flatten(0, 1)[sampled]
        delta = delta[: len(positive)].float()
        box_errors = F.smooth_l1_loss(delta, torch.cat(wanted), beta=loss_options.box_smoothing, reduction="sum")
        is_object = (torch.arange(len(sampled), device=logit.device) < len(positive)).float()
        count = max(len(sampled), 1)
        losses = {
            "loss_objectness": F.binary_cross_entropy_with_logits(logit, is_object, reduction="sum") / count,
            "loss_rpn_box_reg": box_errors / count,
        }
        return [boxes[keep] for boxes, keep in zip(proposals, valid, strict=True)], losses
