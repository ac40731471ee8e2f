"""The graph contract as a module: what every exported variant captures."""

import copy
from typing import Any, Final

import torch
from torch import Tensor

from ..nn.folding import fold_norms
from ..nn.rcnn import RCNN, Detector
from ..nn.transform import size_of
from ..ops import paste_masks
from ..ops.selection import scatter_rows, valid_rows
from ..registry.presets import Preset


class _Graph(Detector):
    """A private copy of an eval-mode model on the CPU, with its batch norms folded."""

    head_outputs: Final[tuple[str, ...]]

    def __init__(self, model: RCNN, preset: Preset) -> None:
        model = copy.deepcopy(model).requires_grad_(False)
        fold_norms(model)
        super().__init__(model.transform, model.backbone, model.rpn, model.roi_heads)
        self.min_size = model._card.spec.min_size[-1]
        self.head_outputs = tuple(model._card.spec.head_outputs)
        height, width = preset.size or (0, 0)
        self.fixed_shape = [preset.batch or 0, height, width, 3]  # 0 for a dynamic axis
        self.paste = preset.paste_masks
        self.mask_aligned = model._card.spec.mask_aligned
        self.eval()

    def run(self, images: Tensor, score_threshold: Tensor, nms_threshold: Tensor) -> Any:
        if images.dtype != torch.uint8 or images.dim() != 4:
            raise ValueError("images must be uint8 [batch, height, width, 3]")
        for axis, size in enumerate(self.fixed_shape):
            if size != 0 and images.size(axis) != size:
                raise ValueError(f"images must have {size} on axis {axis}")
        pixels = images.float().permute(0, 3, 1, 2)  # TensorRT cannot transpose uint8
        resized = self.transform(pixels, self.min_size, 255.0)
        batch = self.transform.pad(resized, resized.size(2), resized.size(3))
        found = self._detect(batch, size_of(resized)[None], size_of(pixels)[None], score_threshold, nms_threshold)

        head_outputs = found.head_outputs
        if self.paste:
            image_size = images.size(1), images.size(2)
            head_outputs["masks"] = _pasted(
                head_outputs["masks"], found.boxes, found.valid, image_size, self.mask_aligned
            )
        outputs = found.boxes, found.scores, found.labels, found.valid.long().sum(1)
        for name in self.head_outputs:  # TorchScript unrolls a loop over a constant, so the tuple can grow
            outputs = outputs + (head_outputs[name],)  # type: ignore[assignment]
        return outputs


class Graph(_Graph):
    def __init__(self, model: RCNN, preset: Preset) -> None:
        super().__init__(model, preset)
        # Buffers, so that validation can make a copy that differs in nothing else.
        self.register_buffer("score_threshold", torch.tensor(model._card.spec.box_score_thresh))
        self.register_buffer("nms_threshold", torch.tensor(model._card.spec.box_nms_thresh))

    def forward(self, images: Tensor) -> Any:
        return self.run(images, self.score_threshold, self.nms_threshold)  # type: ignore[arg-type]


class TunableGraph(_Graph):
    def forward(self, images: Tensor, score_threshold: Tensor, nms_threshold: Tensor) -> Any:
        return self.run(images, score_threshold, nms_threshold)


def _pasted(masks: Tensor, boxes: Tensor, valid: Tensor, size: tuple[int, int], aligned: bool) -> Tensor:
    rows = valid_rows(valid)
    masks = masks.flatten(0, 1).index_select(0, rows)
    boxes = boxes.flatten(0, 1).index_select(0, rows)
    return scatter_rows(paste_masks(masks, boxes, size, aligned) > 0.5, valid)


def example_inputs(preset: Preset, tunable: bool) -> tuple[tuple[Tensor, ...], tuple[dict | None, ...]]:
    """Inputs to capture the graph with, and their dynamic axes. No example's size is 1, which torch would fix."""
    height, width = preset.size or (300, 410)
    images = torch.zeros(preset.batch or 2, height, width, 3, dtype=torch.uint8)
    axes = {}
    if preset.batch is None:
        axes[0] = torch.export.Dim.DYNAMIC
    if preset.size is None:
        axes[1] = axes[2] = torch.export.Dim.DYNAMIC
    if not tunable:
        return (images,), (axes,)
    return (images, torch.tensor(0.05), torch.tensor(0.5)), (axes, None, None)
