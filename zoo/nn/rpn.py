"""The region proposal network (Ren et al., 2015)."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.models.detection.anchor_utils import AnchorGenerator

from ..errors import ZooError
from ..ops.non_max_suppression import nms_by_level
from ..ops.selection import batched_gather, padded_topk
from ..registry.settings import AnchorSettings, RPNSettings, anchor_settings
from ..text import plural
from .anchors import Anchors
from .geometry import Geometry, Upright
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
        self,
        settings: RPNSettings,
        anchors: AnchorSettings,
        geometry: Geometry,
        channels: int,
        custom_head: nn.Module | None,
    ) -> None:
        super().__init__()
        self.anchor_generator = Anchors(anchors)
        self.geometry = geometry
        self.head: Any = custom_head
        if custom_head is None:
            self.head = RPNHead(channels, anchors.per_cell, settings.convs, geometry.anchor_deltas)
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
            current = self.anchor_generator.settings
            if len(value.sizes) != len(current.sizes):
                levels = plural(len(value.sizes), "level")
                raise ZooError(f"The anchor generator has {levels}, but the model has {len(current.sizes)}.")
            value = Anchors(current.override(anchor_settings(value.sizes, value.aspect_ratios)))
        return super()._checked(name, value)

    def check_head(self) -> None:
        """Raise if the head and the anchor generator disagree on the number of anchors per cell, or on their kind."""
        count = self.anchor_generator.num_anchors_per_location()[0]
        layer = getattr(self.head, "cls_logits", None)
        if isinstance(layer, nn.Conv2d) and layer.out_channels != count:
            raise ZooError(
                f"The anchor generator has {plural(count, 'anchor')} for each cell, but rpn.head predicts "
                f"{layer.out_channels}. Also assign rpn.head = RPNHead({layer.in_channels}, {count}), or pass the "
                "generator to create_model as rpn_anchor_generator."
            )
        layer = getattr(self.head, "bbox_pred", None)
        if isinstance(layer, nn.Conv2d) and layer.out_channels == 4 * count != self.geometry.anchor_deltas * count:
            raise ZooError("rpn.head predicts upright boxes, and this model's proposals are rotated.")

    def predict(self, levels: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Return each level's objectness logits [B, N] and box deltas [B, N, ...], in the anchors' order."""
        logits, deltas = self.head(levels)
        return (
            [level.permute(0, 2, 3, 1).flatten(1).float() for level in logits],
            [level.permute(0, 2, 3, 1).reshape(level.size(0), -1, self.geometry.anchor_deltas) for level in deltas],
        )

    def forward(self, images: Tensor, sizes: Tensor, levels: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Return proposals [B, R, ...], best first, and their validity [B, R]. `sizes` [B, 2] exclude padding."""
        logits, deltas = self.predict(levels)
        return self.propose(images, sizes, levels, logits, deltas, "testing")

    def propose(
        self, images: Tensor, sizes: Tensor, levels: list[Tensor], logits: list[Tensor], deltas: list[Tensor], mode: str
    ) -> tuple[Tensor, Tensor]:
        """Decode each level's top anchors and run NMS on them. `mode` is "training" or "testing".

        `logits` and `deltas` are those of `predict`, and the result is that of `forward`.
        """
        per_level = self._pre_nms_top_n[mode]
        top_logits: list[Tensor] = []
        top_deltas: list[Tensor] = []
        anchors: list[Tensor] = []
        for i, level in enumerate(levels):  # the top-k comes first, so that only those anchors are made and decoded
            level_logits, index = padded_topk(logits[i].detach(), per_level)
            top_logits.append(level_logits)
            top_deltas.append(batched_gather(deltas[i].detach(), index))
            anchors.append(self.anchor_generator(i, index, level, images))
        objectness = torch.cat(top_logits, 1)
        boxes = self.geometry.decode_proposals(torch.cat(top_deltas, 1), torch.cat(anchors, 1), self.limit_shrinking)
        boxes = self.geometry.clip(boxes, sizes)
        usable = objectness > float("-inf")  # not the padding of the top-k
        usable = usable & (objectness.sigmoid() >= self.score_thresh)
        usable = usable & self.geometry.sides_at_least(boxes, self.min_size)

        # Ranking by logit keeps apart the scores that a sigmoid would round to one value.
        threshold = torch.tensor(self.nms_thresh, device=objectness.device)
        scores = objectness.masked_fill(~usable, float("-inf"))
        enclosing = self.geometry.enclosing(boxes)
        index, valid = nms_by_level(enclosing, scores, per_level, threshold, self._post_nms_top_n[mode])
        return batched_gather(boxes, index), valid

    def losses(
        self,
        images: Tensor,
        sizes: Tensor,
        levels: list[Tensor],
        truths: list[GroundTruth],
        generator: torch.Generator | None,
        loss_options: LossOptions,
    ) -> tuple[list[Tensor], dict[str, Tensor]]:
        """Return each image's proposals, and the objectness and box losses.

        Only a few hundred anchors are sampled. On a CPU it is faster to recompute their outputs from small patches than
        to backpropagate through the whole feature maps.
        """
        in_patches = torch.is_grad_enabled() and images.is_cpu and works_in_patches(self.head)
        with torch.set_grad_enabled(torch.is_grad_enabled() and not in_patches):
            logits, deltas = self.predict(levels)
        proposals, valid = self.propose(images, sizes, levels, logits, deltas, "training")
        all_indices = [torch.arange(level.size(1), device=images.device) for level in logits]
        level_anchors = [self.anchor_generator(i, index, levels[i], images) for i, index in enumerate(all_indices)]
        anchors = torch.cat(level_anchors)

        positives, negatives, target_deltas = [], [], []
        for i, truth in enumerate(truths):
            positive, negative, matched_idxs = self.sampler.draw(anchors, Upright(), truth, generator)
            positives.append(positive + i * len(anchors))  # indices into the whole batch's anchors
            negatives.append(negative + i * len(anchors))
            true_boxes = self.geometry.convert(truth.boxes[matched_idxs])
            target_deltas.append(self.geometry.encode_proposals(true_boxes, anchors[positive]))
        positive = torch.cat(positives)
        sampled = torch.cat(positives + negatives)
        if in_patches:
            image, anchor = sampled // len(anchors), sampled % len(anchors)
            sampled_logits, sampled_deltas = self.head.at_anchors(levels, image, anchor)
        else:
            sampled_logits = torch.cat(logits, 1).flatten()[sampled]
            sampled_deltas = torch.cat(deltas, 1).flatten(0, 1)[sampled]
        sampled_deltas = sampled_deltas[: len(positive)].float()
        box_targets = torch.cat(target_deltas)
        box_loss = F.smooth_l1_loss(sampled_deltas, box_targets, beta=loss_options.box_loss_beta, reduction="sum")
        is_object = (torch.arange(len(sampled), device=sampled_logits.device) < len(positive)).float()
        count = max(len(sampled), 1)
        objectness_loss = F.binary_cross_entropy_with_logits(sampled_logits, is_object, reduction="sum")
        losses = {"loss_objectness": objectness_loss / count, "loss_rpn_box_reg": box_loss / count}
        return [boxes[keep] for boxes, keep in zip(proposals, valid, strict=True)], losses
