"""Run the model with each of its ties broken as the file broke it.

A model chooses three times: among anchors, among scored boxes, and in a head, such as among a heatmap's pixels. Here it
prefers the file's choice wherever its own numbers put that within floating-point error of the best. Every value that it
returns is still its own. Unlike random noise, this reveals a tie on any processor, and reveals thousands at once.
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

# How far floating-point error may move a logit or a score. docs/speed.md has the measured figures.
OBJECTNESS_ERROR = 5e-4
SCORE_ERROR = 1e-5


@contextmanager
def ties_broken_like(model: RCNN, actual: Arrays, objectness: list[np.ndarray]) -> Iterator[None]:
    """Make the model break ties as a file did, given its detections `actual` and, if known, its RPN's logits."""
    breaker = _TieBreaker(model.roi_heads.new_second_stage(), actual, objectness)
    # An entry in an instance's dict hides its class's method, until it is deleted.
    vars(model.rpn)["predict"] = partial(breaker.rank_anchors, model.rpn.predict)
    vars(model.roi_heads)["second_stage"] = lambda: breaker.stage
    try:
        yield
    finally:
        del vars(model.rpn)["predict"], vars(model.roi_heads)["second_stage"]


class _TieBreaker:
    """Wrap the methods in which the model chooses. `objectness` holds the file's RPN logits [N] for each level."""

    def __init__(self, stage: SecondStage, actual: Arrays, objectness: list[np.ndarray]) -> None:
        self.actual = {name: torch.from_numpy(values) for name, values in actual.items()}
        self.objectness = objectness
        self.size = torch.ones(2)  # of the resized image, as x and y
        self.scale = torch.ones(2)  # from the resized image's pixels to the file's, as x and y
        self.stage = stage
        stage.register_forward_pre_hook(self._record_scale)
        # Each wrapper hides the method that it is given, on this instance only.
        vars(stage)["select"] = partial(self._select, stage.select)
        for head in stage.heads:
            vars(head)["decode"] = partial(self._decode, head, head.decode)

    def rank_anchors(self, predict: Callable, levels: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Use the file's logits where they match the model's within floating-point error. They only rank anchors."""
        logits, deltas = predict(levels)
        for level, values in enumerate(self.objectness[: len(logits)]):
            model_logits = logits[level]
            if len(values) >= model_logits.size(1):  # a graph pads them
                file_logits = torch.from_numpy(values[: model_logits.size(1)].copy())
                is_close = (file_logits - model_logits).abs() <= OBJECTNESS_ERROR
                logits[level] = torch.where(is_close, file_logits, model_logits)
        return logits, deltas

    def _record_scale(self, stage: nn.Module, inputs: tuple) -> None:
        self.size, self.scale = inputs[3][0], inputs[4][0]  # the arguments `sizes` and `scale` [1, 2] of its `forward`

    def _select(self, select: Callable, scores: Tensor, boxes: Tensor, *thresholds: Tensor) -> tuple[Tensor, ...]:
        """Select from scores [1, R, C] and boxes [1, R, C, ...], with the file's boxes ranked slightly higher."""
        as_output, _ = self.stage.geometry.outputs(boxes[0], self.size[None], self.scale[None])  # [R, C, 4]
        ranks = scores - SCORE_ERROR
        for box, score, label in zip(self.actual["boxes"], self.actual["scores"], self.actual["labels"], strict=True):
            if not 0 < label <= scores.size(2):
                continue
            column = label - 1  # the background has none
            distances = (as_output[:, column] - box).abs().amax(1)
            score_gaps = (scores[0, :, column] - score).abs()
            region = (distances / PIXELS + score_gaps / SCORE_ERROR).argmin()  # the nearest in both box and score
            if distances[region] <= PIXELS:
                ranks[0, region, column] = scores[0, region, column] + SCORE_ERROR
        kept_boxes, _, labels, regions, valid = select(ranks * (scores > 0), boxes, *thresholds)
        kept_scores = scores[0, regions, labels - 1] * valid
        return kept_boxes, kept_scores, labels, regions, valid

    def _decode(self, head: Head, decode: Callable, predictions: Tensor, regions: Regions) -> dict[str, Tensor]:
        """Decode as usual, and let the head break ties by the file's outputs for the same boxes, in resized pixels."""
        outputs = decode(predictions, regions)
        if not len(self.actual["boxes"]):
            return outputs
        boxes = regions.rois[:, None, 1:] * self.scale.repeat(2)
        distances = (boxes - self.actual["boxes"]).abs().amax(2)  # [RoIs, the file's detections]
        has_other_label = regions.labels[:, None] != self.actual["labels"]
        nearest_rows = (distances + 2 * PIXELS * has_other_label).argmin(1)
        to_resized = 1 / self.scale.numpy()
        file_outputs = {}
        for output in head.settings.outputs:
            values = self.actual[output.name][nearest_rows].numpy()
            file_outputs[output.name] = torch.from_numpy(output.moved(values, to_resized, ORIGIN))
        return head.break_ties(outputs, file_outputs, predictions, regions)
