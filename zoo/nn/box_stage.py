"""Classifying and refining regions (Girshick, 2015). A cascade has several such stages (Cai and Vasconcelos, 2018)."""

from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops.boxes import Weights
from ..ops.selection import batched_gather, scatter_rows, valid_rows
from ..registry.settings import BoxSettings
from .geometry import Geometry
from .layers import conv_stack, initialise
from .loss_options import LossOptions
from .part import Part
from .region_network import RegionNetwork, rois_at
from .sampler import GroundTruth, Positives, Sampler, jittered

SCORE_IOU_RANGE = (0.2, 0.85)  # an IoU-aware target score rises from 0 to its maximum over this range
MAX_TARGET_SCORE = 0.99


@dataclass(frozen=True)
class StageSettings:
    name: str  # its layers are roi_heads.{name}_head and so on
    weights: Weights
    is_class_agnostic: bool  # it predicts one box for all classes
    limit_shrinking: bool
    sampler: Sampler
    num_classes: int = field(compare=False)  # as it was built: the user may swap the predictor
    is_sigmoid: bool  # each class is scored independently


def stage_settings(settings: BoxSettings) -> list[StageSettings]:
    iou_thresholds = [(settings.fg_iou_thresh, settings.bg_iou_thresh)]
    iou_thresholds += [(threshold, threshold) for threshold in settings.cascade_iou_thresh]
    stages = []
    for name, (foreground, background) in zip(settings.stages, iou_thresholds, strict=True):
        x, y, width, height = settings.stages[name]
        stage = StageSettings(
            name=name,
            weights=(x, y, width, height),
            is_class_agnostic=settings.is_class_agnostic,
            limit_shrinking=settings.limit_shrinking,
            sampler=Sampler(foreground, background, settings.batch_size_per_image, settings.positive_fraction),
            num_classes=settings.num_classes,
            is_sigmoid=settings.scoring == "sigmoid",
        )
        stages.append(stage)
    return stages


class BoxPredictor(Part):
    def __init__(self, inputs: int, num_classes: int, is_class_agnostic: bool = False, box_size: int = 4) -> None:
        super().__init__()
        self.cls_score = nn.Linear(inputs, num_classes)
        self.bbox_pred = nn.Linear(inputs, box_size if is_class_agnostic else num_classes * box_size)
        initialise(self.cls_score, std=0.01)
        initialise(self.bbox_pred, std=0.001)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return logits [R, num_classes] and the deltas of each class's box, or of one if they are class-agnostic."""
        return self.cls_score(x), self.bbox_pred(x)


