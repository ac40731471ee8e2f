"""Matching anchors or proposals to objects, and sampling those that a training step learns from."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.boxes import area, intersection
from ..ops.rotated_boxes import decode_rotated_boxes, long_side_first
from .geometry import Geometry

CHUNK_SIZE = 64  # true boxes at a time: a thousand of them against every anchor would take gigabytes
MAX_CROWD_OVERLAP = 0.5  # a candidate with more of its area inside a crowd is not used as a negative
JITTERED_COPIES = 16  # of each object
MAX_JITTERED = 128  # in an image
# The standard deviations of the five deltas. The angle's is for a square, and falls as a box gets thinner.
JITTER = (0.08, 0.14, 0.12, 0.2, 0.5)


@dataclass(frozen=True)
class GroundTruth:
    """One image's objects, in the resized image's pixels."""

    boxes: Tensor  # [N, 4], or [N, 5] if they are rotated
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
        """Keep `count` regions. Objects take turns, so that one with many regions does not crowd out the others."""
        kept = _round_robin_order(self.matched_idxs)[:count]
        return Positives(self.regions[kept], self.matched_idxs[kept], self.truth)


@dataclass(frozen=True)
class Sampler:
    """torchvision's matcher and balanced sampler in one. `size` is the most samples for one image."""

    foreground_iou: float
    background_iou: float
    size: int
    positive_fraction: float
    keep_closest: bool = False  # each object's best candidates are positive too: torchvision's low-quality matches

    def draw(
        self,
        candidates: Tensor,
        geometry: Geometry,
        truth: GroundTruth,
        generator: torch.Generator | None,
        balance_classes: bool = False,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Sample from M candidates. Return the positives' indices, the negatives', and each positive's object."""
        true_boxes = geometry.convert(truth.boxes)
        best_iou = candidates.new_zeros(len(candidates))
        matches = torch.zeros_like(best_iou, dtype=torch.int64)
        is_closest = torch.zeros_like(best_iou, dtype=torch.bool)
        for start in range(0, len(truth.boxes), CHUNK_SIZE):
            ious = geometry.iou(true_boxes[start : start + CHUNK_SIZE], candidates)
            chunk_iou, chunk_match = ious.max(0)
            matches = torch.where(chunk_iou > best_iou, chunk_match + start, matches)
            best_iou = torch.maximum(best_iou, chunk_iou)
            if self.keep_closest:
                best_per_object = ious.amax(1, keepdim=True).clamp(min=1e-12)  # so that an IoU of 0 is no match
                is_closest |= (ious == best_per_object).any(0)
        is_positive = ((best_iou >= self.foreground_iou) & (best_iou > 0)) | is_closest
        is_negative = (best_iou < self.background_iou) & ~is_positive
        enclosing = geometry.enclosing(candidates)
        for start in range(0, len(truth.crowds), CHUNK_SIZE):
            crowds = truth.crowds[start : start + CHUNK_SIZE]
            is_negative &= intersection(crowds, enclosing).amax(0) <= MAX_CROWD_OVERLAP * area(enclosing)

        max_positives = int(self.size * self.positive_fraction)
        positives = _random_choice(is_positive, len(is_positive) if balance_classes else max_positives, generator)
        if balance_classes:
            labels = truth.labels[matches[positives]]
            positives = positives[_round_robin_order(labels)[:max_positives]]
        negatives = _random_choice(is_negative, self.size - len(positives), generator)
        return positives, negatives, matches[positives]


def jittered(boxes: Tensor, generator: torch.Generator | None) -> Tensor:
    """Return randomly shifted, scaled and turned copies of rotated boxes [N, 5].

    Few proposals overlap a thin object well, and from those alone a box stage is slow to learn to correct an angle.
    """
    rows = torch.randperm(len(boxes) * JITTERED_COPIES, generator=generator)[:MAX_JITTERED] // JITTERED_COPIES
    copies = long_side_first(boxes[rows.to(boxes.device)])
    deltas = (torch.randn(len(rows), 5, generator=generator) * torch.tensor(JITTER)).to(boxes.device)
    deltas[:, 4] *= copies[:, 3] / copies[:, 2]
    return decode_rotated_boxes(deltas, copies)


def _round_robin_order(groups: Tensor) -> Tensor:
    """Return an order of the rows: the first of each group, then the second of each, and so on."""
    sorted_groups, order = groups.sort(stable=True)
    rank_in_group = torch.empty_like(groups)
    positions = torch.arange(len(groups), device=groups.device)
    group_starts = torch.searchsorted(sorted_groups, sorted_groups)
    rank_in_group[order] = positions - group_starts
    return rank_in_group.argsort(stable=True)


def _random_choice(eligible: Tensor, count: int, generator: torch.Generator | None) -> Tensor:
    """Draw up to `count` of the indices at which the mask `eligible` is true."""
    index = eligible.nonzero()[:, 0]
    chosen = torch.randperm(len(index), generator=generator)[:count]
    return index[chosen.to(index.device)]
