"""What the heads that predict masks share: their targets, their loss and their pasting."""

from typing import Any

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor, nn

from ..ops import paste_masks
from ..ops.point_sampling import point_sample
from .head import Head
from .inputs import TargetReader
from .sampler import Positives


class BaseMaskHead(Head):
    """A head whose output is `masks`. `aligned` says how they lie on their boxes, as for `paste_masks`."""

    def __init__(self, settings: Any, *layers: nn.Module, aligned: bool) -> None:
        super().__init__(settings, *layers)
        self.aligned = aligned

    def eager_result(self, result: dict[str, Tensor], image_size: tuple[int, int]) -> dict[str, Tensor]:
        """Return the masks at the image's size."""
        return {"masks": paste_masks(result["masks"], result["boxes"], image_size, self.aligned)[:, None]}

    def read_target(self, target: TargetReader) -> dict[str, Tensor]:
        """Return the masks as they are, crowds included, since only a few are needed: see `GroundTruth.rows`."""
        return {"masks": target.tensor("masks", target.count, *target.original_size)}


def mask_loss(logits: Tensor, targets: Tensor, has_mask: Tensor) -> Tensor:
    """Return the cross-entropy of R regions' logits [R, ...]. One whose object has an empty mask counts for nothing."""
    errors = F.binary_cross_entropy_with_logits(logits, targets.expand_as(logits), reduction="none")
    total = (errors.flatten(1).mean(1) * has_mask).sum()
    return total / has_mask.sum().clamp(min=1)


class TrueMasks:
    """The true masks of a batch's positive regions. Only those in use are resized and converted to floats."""

    def __init__(self, positives: list[Positives]) -> None:
        self.regions = [image.regions for image in positives]
        self.masks, self.mask_indices, has_mask = zip(*map(_used_masks, positives), strict=True)
        self.has_mask = torch.cat(has_mask)  # [R]

    def cropped(self, side: int, aligned: bool) -> Tensor:
        """Return the masks cropped to the regions [R, 1, side, side]."""
        crops = []
        for masks, mask_index, regions in zip(self.masks, self.mask_indices, self.regions, strict=True):
            # With one channel and one sample per pixel, torchvision's kernel is the faster one.
            rois = torch.cat([mask_index[:, None], regions], 1)
            crops.append(torchvision.ops.roi_align(masks, rois, side, aligned=aligned).float())
        return torch.cat(crops)

    def at(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the masks' values [R, P] at each region's points, in the resized image's pixels."""
        counts = [len(regions) for regions in self.regions]
        images = zip(self.masks, self.mask_indices, x.split(counts), y.split(counts), strict=True)
        values = [point_sample(masks, mask_index, xs, ys).reshape(xs.shape) for masks, mask_index, xs, ys in images]
        return torch.cat(values)


def _used_masks(positives: Positives) -> tuple[Tensor, Tensor, Tensor]:
    """Return one image's masks [M, 1, H, W], each region's index among them [P], and whether it is not empty [P]."""
    regions, matched_idxs, truth = positives
    if not len(regions):
        return regions.new_zeros(1, 1, 1, 1), matched_idxs, regions.new_zeros(0)
    used_objects, mask_index = matched_idxs.unique(return_inverse=True)
    masks = truth.head_targets["masks"][truth.rows[used_objects], None]
    masks = (masks != 0).to(torch.uint8)
    exists = masks.flatten(1).amax(1)[mask_index].float()
    if masks.shape[2:] != truth.size:
        masks = F.interpolate(masks, truth.size)
    return masks.float(), mask_index, exists