class BoxStage(RegionNetwork):
    def __init__(
        self, settings: StageSettings, region_geometry: Geometry, geometry: Geometry, *layers: nn.Module
    ) -> None:
        """`region_geometry` is that of the regions which the stage pools, and `geometry` that of its boxes."""
        super().__init__(*layers)
        self.region_geometry = region_geometry
        self.geometry = geometry
        self.weights = settings.weights
        self.is_class_agnostic = settings.is_class_agnostic
        self.limit_shrinking = settings.limit_shrinking
        self.settings = settings

    @classmethod
    def new_layers(cls, settings: BoxSettings, channels: int, box_size: int = 4) -> tuple[nn.Module, nn.Module]:
        """Build the box head, of any convolutions and then fully connected layers, and its predictor.

        Without convolutions the layers are named `fc6`, `fc7` and so on, as in the papers.
        """
        layers: dict[str, nn.Module] = {"flatten": nn.Flatten()}
        in_features = settings.convs[-1] if settings.convs else channels
        if settings.fcs:
            in_features *= settings.side**2
        else:
            layers = {"mean": nn.AdaptiveAvgPool2d(1)} | layers
        for number, width in enumerate(settings.fcs, 6):
            layers[f"fc{number}"] = nn.Linear(in_features, width)
            layers[f"relu{number}"] = nn.ReLU(inplace=True)
            in_features = width
        if settings.convs:
            convs = conv_stack(channels, settings.convs, settings.norm)
            hidden = nn.Sequential(*convs, *layers.values())
        else:
            hidden = nn.Sequential(OrderedDict(layers))
        return hidden, BoxPredictor(in_features, settings.num_classes, settings.is_class_agnostic, box_size)

    @classmethod
    def count_dependent_layers(cls, settings: BoxSettings) -> dict[str, tuple[str, ...]]:
        return {"num_classes": ("cls_score",) if settings.is_class_agnostic else ("cls_score", "bbox_pred")}

    @classmethod
    def predictor_settings(cls, predictor: Any) -> dict[str, int]:
        return {"num_classes": predictor.cls_score.out_features}

    def num_classes(self) -> int:
        """Return the number of classes of the current predictor, which the user may have replaced."""
        classifier = getattr(self.predictor, "cls_score", None)
        return getattr(classifier, "out_features", self.settings.num_classes)

    def forward(
        self, features: dict[str, Tensor], regions: Tensor, valid: Tensor, sizes: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Classify and refine regions [B, R, ...].

        Return logits [B, R, 1 + C] with the background first, boxes [B, R, C, ...], and the box head's features,
        which have one row for each of `valid_rows(valid)`.
        """
        rois = rois_at(regions, valid_rows(valid))
        hidden = self.head(self.roi_pool(features, rois))
        logits, deltas = self.predictor(hidden)
        deltas = self._per_class_deltas(deltas, logits.size(1))
        deltas = scatter_rows(deltas, valid)[:, :, 1:]  # without the background's
        boxes = self.geometry.decode(deltas, regions[:, :, None], self.weights, self.limit_shrinking)
        clipped = self.geometry.clip(boxes.flatten(1, 2), sizes)
        logits = scatter_rows(logits.float(), valid)
        return logits, clipped.unflatten(1, [boxes.size(1), boxes.size(2)]), hidden

    def _per_class_deltas(self, deltas: Tensor, num_classes: int) -> Tensor:
        """Reshape the predictor's deltas to [R, num_classes, ...]."""
        if self.is_class_agnostic:
            return deltas[:, None].expand(-1, num_classes, self.geometry.box_size)
        return deltas.unflatten(1, [num_classes, self.geometry.box_size])

    def losses(
        self,
        features: dict[str, Tensor],
        proposals: list[Tensor],
        truths: list[GroundTruth],
        generator: torch.Generator | None,
        loss_options: LossOptions,
    ) -> tuple[dict[str, Tensor], list[Positives], list[Tensor]]:
        """Return the losses and, for each image, the positive regions and the refined boxes for the next stage."""
        sampler = self.settings.sampler
        sampled, labels, positives = [], [], []
        for boxes, truth in zip(proposals, truths, strict=True):
            true_boxes = truth.boxes  # so that there are positives from the first step
            if loss_options.jitters_rotated_boxes:
                true_boxes = torch.cat([true_boxes, jittered(true_boxes, generator)])
            boxes = torch.cat([boxes, self.region_geometry.as_proposals(true_boxes)])
            positive, negative, matched_idxs = sampler.draw(
                boxes, self.region_geometry, truth, generator, loss_options.balance_classes
            )
            sampled.append(boxes[torch.cat([positive, negative])])
            labels += [truth.labels[matched_idxs], torch.zeros_like(negative)]
            positives.append(Positives(boxes[positive], matched_idxs, truth))
        logits, deltas = self.predictor(self.head(self.roi_pool(features, sampled)))
        deltas = self._per_class_deltas(deltas.float(), logits.size(1))
        losses = self._losses(logits.float(), deltas, torch.cat(labels), positives, loss_options)

        foreground_deltas = deltas.detach()[:, 1:]
        boxes = self.geometry.decode(foreground_deltas, torch.cat(sampled)[:, None], self.weights, self.limit_shrinking)
        best_boxes = best_class_boxes(logits[None, :, 1:], boxes[None])[0]
        per_image = best_boxes.split([len(regions) for regions in sampled])
        refined = [self._clip_to_image(boxes, truth) for boxes, truth in zip(per_image, truths, strict=True)]
        return losses, positives, refined

    def _clip_to_image(self, boxes: Tensor, truth: GroundTruth) -> Tensor:
        """Clip N boxes to the image, and drop those that have no area left."""
        height, width = truth.size
        boxes = self.geometry.clip(boxes[None], boxes.new_tensor([[width, height]]))[0]
        return boxes[self.geometry.sides_at_least(boxes, 1e-2)]

    def _losses(
        self, logits: Tensor, deltas: Tensor, labels: Tensor, positives: list[Positives], loss_options: LossOptions
    ) -> dict[str, Tensor]:
        """Return the class and box losses. `labels` [R] are 0 for the background, and `positives` are the rest."""
        rows = labels.nonzero()[:, 0]
        class_deltas = deltas[rows, labels[rows]]  # [P, ...], from [R, num_classes, ...]
        regions = torch.cat([image.regions for image in positives])
        true_boxes = torch.cat([image.truth.boxes[image.matched_idxs] for image in positives])
        target_deltas = self.geometry.encode(true_boxes, regions, self.weights)
        target_scores = F.one_hot(labels, logits.size(1)).float() if self.settings.is_sigmoid else labels
        if loss_options.iou_aware_scores:
            refined = self.geometry.decode(class_deltas.detach(), regions, self.weights, self.limit_shrinking)
            ious = self.geometry.iou(refined[:, None], true_boxes[:, None])[:, 0, 0]  # [P]: each with its own object
            target_scores = _iou_aware_targets(logits, labels, ious)
        box_loss = F.smooth_l1_loss(class_deltas, target_deltas, beta=loss_options.box_loss_beta, reduction="sum")
        if self.settings.is_sigmoid:
            class_loss = F.binary_cross_entropy_with_logits(logits[:, 1:], target_scores[:, 1:], reduction="sum")
        else:
            class_loss = F.cross_entropy(logits, target_scores, reduction="sum")
        count = max(len(labels), 1)
        return {"loss_classifier": class_loss / count, "loss_box_reg": box_loss / count}


def best_class_boxes(scores: Tensor, boxes: Tensor) -> Tensor:
    """Select the box of each region's best class from boxes [B, R, C, ...], as the next stage's input."""
    return batched_gather(boxes, scores.argmax(2)[:, :, None])[:, :, 0]


def _iou_aware_targets(logits: Tensor, labels: Tensor, ious: Tensor) -> Tensor:
    """Return soft targets [R, 1 + C]. A positive's class rises with its box's IoU; the background gets the rest."""
    rows = labels.nonzero()[:, 0]
    low, high = SCORE_IOU_RANGE
    scores = torch.zeros_like(logits)
    quality = (ious.nan_to_num(0.0) - low) / (high - low)
    scores[rows, labels[rows]] = quality.clamp(0, MAX_TARGET_SCORE)
    scores[:, 0] = 1 - scores.sum(1)
    return scores
