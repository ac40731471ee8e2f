"""A small mask for each region (He et al., 2017)."""

from collections import OrderedDict
from typing import Any

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor, nn

from ...ops import paste_masks
from ...registry.spec import Spec
from ..inputs import TargetReader
from ..layers import conv_stack, initialise
from ..sampling import Positives
from .base import Head


class MaskHead(Head):
    pool_size = 14

    @classmethod
    def new_layers(cls, spec: Spec) -> tuple[nn.Module, nn.Module]:
        hidden = nn.Sequential(*conv_stack(spec.fpn_channels, spec.mask_convs, spec.head_norm))
        upsample = nn.ConvTranspose2d(spec.mask_convs[-1], spec.mask_hidden, 2, 2)
        logits = nn.Conv2d(spec.mask_hidden, spec.num_classes, 1)
        initialise(upsample)
        initialise(logits, std=0.001)
        predictor = OrderedDict(conv5_mask=upsample, relu=nn.ReLU(inplace=True), mask_fcn_logits=logits)
        return hidden, nn.Sequential(predictor)

    @classmethod
    def counted_layers(cls) -> dict[str, tuple[str, ...]]:
        return {"num_classes": ("mask_fcn_logits",)}

    @classmethod
    def predictor_settings(cls, predictor: Any) -> dict[str, int]:
        return {"mask_hidden": predictor.conv5_mask.out_channels}

    def decode(self, predictions: Tensor, boxes: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {"masks": _own_class(predictions, labels).sigmoid()}

    def eager_result(self, result: dict[str, Tensor], image_size: tuple[int, int]) -> dict[str, Tensor]:
        """Masks at image size."""
        return {"masks": paste_masks(result["masks"], result["boxes"], image_size)[:, None]}

    def read_target(self, target: TargetReader) -> dict[str, Tensor]:
        """The masks stay as given, crowds included, since only a few of a thousand are needed: see `Truth.rows`."""
        return {"masks": target.tensor("masks", target.count, *target.original_size)}

    def loss(self, predictions: Tensor, positives: list[Positives]) -> dict[str, Tensor]:
        """Cross-entropy against each region's object. An object with an empty mask has none, and counts for nothing."""
        labels = torch.cat([each.truth.labels[each.owners] for each in positives])
        targets = [_true_masks(each, predictions.size(-1)) for each in positives]
        wanted = torch.cat([masks for masks, _ in targets])
        known = torch.cat([exists for _, exists in targets])
        errors = F.binary_cross_entropy_with_logits(_own_class(predictions, labels), wanted, reduction="none")
        return {"loss_mask": (errors.mean((1, 2)) * known).sum() / known.sum().clamp(min=1)}


def _own_class(logits: Tensor, labels: Tensor) -> Tensor:
    """From every class's masks [R, C, M, M], each region's own [R, M, M]."""
    index = labels[:, None, None, None].expand(-1, 1, logits.size(2), logits.size(3))
    return logits.gather(1, index)[:, 0].float()


def _true_masks(positives: Positives, side: int) -> tuple[Tensor, Tensor]:
    """The true masks inside the regions, and which exist. Only the masks in use are resized and made float."""
    regions, owners, truth = positives
    if not len(regions):
        return regions.new_zeros(0, side, side), regions.new_zeros(0)
    used, which = owners.unique(return_inverse=True)
    masks = (truth.for_heads["masks"][truth.rows[used], None] != 0).to(torch.uint8)
    exists = masks.flatten(1).amax(1)[which].float()
    if masks.shape[2:] != truth.size:
        masks = F.interpolate(masks, truth.size)
    # With one channel and one sample per pixel, torchvision's kernel is the faster one.
    rois = torch.cat([which[:, None], regions], 1)
    return torchvision.ops.roi_align(masks.float(), rois, side)[:, 0].float(), exists
