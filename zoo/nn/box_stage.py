"""Classifying and refining regions (Girshick, 2015). A cascade has several such stages (Cai and Vasconcelos, 2018)."""

from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops.boxes import Weights, clip_boxes, decode_boxes, encode_boxes, iou, sides_at_least
from ..ops.non_max_suppression import nms_by_class
from ..ops.selection import batched_gather, scatter_rows, valid_rows
from ..registry.settings import BoxSettings
from .layers import conv_stack, initialise
from .loss_options import LossOptions
from .part import Part
from .region_network import RegionNetwork, rois_at
from .sampler import GroundTruth, Positives, Sampler

SCORED_IOU = (0.2, 0.85)  # where scores learn the fit, they rise from 0 to the full score between these
FULL_SCORE = 0.99


@dataclass(frozen=True)
class StageSettings:
    name: str  # its layers are roi_heads.{name}_head and so on
    weights: Weights
    is_class_agnostic: bool  # it gives one box for all classes
    limit_shrinking: bool
    sampler: Sampler
    num_classes: int = field(compare=False)  # as it was built: the user may swap the predictor
    is_sigmoid: bool  # each class is scored by itself


def stage_settings(settings: BoxSettings) -> list[StageSettings]:
    overlaps = [(settings.fg_iou_thresh, settings.bg_iou_thresh)]
    overlaps += [(overlap, overlap) for overlap in settings.cascade_iou_thresh]
    stages = []
    for name, (foreground, background) in zip(settings.stages, overlaps, strict=True):
        x, y, width, height = settings.stages[name]
        sampler = Sampler(foreground, background, settings.batch_size_per_image, settings.positive_fraction)
        shared = settings.is_class_agnostic, settings.limit_shrinking, sampler, settings.num_classes
        stages.append(StageSettings(name, (x, y, width, height), *shared, settings.scoring == "sigmoid"))
    return stages


class BoxPredictor(Part):
    def __init__(self, inputs: int, num_classes: int, is_class_agnostic: bool = False) -> None:
        super().__init__()
        self.cls_score = nn.Linear(inputs, num_classes)
        self.bbox_pred = nn.Linear(inputs, 4 if is_class_agnostic else num_classes * 4)
        initialise(self.cls_score, std=0.01)
        initialise(self.bbox_pred, std=0.001)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.cls_score(x), self.bbox_pred(x)


