"""Choosing which anchors or proposals a training step learns from."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.boxes import area, intersection, iou

CHUNK = 64  # true boxes at a time: a thousand of them against every anchor would take gigabytes


@dataclass(frozen=True)
class GroundTruth:
    """One image's objects, in the resized image's pixels."""

    boxes: Tensor  # [N, 4]
    labels: Tensor  # [N]
    crowds: Tensor  # [M, 4]: neither object nor background
    rows: Tensor  # [N]: each object's row in the target that it came from
    size: tuple[int, int]  # height, width
    head_targets: dict[str, Tensor] = field(default_factory=dict)  # what each head read from the target


class Positives(NamedTuple):
    """One image's sampled regions that hold an object."""

    regions: Tensor  # [P, 4]
    matched_idxs: Tensor  # [P]: each region's object in `truth`
    truth: GroundTruth

    def at_most(self, count: int) -> "Positives":
        """Keeps `count` regions. Objects take turns, so that one with many regions does not crowd out the others."""
        kept = _in_turns(self.matched_idxs)[:count]
        return Positives(self.regions[kept], self.matched_idxs[kept], self.truth)


@dataclass(frozen=True)
class Sampler:
    foreground_iou: float
    background_iou: float
    size: int
    positive_fraction: float
    keep_closest: bool = False  # every object also claims the candidates that fit it best

    def draw(
        self, candidates: Tensor, truth: GroundTruth, seed: torch.Generator | None, favours_rare: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Gives the indices of positives and negatives drawn from candidates [M, 4], and each positive's object."""
        best = candidates.new_zeros(len(candidates))
        matched_idx = torch.zeros_like(best, dtype=torch.int64)
        closest = torch.zeros_like(best, dtype=torch.bool)
        for start in range(0, len(truth.boxes), CHUNK):
            quality = iou(truth.boxes[start : start + CHUNK], candidates)
            value, index = quality.max(0)
            matched_idx = torch.where(value > best, index + start, matched_idx)
            best = torch.maximum(best, value)
            if self.keep_closest:
                closest |= (quality == quality.amax(1, keepdim=True).clamp(min=1e-12)).any(0)
        positive = ((best >= self.foreground_iou) & (best > 0)) | closest
        negative = (best < self.background_iou) & ~positive
        for start in range(0, len(truth.crowds), CHUNK):
            crowds = truth.crowds[start : start + CHUNK]
            negative &= intersection(crowds, candidates).amax(0) <= 0.5 * area(candidates)

        count = int(self.size * self.positive_fraction)
        positives = _random_choice(positive, len(positive) if favours_rare else count, seed)
        if favours_rare:
            positives = positives[_in_turns(truth.labels[matched_idx[positives]])[:count]]
        return positives, _random_choice(negative, self.size - len(positives), seed), matched_idx[positives]


def _in_turns(groups: Tensor) -> Tensor:
    """Gives an order of the rows: the first of each group, then the second of each, and so on."""
    ordered, order = groups.sort(stable=True)
    earlier_of_same_group = torch.empty_like(groups)
    earlier_of_same_group[order] = torch.arange(len(groups), device=groups.device) - torch.searchsorted(
        ordered, ordered
    )
    return earlier_of_same_group.argsort(stable=True)


def _random_choice(eligible: Tensor, count: int, seed: torch.Generator | None) -> Tensor:
    index = eligible.nonzero()[:, 0]
    return index[torch.randperm(len(index), generator=seed)[:count].to(index.device)]
