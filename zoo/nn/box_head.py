"""Classifying and refining regions (Girshick, 2015)."""

from collections import OrderedDict

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..catalogue.spec import Spec
from ..ops.boxes import Weights, clip_boxes, decode_boxes, sides_at_least
from ..ops.selection import take
from ..ops.suppression import padded_nms, set_apart
from .layers import conv_stack, initialise

POOL_SIZE = 7


def box_head(spec: Spec) -> nn.Sequential:
    """Optional convolutions, then fully connected layers. Without convolutions they have the papers' names."""
    layers: dict[str, nn.Module] = {"flatten": nn.Flatten()}
    inputs = (spec.fpn_channels, *spec.box_convs)[-1] * POOL_SIZE**2
    for number, width in enumerate(spec.box_fcs, 6):
        layers |= {f"fc{number}": nn.Linear(inputs, width), f"relu{number}": nn.ReLU(inplace=True)}
        inputs = width
    if spec.box_convs:
        return nn.Sequential(*conv_stack(spec.fpn_channels, spec.box_convs, spec.head_norm), *layers.values())
    return nn.Sequential(OrderedDict(layers))


class BoxPredictor(nn.Module):
    def __init__(self, inputs: int, num_classes: int) -> None:
        super().__init__()
        self.cls_score = nn.Linear(inputs, num_classes)
        self.bbox_pred = nn.Linear(inputs, num_classes * 4)
        initialise(self.cls_score, std=0.01)
        initialise(self.bbox_pred, std=0.001)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.cls_score(x), self.bbox_pred(x)


def box_inference(
    scores: Tensor,
    deltas: Tensor,
    proposals: Tensor,
    sizes: Tensor,
    weights: Weights,
    score_threshold: Tensor,
    nms_threshold: Tensor,
    limit: int,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """From scores [B, R, C] and deltas [B, R, C, 4] to the best boxes, scores and labels, and which are real."""
    classes = scores.size(2) - 1
    boxes = clip_boxes(decode_boxes(deltas[:, :, 1:], proposals[:, :, None], weights).flatten(1, 2), sizes)
    scores = scores[:, :, 1:].flatten(1)
    group = torch.arange(classes, device=scores.device).repeat(proposals.size(1))
    usable = (scores > score_threshold) & (scores > 0) & sides_at_least(boxes, 1e-2)
    index, real = padded_nms(set_apart(boxes, group), scores.masked_fill(~usable, float("-inf")), nms_threshold, limit)
    boxes = torch.where(real[:, :, None], take(boxes, index), 0.0)
    return boxes, torch.where(real, scores.gather(1, index), 0.0), (group[index] + 1) * real, real


def box_losses(logits: Tensor, deltas: Tensor, labels: Tensor, wanted: Tensor) -> dict[str, Tensor]:
    """`labels` [R] are 0 for the background, and `wanted` holds the deltas of the other regions, in order."""
    positive, count = labels.nonzero()[:, 0], max(len(labels), 1)
    delta = deltas.float().unflatten(1, (-1, 4))[positive, labels[positive]]
    return {
        "loss_classifier": F.cross_entropy(logits.float(), labels, reduction="sum") / count,
        "loss_box_reg": F.smooth_l1_loss(delta, wanted, beta=1 / 9, reduction="sum") / count,
    }