class BoxStage(RegionNetwork):
    def __init__(self, settings: StageSettings, *layers: nn.Module) -> None:
        super().__init__(*layers)
        self.weights = settings.weights
        self.is_class_agnostic = settings.is_class_agnostic
        self.limit_shrinking = settings.limit_shrinking
        self.settings = settings

    @classmethod
    def new_layers(cls, settings: BoxSettings, channels: int) -> tuple[nn.Module, nn.Module]:
        """Builds any convolutions, then fully connected layers. Without convolutions those have the papers' names."""
        layers: dict[str, nn.Module] = {"flatten": nn.Flatten()}
        inputs = (channels, *settings.convs)[-1]
        if settings.fcs:
            inputs *= settings.side**2
        else:
            layers = {"mean": nn.AdaptiveAvgPool2d(1)} | layers
        for number, width in enumerate(settings.fcs, 6):
            layers[f"fc{number}"] = nn.Linear(inputs, width)
            layers[f"relu{number}"] = nn.ReLU(inplace=True)
            inputs = width
        if settings.convs:
            convs = conv_stack(channels, settings.convs, settings.norm)
            hidden = nn.Sequential(*convs, *layers.values())
        else:
            hidden = nn.Sequential(OrderedDict(layers))
        return hidden, BoxPredictor(inputs, settings.num_classes, settings.is_class_agnostic)

    @classmethod
    def counted_layers(cls, settings: BoxSettings) -> dict[str, tuple[str, ...]]:
        return {"num_classes": ("cls_score",) if settings.is_class_agnostic else ("cls_score", "bbox_pred")}

    @classmethod
    def predictor_settings(cls, predictor: Any) -> dict[str, int]:
        return {"num_classes": predictor.cls_score.out_features}

    def num_classes(self) -> int:
        """Gives the classes of a predictor that the user may have swapped."""
        return getattr(getattr(self.predictor, "cls_score", None), "out_features", self.settings.num_classes)

    def forward(
        self, features: dict[str, Tensor], regions: Tensor, valid: Tensor, sizes: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Takes regions [B, R, 4], and gives logits [B, R, 1 + C], the background's first, and boxes [B, R, C, 4].

        Also gives what the predictor read, with a row for each of `valid_rows(valid)`.
        """
        hidden = self.head(self.roi_pool(features, rois_at(regions, valid_rows(valid))))
        logits, deltas = self.predictor(hidden)
        deltas = scatter_rows(self._for_each_class(deltas, logits.size(1)), valid)[:, :, 1:]
        boxes = decode_boxes(deltas, regions[:, :, None], self.weights, self.limit_shrinking)
        clipped = clip_boxes(boxes.flatten(1, 2), sizes)
        return scatter_rows(logits.float(), valid), clipped.unflatten(1, [boxes.size(1), boxes.size(2)]), hidden

    def _for_each_class(self, deltas: Tensor, num_classes: int) -> Tensor:
        """Gives the predictor's deltas as [R, num_classes, 4]."""
        if self.is_class_agnostic:
            return deltas[:, None].expand(-1, num_classes, 4)
        return deltas.unflatten(1, [num_classes, 4])

    def losses(
        self,
        features: dict[str, Tensor],
        proposals: list[Tensor],
        truths: list[GroundTruth],
        seed: torch.Generator | None,
        loss_options: LossOptions,
    ) -> tuple[dict[str, Tensor], list[Positives], list[Tensor]]:
        """Gives the losses, and for each image the regions that hold an object and the boxes for the next stage."""
        sampled, labels, positives = [], [], []
        for boxes, truth in zip(proposals, truths, strict=True):
            boxes = torch.cat([boxes, truth.boxes])  # so that there are positives from the first step
            positive, negative, matched_idxs = self.settings.sampler.draw(boxes, truth, seed, loss_options.favours_rare)
            sampled.append(boxes[torch.cat([positive, negative])])
            labels += [truth.labels[matched_idxs], torch.zeros_like(negative)]
            positives.append(Positives(boxes[positive], matched_idxs, truth))
        logits, deltas = self.predictor(self.head(self.roi_pool(features, sampled)))
        deltas = self._for_each_class(deltas.float(), logits.size(1))
        losses = self._losses(logits.float(), deltas, torch.cat(labels), positives, loss_options)

        boxes = decode_boxes(deltas.detach()[:, 1:], torch.cat(sampled)[:, None], self.weights, self.limit_shrinking)
        refined = best_class_boxes(logits[None, :, 1:], boxes[None])[0].split([len(each) for each in sampled])
        return losses, positives, [_inside(each, truth) for each, truth in zip(refined, truths, strict=True)]

    def _losses(
        self, logits: Tensor, deltas: Tensor, labels: Tensor, positives: list[Positives], loss_options: LossOptions
    ) -> dict[str, Tensor]:
        """Gives the two losses. `labels` [R] are 0 for the background, and `positives` holds the other regions."""
        rows = labels.nonzero()[:, 0]
        own_deltas = deltas[rows, labels[rows]]
        regions = torch.cat([each.regions for each in positives])
        true_boxes = torch.cat([each.truth.boxes[each.matched_idxs] for each in positives])
        wanted_deltas = encode_boxes(true_boxes, regions, self.weights)
        wanted_scores = F.one_hot(labels, logits.size(1)).float() if self.settings.is_sigmoid else labels
        if loss_options.scores_fit:
            refined = decode_boxes(own_deltas.detach(), regions, self.weights, self.limit_shrinking)
            wanted_scores = _scores_by_fit(logits, labels, iou(refined[:, None], true_boxes[:, None])[:, 0, 0])
        box_errors = F.smooth_l1_loss(own_deltas, wanted_deltas, beta=loss_options.box_smoothing, reduction="sum")
        if self.settings.is_sigmoid:
            class_errors = F.binary_cross_entropy_with_logits(logits[:, 1:], wanted_scores[:, 1:], reduction="sum")
        else:
            class_errors = F.cross_entropy(logits, wanted_scores, reduction="sum")
        count = max(len(labels), 1)
        return {"loss_classifier": class_errors / count, "loss_box_reg": box_errors / count}


def best_class_boxes(scores: Tensor, boxes: Tensor) -> Tensor:
    """Gives the box of each region's best class, from boxes [B, R, C, 4]. It is the next stage's region."""
    return batched_gather(boxes, scores.argmax(2)[:, :, None])[:, :, 0]


def select_detections(
    scores: Tensor,
    boxes: Tensor,
    score_threshold: Tensor,
    nms_threshold: Tensor,
    limit: int,
    across_classes: bool,
    final_nms_threshold: float = 1.0,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Takes scores [B, R, C] and boxes [B, R, C, 4]. Gives the best boxes, scores, labels, regions and validity."""
    count = scores.size(2)
    classes = torch.arange(count, device=scores.device).repeat(scores.size(1))
    boxes = boxes.flatten(1, 2)
    scores = scores.flatten(1)
    usable = (scores > score_threshold) & (scores > 0) & sides_at_least(boxes, 1e-2)
    candidates = scores.masked_fill(~usable, float("-inf"))
    index, valid = nms_by_class(boxes, candidates, None if across_classes else classes, nms_threshold, limit)
    if final_nms_threshold < 1:
        kept = torch.where(valid, batched_gather(scores, index), float("-inf"))
        threshold = torch.tensor(final_nms_threshold, device=scores.device)
        places, valid = nms_by_class(batched_gather(boxes, index), kept, None, threshold, limit)
        index = batched_gather(index, places)
    boxes = torch.where(valid[:, :, None], batched_gather(boxes, index), 0.0)
    scores = torch.where(valid, batched_gather(scores, index), 0.0)
    return boxes, scores, (classes[index] + 1) * valid, index // count, valid


def _scores_by_fit(logits: Tensor, labels: Tensor, fit: Tensor) -> Tensor:
    """Gives target probabilities. A positive region's class gets a share by its `fit`, and the background the rest."""
    rows = labels.nonzero()[:, 0]
    low, high = SCORED_IOU
    scores = torch.zeros_like(logits)
    scores[rows, labels[rows]] = ((fit.nan_to_num(0.0) - low) / (high - low)).clamp(0, FULL_SCORE)
    scores[:, 0] = 1 - scores.sum(1)
    return scores


def _inside(boxes: Tensor, truth: GroundTruth) -> Tensor:
    """Gives the boxes cut to the image, without those that have no area there."""
    height, width = truth.size
    boxes = clip_boxes(boxes[None], boxes.new_tensor([[width, height]]))[0]
    return boxes[sides_at_least(boxes, 1e-2)]
