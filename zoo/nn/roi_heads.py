"""The second stage: pools regions and passes them to the heads."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..catalogue.spec import Spec
from ..ops import MultiScaleRoIAlign, decode_keypoints, encode_boxes
from ..ops.selection import spread, true_rows
from . import box_head, keypoint_head, mask_head
from .box_head import box_inference
from .mask_head import own_class
from .sampling import Sampler, Truth


class Detections(NamedTuple):
    """Best first, and zero where `real` is false."""

    boxes: Tensor  # [B, D, 4]
    scores: Tensor  # [B, D]
    labels: Tensor  # [B, D]
    real: Tensor  # [B, D]
    masks: Tensor | None  # [B, D, 28, 28]
    keypoints: Tensor | None  # [B, D, K, 3]: x, y, confidence
    keypoint_logits: Tensor | None  # [B, D, K]


class RoIHeads(nn.Module):
    def __init__(self, spec: Spec, strides: list[int]) -> None:
        super().__init__()

        def pooler(size: int) -> MultiScaleRoIAlign:
            return MultiScaleRoIAlign([str(i) for i in range(len(strides))], size, 2, strides=strides)

        self.box_roi_pool = pooler(box_head.POOL_SIZE)
        self.box_head = box_head.box_head(spec)
        self.box_predictor = box_head.BoxPredictor(spec.box_fcs[-1], spec.num_classes)

        masks, joints = spec.family == "mask", spec.family == "keypoint"
        self.mask_roi_pool = pooler(mask_head.POOL_SIZE)
        self.mask_head = mask_head.mask_head(spec) if masks else None
        self.mask_predictor = mask_head.mask_predictor(spec) if masks else None
        self.keypoint_roi_pool = pooler(keypoint_head.POOL_SIZE)
        self.keypoint_head = keypoint_head.keypoint_head(spec) if joints else None
        self.keypoint_predictor = (
            keypoint_head.KeypointPredictor(spec.keypoint_convs[-1], spec.num_keypoints) if joints else None
        )

        self.score_thresh = spec.box_score_thresh
        self.nms_thresh = spec.box_nms_thresh
        self.detections_per_img = spec.box_detections_per_img
        x, y, w, h = spec.bbox_reg_weights
        self.box_weights = (x, y, w, h)
        self.sampler = (spec.box_fg_iou_thresh, spec.box_bg_iou_thresh)
        self.sample = (spec.box_batch_size_per_image, spec.box_positive_fraction)

    def forward(
        self,
        features: dict[str, Tensor],
        proposals: Tensor,
        real: Tensor,
        sizes: Tensor,
        score_threshold: Tensor | None = None,
        nms_threshold: Tensor | None = None,
    ) -> Detections:
        """The heads see real rows only: padding is left out before them and put back after."""
        if score_threshold is None:
            score_threshold = torch.tensor(self.score_thresh, device=sizes.device)
        if nms_threshold is None:
            nms_threshold = torch.tensor(self.nms_thresh, device=sizes.device)
        rois = _rois(proposals, true_rows(real))
        logits, deltas = self.box_predictor(self.box_head(self.box_roi_pool(features, rois)))
        boxes, scores, labels, real = box_inference(
            spread(logits.float().softmax(1), real),
            spread(deltas.unflatten(1, [logits.size(1), 4]), real),
            proposals,
            sizes,
            self.box_weights,
            score_threshold,
            nms_threshold,
            self.detections_per_img,
        )

        masks: Tensor | None = None
        keypoints: Tensor | None = None
        keypoint_logits: Tensor | None = None
        if self.mask_head is not None and self.mask_predictor is not None:
            rows = true_rows(real)
            logits = self.mask_predictor(self.mask_head(self.mask_roi_pool(features, _rois(boxes, rows))))
            masks = spread(own_class(logits, labels.flatten().index_select(0, rows)).sigmoid(), real)
        if self.keypoint_head is not None and self.keypoint_predictor is not None:
            rois = _rois(boxes, true_rows(real))
            heatmaps = self.keypoint_predictor(self.keypoint_head(self.keypoint_roi_pool(features, rois)))
            joints, peaks = decode_keypoints(heatmaps, rois[:, 1:])
            keypoints, keypoint_logits = spread(joints, real), spread(peaks, real)
        return Detections(boxes, scores, labels, real, masks, keypoints, keypoint_logits)

    def losses(
        self, features: dict[str, Tensor], proposals: list[Tensor], truths: list[Truth], seed: torch.Generator | None
    ) -> dict[str, Tensor]:
        sampler = Sampler(*self.sampler, *self.sample)
        sampled, labels, positives, owners, wanted = [], [], [], [], []
        for boxes, truth in zip(proposals, truths, strict=True):
            boxes = torch.cat([boxes, truth.boxes])  # so that there are positives from the first step
            positive, negative, owner = sampler.draw(boxes, truth, seed)
            sampled.append(boxes[torch.cat([positive, negative])])
            labels += [truth.labels[owner], torch.zeros_like(negative)]
            positives.append(boxes[positive])
            owners.append(owner)
            wanted.append(encode_boxes(truth.boxes[owner], boxes[positive], self.box_weights))
        logits, deltas = self.box_predictor(self.box_head(self.box_roi_pool(features, sampled)))
        losses = box_head.box_losses(logits, deltas, torch.cat(labels), torch.cat(wanted))

        # The heads run even with no positives: under DDP every process must give every weight a gradient.
        if self.mask_head is not None and self.mask_predictor is not None:
            logits = self.mask_predictor(self.mask_head(self.mask_roi_pool(features, positives)))
            losses["loss_mask"] = mask_head.mask_loss(logits, positives, owners, truths)
        if self.keypoint_head is not None and self.keypoint_predictor is not None:
            heatmaps = self.keypoint_predictor(self.keypoint_head(self.keypoint_roi_pool(features, positives)))
            joints = [t.keypoints[owner] for t, owner in zip(truths, owners, strict=True) if t.keypoints is not None]
            keypoints = torch.cat([heatmaps.new_zeros(0, heatmaps.size(1), 3), *joints])
            losses["loss_keypoint"] = keypoint_head.keypoint_loss(heatmaps, torch.cat(positives), keypoints)
        return losses


def _rois(boxes: Tensor, rows: Tensor) -> Tensor:
    """Some rows of the flattened boxes [B, N, 4], each led by its image's index."""
    return torch.cat([(rows // boxes.size(1))[:, None].float(), boxes.flatten(0, 1).index_select(0, rows)], 1)
