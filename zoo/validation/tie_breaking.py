"""Running the model with each of its ties broken as the file broke it.

A model chooses three times: among anchors, among scored boxes, and among a heatmap's pixels. Here it prefers the file's
choice wherever its own numbers put that within rounding of the best. Every box, score, mask and confidence that comes
out is still the model's own. Unlike random noise, this shows a tie on any processor, and shows thousands at once.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..inference.engine import Arrays
from ..nn.heads.keypoint import KeypointHead
from ..nn.rcnn import RCNN
from ..nn.second_stage import SecondStage
from ..ops.keypoints import keypoints_at
from .pairing import PIXELS

# How far a runtime's rounding may move a logit or a score. docs/validation.md has the measured figures.
OBJECTNESS_ROUNDING = 5e-4
HEATMAP_ROUNDING = 2e-4
SCORE_ROUNDING = 1e-5


@contextmanager
def ties_broken_like(model: RCNN, found: Arrays, objectness: list[np.ndarray]) -> Iterator[None]:
    """Has the model break its ties as in a file's detections `found`, and its RPN's logits `objectness` if known."""
    breaker = _TieBreaker(found, objectness)
    vars(model.rpn)["predict"] = partial(breaker.rank_anchors, model.rpn.predict)
    vars(model.roi_heads)["second_stage"] = partial(breaker.second_stage, model.roi_heads.second_stage)
    try:
        yield
    finally:
        del vars(model.rpn)["predict"], vars(model.roi_heads)["second_stage"]


class _TieBreaker:
    def __init__(self, found: Arrays, objectness: list[np.ndarray]) -> None:
        self.found = {name: torch.from_numpy(values) for name, values in found.items()}
        self.objectness = objectness
        self.scale = torch.ones(2)  # from the resized image's pixels to the file's, as x and y

    def rank_anchors(self, predict: Callable, levels: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Takes the file's logits where they equal the model's to rounding, since they only rank the anchors."""
        logits, deltas = predict(levels)
        for level, values in enumerate(self.objectness[: len(logits)]):
            own = logits[level]
            if len(values) >= own.size(1):  # a graph pads them
                theirs = torch.from_numpy(values[: own.size(1)].copy())
                logits[level] = torch.where((theirs - own).abs() <= OBJECTNESS_ROUNDING, theirs, own)
        return logits, deltas

    def second_stage(self, build: Callable[[], SecondStage]) -> SecondStage:
        stage: Any = build()  # a new one for each call, so it is ours to change
        stage.register_forward_pre_hook(self._note_scale)
        stage.select = partial(self._select, stage.select)
        for head in stage.heads:
            if isinstance(head, KeypointHead):
                vars(head)["decode"] = partial(self._decode_keypoints, head.decode)
        return stage

    def _note_scale(self, stage: nn.Module, inputs: tuple) -> None:
        self.scale = inputs[4][0]

    def _select(self, select: Callable, scores: Tensor, boxes: Tensor, *thresholds: Tensor) -> tuple[Tensor, ...]:
        """Selects from scores [1, R, C] and boxes [1, R, C, 4], with the file's boxes ranked a little higher."""
        ranks = scores - SCORE_ROUNDING
        for box, score, label in zip(self.found["boxes"], self.found["scores"], self.found["labels"], strict=True):
            if not 0 < label <= scores.size(2):
                continue
            distances = (boxes[0, :, label - 1] * self.scale.repeat(2) - box).abs().amax(1)
            score_gaps = (scores[0, :, label - 1] - score).abs()
            region = (distances / PIXELS + score_gaps / SCORE_ROUNDING).argmin()
            if distances[region] <= PIXELS:
                ranks[0, region, label - 1] = scores[0, region, label - 1] + SCORE_ROUNDING
        kept_boxes, _, labels, regions, valid = select(ranks * (scores > 0), boxes, *thresholds)
        return kept_boxes, scores[0, regions, labels - 1] * valid, labels, regions, valid

    def _decode_keypoints(self, decode: Callable, heatmaps: Tensor, boxes: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Takes the pixel that the file chose, where the model's own heatmap is as high there as at its peak."""
        outputs = decode(heatmaps, boxes, labels)
        if not len(self.found["boxes"]):
            return outputs
        distances = (boxes[:, None] * self.scale.repeat(2) - self.found["boxes"]).abs().amax(2)
        rows = (distances + 2 * PIXELS * (labels[:, None] != self.found["labels"])).argmin(1)
        points = self.found["keypoints"][rows, :, :2] / self.scale

        sides = (boxes[:, None, 2:] - boxes[:, None, :2]).clamp(min=1.0)
        pixels = sides.ceil()
        chosen = ((points - boxes[:, None, :2]) / sides * pixels).floor().clamp(min=0).minimum(pixels - 1)
        shares = (chosen + 0.5) / pixels
        is_tied = _logits_at(heatmaps, shares) >= outputs["keypoints_scores"] - HEATMAP_ROUNDING
        tied = keypoints_at(heatmaps, boxes, sides, shares)
        return outputs | {"keypoints": torch.where(is_tied[:, :, None], tied, outputs["keypoints"])}


def _logits_at(heatmaps: Tensor, shares: Tensor) -> Tensor:
    """Gives the bicubic resize of heatmaps [N, K, S, S] at one place in each [N, K, 2], as shares of the side."""
    places = shares.flatten(0, 1)[:, None, None] * 2 - 1
    values = F.grid_sample(heatmaps.flatten(0, 1)[:, None], places, "bicubic", "border", align_corners=False)
    return values.reshape(shares.shape[:2])
