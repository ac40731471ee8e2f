"""Choosing which anchors or proposals a training step learns from."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..ops.boxes import area, intersection, iou

CHUNK = 64  # true boxes at a time: a thousand of them against every anchor would take gigabytes


@dataclass(frozen=True)
class Truth:
    """One image's objects, in the resized image's pixels. `masks` stay as given, crowds included: see `rows`."""

    boxes: Tensor  # [N, 4]
    labels: Tensor  # [N]
    crowds: Tensor  # [M, 4]: neither object nor background
    rows: Tensor  # [N]: each object's row in the target that it came from
    size: tuple[int, int]  # height, width
    masks: Tensor | None = None
    keypoints: Tensor | None = None  # [N, K, 3]


@dataclass(frozen=True)
class Sampler:
    foreground_iou: float
    background_iou: float
    size: int
    positive_fraction: float
    keep_closest: bool = False  # every object also claims the candidates that fit it best

    def draw(self, candidates: Tensor, truth: Truth, seed: torch.Generator | None) -> tuple[Tensor, Tensor, Tensor]:
        """Indices of the sampled positives and negatives among candidates [M, 4], and each positive's object."""
        best = candidates.new_zeros(len(candidates))
        owner, closest = torch.zeros_like(best, dtype=torch.int64), torch.zeros_like(best, dtype=torch.bool)
        for start in range(0, len(truth.boxes), CHUNK):
            quality = iou(truth.boxes[start : start + CHUNK], candidates)
            value, index = quality.max(0)
            owner, best = torch.where(value > best, index + start, owner), torch.maximum(best, value)
            if self.keep_closest:
                closest |= (quality == quality.amax(1, keepdim=True).clamp(min=1e-12)).any(0)
        positive = ((best >= self.foreground_iou) & (best > 0)) | closest
        negative = (best < self.background_iou) & ~positive
        for crowds in truth.crowds.split(CHUNK) if len(truth.crowds) else ():
            negative &= intersection(crowds, candidates).amax(0) <= 0.5 * area(candidates)

        positives = _some(positive, int(self.size * self.positive_fraction), seed)
        return positives, _some(negative, self.size - len(positives), seed), owner[positives]


def _some(eligible: Tensor, count: int, seed: torch.Generator | None) -> Tensor:
    index = eligible.nonzero()[:, 0]
    return index[torch.randperm(len(index), generator=seed)[:count].to(index.device)]
