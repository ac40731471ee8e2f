"""The graph contract as a module: what every exported variant captures."""

import copy
from itertools import pairwise
from typing import Any, Final

import torch
from torch import Tensor, nn
from torchvision.models.resnet import BasicBlock, Bottleneck

from ..catalogue.contract import Preset
from ..nn.layers import FrozenNorm
from ..nn.rcnn import RCNN, Detector
from ..nn.transform import size_of
from ..nn.trunks import Stages
from ..ops import paste_masks
from ..ops.selection import spread, true_rows


class _Graph(Detector):
    """A private copy of an eval-mode model on the CPU, with its batch norms folded."""

    gives_masks: Final[bool]
    gives_keypoints: Final[bool]

    def __init__(self, model: RCNN, preset: Preset) -> None:
        model = copy.deepcopy(model).requires_grad_(False)
        fold_norms(model)
        super().__init__(model.transform, model.backbone, model.rpn, model.roi_heads)
        self.min_size = int(model._describe().spec.min_size[-1])
        self.fixed_shape = [preset.batch or 0, *(preset.size or (0, 0)), 3]
        self.paste = preset.paste_masks
        self.gives_masks = model.roi_heads.mask_head is not None
        self.gives_keypoints = model.roi_heads.keypoint_head is not None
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
        sizes, original_sizes = size_of(resized)[None], size_of(pixels)[None]
        found = self._detect(batch, sizes, original_sizes, score_threshold, nms_threshold)
        count = found.real.long().sum(1)

        masks, keypoints = found.masks, found.keypoints
        if self.gives_masks:
            assert masks is not None
            if self.paste:
                masks = _pasted(masks, found.boxes, found.real, (images.size(1), images.size(2)))
            return found.boxes, found.scores, found.labels, count, masks
        elif self.gives_keypoints:  # TorchScript compiles only the branch that a constant selects
            assert keypoints is not None
            return found.boxes, found.scores, found.labels, count, keypoints
        else:
            return found.boxes, found.scores, found.labels, count


class Graph(_Graph):
    def __init__(self, model: RCNN, preset: Preset) -> None:
        super().__init__(model, preset)
        # Buffers, so that validation can make a copy that differs in nothing else.
        self.register_buffer("score_threshold", torch.tensor(float(model.roi_heads.score_thresh)))
        self.register_buffer("nms_threshold", torch.tensor(float(model.roi_heads.nms_thresh)))

    def forward(self, images: Tensor) -> Any:
        return self.run(images, self.score_threshold, self.nms_threshold)  # type: ignore[arg-type]


class TunableGraph(_Graph):
    def forward(self, images: Tensor, score_threshold: Tensor, nms_threshold: Tensor) -> Any:
        return self.run(images, score_threshold, nms_threshold)


def _pasted(masks: Tensor, boxes: Tensor, real: Tensor, size: tuple[int, int]) -> Tensor:
    rows = true_rows(real)
    pasted = paste_masks(masks.flatten(0, 1).index_select(0, rows), boxes.flatten(0, 1).index_select(0, rows), size)
    return spread(pasted > 0.5, real)


def fold_norms(model: RCNN) -> dict[str, Tensor]:
    """Merges each batch norm into the convolution that feeds it. Gives the factors, by the key of the weight."""
    factors = {}
    for parent_key, parent in list(model.named_modules()):
        # Only in these is a norm known to be the one user of the sibling before it.
        if not isinstance(parent, nn.Sequential | Stages | BasicBlock | Bottleneck):
            continue
        children: list[tuple[str, Any]] = list(parent.named_children())
        for (conv_key, conv), (norm_key, norm) in pairwise(children):
            if type(conv) is not nn.Conv2d or type(norm) not in (FrozenNorm, nn.BatchNorm2d):
                continue
            factor = (norm.weight * (norm.running_var + norm.eps).rsqrt()).detach()
            bias = norm.bias + ((0 if conv.bias is None else conv.bias) - norm.running_mean) * factor
            factors[f"{parent_key}.{conv_key}.weight"] = factor = factor[:, None, None, None]
            conv.weight, conv.bias = (nn.Parameter(value.detach(), False) for value in (conv.weight * factor, bias))
            setattr(parent, norm_key, nn.Identity())
    return factors


def example_inputs(preset: Preset, tunable: bool) -> tuple[tuple[Tensor, ...], tuple[dict | None, ...]]:
    """Inputs to capture the graph with, and their dynamic axes. No example's size is 1, which torch would fix."""
    images = torch.zeros(preset.batch or 2, *(preset.size or (300, 410)), 3, dtype=torch.uint8)
    axes = ([] if preset.batch else [0]) + ([] if preset.size else [1, 2])
    thresholds = (torch.tensor(0.05), torch.tensor(0.5)) if tunable else ()
    return (images, *thresholds), (dict.fromkeys(axes, torch.export.Dim.DYNAMIC), *(None for _ in thresholds))
