"""The whole detector."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from ..catalogue.card import Card
from ..errors import ZooError
from ..ops import paste_masks
from .backbone import Backbone
from .inputs import checked_images, checked_truth
from .roi_heads import Detections, RoIHeads
from .rpn import RPN
from .transform import Transform, size_of
from .trunks import build_trunk


class Detector(nn.Module):
    """Inference on a padded batch. The eager model and the exported graphs differ only in what surrounds this."""

    def __init__(self, transform: Transform, backbone: Backbone, rpn: RPN, roi_heads: RoIHeads) -> None:
        super().__init__()
        self.transform, self.backbone, self.rpn, self.roi_heads = transform, backbone, rpn, roi_heads

    def _detect(
        self,
        batch: Tensor,
        sizes: Tensor,
        original_sizes: Tensor,
        score_threshold: Tensor | None = None,
        nms_threshold: Tensor | None = None,
    ) -> Detections:
        """Detections in the original pixels. Sizes are [B, 2], as width and height."""
        features = self.backbone(batch)
        proposals, real = self.rpn(batch, sizes, list(features.values()))
        found = self.roi_heads(features, proposals, real, sizes, score_threshold, nms_threshold)
        scale = original_sizes / sizes
        keypoints = found.keypoints
        if keypoints is not None:
            keypoints = keypoints * torch.cat([scale, torch.ones_like(scale[:, :1])], 1)[:, None, None]
        boxes = found.boxes * scale.repeat(1, 2)[:, None]
        return Detections(boxes, found.scores, found.labels, found.real, found.masks, keypoints, found.keypoint_logits)


class RCNN(Detector):
    """Faster, Mask or Keypoint R-CNN, called as torchvision's are."""

    def __init__(self, card: Card, pretrained_trunk: bool = False) -> None:
        spec = card.spec
        backbone = Backbone(build_trunk(spec, pretrained_trunk), spec.fpn_channels, spec.head_norm)
        if len(spec.anchor_sizes) != (levels := len(backbone.fpn.strides) + 1):
            raise ZooError(f"anchor_sizes has {len(spec.anchor_sizes)} levels, but {spec.backbone} gives {levels}.")
        super().__init__(Transform(spec), backbone, RPN(spec), RoIHeads(spec, backbone.fpn.strides))
        self._card = card

    @property
    def label_names(self) -> list[str]:
        """What each label means; the first is the background."""
        return list(self._describe().labels.names)

    def forward(
        self, images: Tensor | Sequence[Tensor], targets: Sequence[Mapping[str, Tensor]] | None = None
    ) -> list[dict[str, Tensor]] | dict[str, Tensor]:
        """One dict of detections per image or, given targets, one dict of losses.

        In eval mode the losses are repeatable and change nothing, which suits validation.
        """
        images = checked_images(images, next(self.parameters()).dtype)
        if targets is not None:
            return self._losses(images, targets)
        if self.training:
            raise ZooError("The model is in training mode: pass targets, or call model.eval() first.")
        found = self._detections(images)
        return [_unpadded(found, i, count, images[i]) for i, count in enumerate(found.real.sum(1).tolist())]

    def _detections(self, images: list[Tensor], **thresholds: Tensor) -> Detections:
        _, batch, sizes = self._batch(images)
        return self._detect(batch, sizes, torch.stack([size_of(image) for image in images]), **thresholds)

    def _batch(self, images: list[Tensor]) -> tuple[list[Tensor], Tensor, Tensor]:
        """The resized images, the batch that pads them to one size, and their sizes."""
        sides = self.transform.min_size
        chosen = torch.randint(len(sides), [len(images)]).tolist() if self.training else [-1] * len(images)
        resized = [self.transform(image[None], sides[i]) for image, i in zip(images, chosen, strict=True)]
        height, width = (max(image.size(axis) for image in resized) for axis in (2, 3))
        batch = torch.cat([self.transform.pad(image, height, width) for image in resized])
        batch = batch.contiguous(memory_format=torch.channels_last)
        return resized, batch, torch.stack([size_of(image) for image in resized])

    def _losses(self, images: list[Tensor], targets: Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
        if isinstance(targets, Mapping) or len(targets) != len(images):
            raise ZooError(f"targets must be a list with one dict for each of the {len(images)} images.")
        spec, (resized, batch, sizes) = self._describe().spec, self._batch(images)
        truths = [checked_truth(t, f"Target {i}", images[i], resized[i], spec) for i, t in enumerate(targets)]
        seed = None if self.training else torch.Generator().manual_seed(0)
        features = self.backbone(batch)
        proposals, losses = self.rpn.losses(batch, sizes, list(features.values()), truths, seed)
        return self.roi_heads.losses(features, proposals, truths, seed) | losses

    def _describe(self) -> Card:
        """The model as it is now: people set thresholds on its parts and swap its predictors."""
        spec = self._card.spec.override(live_settings(self))
        return replace(self._card, spec=spec, labels=self._card.labels.resized(spec.num_classes, spec.joints))


def live_settings(model: Any) -> dict[str, Any]:
    """The settings that are attributes, under the same names, of our models and of torchvision's."""
    transform, rpn, heads = model.transform, model.rpn, model.roi_heads
    settings = {key: getattr(transform, key) for key in ("min_size", "max_size", "image_mean", "image_std")}
    settings |= {"size_divisible": transform.size_divisible, "num_classes": heads.box_predictor.cls_score.out_features}
    settings |= {f"rpn_{key}": getattr(rpn, key) for key in ("nms_thresh", "score_thresh")}
    settings |= {f"box_{key}": getattr(heads, key) for key in ("nms_thresh", "score_thresh", "detections_per_img")}
    for suffix, mode in (("train", "training"), ("test", "testing")):
        settings[f"rpn_pre_nms_top_n_{suffix}"] = rpn._pre_nms_top_n[mode]
        settings[f"rpn_post_nms_top_n_{suffix}"] = rpn._post_nms_top_n[mode]
    if heads.keypoint_predictor is not None:
        settings["num_keypoints"] = heads.keypoint_predictor.kps_score_lowres.out_channels
    if heads.mask_predictor is not None:
        settings["mask_hidden"] = heads.mask_predictor.conv5_mask.out_channels
    return settings


def _unpadded(found: Detections, i: int, count: int, image: Tensor) -> dict[str, Tensor]:
    """torchvision's layout: masks at image size, and joints with a constant 1 beside their logits."""
    result = {"boxes": found.boxes[i, :count], "labels": found.labels[i, :count], "scores": found.scores[i, :count]}
    if found.masks is not None:
        result["masks"] = paste_masks(found.masks[i, :count], result["boxes"], (image.size(1), image.size(2)))[:, None]
    if found.keypoints is not None and found.keypoint_logits is not None:
        points = found.keypoints[i, :count, :, :2]
        result["keypoints"] = torch.cat([points, torch.ones_like(points[..., :1])], 2)
        result["keypoints_scores"] = found.keypoint_logits[i, :count]
    return result
