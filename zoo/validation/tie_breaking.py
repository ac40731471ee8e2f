"""Running the model with each of its ties broken as the file broke it.

A model chooses three times: among anchors, among scored boxes, and in a head, such as among a heatmap's pixels. Here it
prefers the file's choice wherever its own numbers put that within rounding of the best. Every value that comes out is
still the model's own. Unlike random noise, this shows a tie on any processor, and shows thousands at once.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from ..inference.engine import ORIGIN, Arrays
from ..nn.head import Head, Regions
from ..nn.rcnn import RCNN
from ..nn.second_stage import SecondStage
from .pairing import PIXELS

# How far a runtime's rounding may move a logit or a score. docs/validation.md has the measured figures.
OBJECTNESS_ROUNDING = 5e-4
SCORE_ROUNDING = 1e-5


@contextmanager
def ties_broken_like(model: RCNN, found: Arrays, objectness: list[np.ndarray]) -> Iterator[None]:
    """Has the model break its ties as in a file's detections `found`, and its RPN's logits `objectness` if known."""
    breaker = _TieBreaker(model.roi_heads.new_second_stage(), found, objectness)
    vars(model.rpn)["predict"] = partial(breaker.rank_anchors, model.rpn.predict)
    vars(model.roi_heads)["second_stage"] = lambda: breaker.stage
    try:
        yield
    finally:
        del vars(model.rpn)["predict"], vars(model.roi_heads)["second_stage"]


class _TieBreaker:
    def __init__(self, stage: SecondStage, found: Arrays, objectness: list[np.ndarray]) -> None:
        self.found = {name: torch.from_numpy(values) for name, values in found.items()}
        self.objectness = objectness
        self.scale = torch.ones(2)  # from the resized image's pixels to the file's, as x and y
        self.stage = stage
        stage.register_forward_pre_hook(self._note_scale)
        vars(stage)["select"] = partial(self._select, stage.select)
        for head in stage.heads:
            vars(head)["decode"] = partial(self._decode, head, head.decode)

    def rank_anchors(self, predict: Callable, levels: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Takes the file's logits where they equal the model's to rounding, since they only rank the anchors."""
        logits, deltas = predict(levels)
        for level, values in enumerate(self.objectness[: len(logits)]):
            own = logits[level]
            if len(values) >= own.size(1):  # a graph pads them
                theirs = torch.from_numpy(values[: own.size(1)].copy())
                logits[level] = torch.where((theirs - own).abs() <= OBJECTNESS_ROUNDING, theirs, own)
        return logits, deltas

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

    def _decode(self, head: Head, decode: Callable, predictions: Tensor, regions: Regions) -> dict[str, Tensor]:
        """Decode as usual, and show the head what the file has for the same boxes, in the resized pixels."""
        outputs = decode(predictions, regions)
        if not len(self.found["boxes"]):
            return outputs
        distances = (regions.rois[:, None, 1:] * self.scale.repeat(2) - self.found["boxes"]).abs().amax(2)
        rows = (distances + 2 * PIXELS * (regions.labels[:, None] != self.found["labels"])).argmin(1)
        to_resized = 1 / self.scale.numpy()
        found = {
            output.name: torch.from_numpy(output.moved(self.found[output.name][rows].numpy(), to_resized, ORIGIN))
            for output in head.settings.outputs
        }
        return head.break_ties(outputs, found, predictions, regions)
