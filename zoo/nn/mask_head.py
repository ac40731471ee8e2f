"""A small mask for each region (He et al., 2017)."""

from collections import OrderedDict

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor, nn

from ..catalogue.spec import Spec
from .layers import conv_stack, initialise
from .sampling import Truth

POOL_SIZE = 14


def mask_head(spec: Spec) -> nn.Sequential:
    return nn.Sequential(*conv_stack(spec.fpn_channels, spec.mask_convs, spec.head_norm))


def mask_predictor(spec: Spec) -> nn.Sequential:
    upsample = nn.ConvTranspose2d(spec.mask_convs[-1], spec.mask_hidden, 2, 2)
    logits = nn.Conv2d(spec.mask_hidden, spec.num_classes, 1)
    initialise(upsample)
    initialise(logits, std=0.001)
    return nn.Sequential(OrderedDict(conv5_mask=upsample, relu=nn.ReLU(inplace=True), mask_fcn_logits=logits))


def own_class(logits: Tensor, labels: Tensor) -> Tensor:
    """From every class's masks [R, C, M, M], each region's own [R, M, M]."""
    return logits.gather(1, labels[:, None, None, None].expand(-1, 1, logits.size(2), logits.size(3)))[:, 0].float()


def mask_loss(logits: Tensor, regions: list[Tensor], owners: list[Tensor], truths: list[Truth]) -> Tensor:
    """Cross-entropy against each region's object. An object whose mask is empty has none, and counts for nothing."""
    labels = torch.cat([truth.labels[owner] for truth, owner in zip(truths, owners, strict=True)])
    cut = [_cut(*each, logits.size(-1)) for each in zip(regions, owners, truths, strict=True)]
    wanted, known = (torch.cat(part) for part in zip(*cut, strict=True))
    each = F.binary_cross_entropy_with_logits(own_class(logits, labels), wanted, reduction="none").mean((1, 2))
    return (each * known).sum() / known.sum().clamp(min=1)


def _cut(regions: Tensor, owner: Tensor, truth: Truth, side: int) -> tuple[Tensor, Tensor]:
    """The true masks inside the regions, and which exist. Only the masks in use are resized and made float."""
    if not len(regions):
        return regions.new_zeros(0, side, side), regions.new_zeros(0)
    assert truth.masks is not None
    used, which = owner.unique(return_inverse=True)
    masks = (truth.masks[truth.rows[used], None] != 0).to(torch.uint8)
    known = masks.flatten(1).amax(1)[which].float()
    if masks.shape[2:] != truth.size:
        masks = F.interpolate(masks, truth.size)
    # With one channel and one sample per pixel, torchvision's kernel is the faster one.
    return torchvision.ops.roi_align(masks.float(), torch.cat([which[:, None], regions], 1), side)[:, 0].float(), known
