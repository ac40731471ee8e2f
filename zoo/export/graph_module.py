"""The module that implements the graph contract, and that every format captures."""

import copy
from typing import Any, Final

import torch
from torch import Tensor

from ..graph.contract import Contract
from ..nn.detector import Detector
from ..nn.folding import fold_norms
from ..nn.rcnn import RCNN
from ..nn.second_stage import Detections, named_outputs
from ..nn.transform import size_of
from ..ops import paste_masks
from ..ops.selection import scatter_rows, valid_rows
from ..registry.presets import Preset

EXAMPLE_SIZES: dict[Any, int] = {"batch": 2, "height": 300, "width": 410}  # torch would make a size of 1 static


class BaseGraph(Detector):
    """A private copy of an eval-mode model on the CPU, with its batch norms folded."""

    output_names: Final[tuple[str, ...]]

    def __init__(self, model: RCNN, preset: Preset) -> None:
        model = copy.deepcopy(model).requires_grad_(False)
        fold_norms(model)
        super().__init__(model.transform, model.backbone, model.rpn, model.roi_heads)
        self.min_size = model._metadata.spec.transform.min_size[-1]
        contract = Contract(model._metadata, preset)
        self.output_names = contract.outputs
        dtype, shape = contract.declared_signature()[contract.inputs[0]]
        self.input_rule = f"images must be {dtype} [{', '.join(map(str, shape))}]"
        self.fixed_shape = [0 if isinstance(size, str) else size for size in shape]  # 0 for a dynamic axis
        self.channels_first = preset.channels_first
        self.input_type = getattr(torch, dtype)
        self.white = 1.0 if preset.float_input else 255.0  # the input's value for a white pixel
        self.bgr = preset.bgr
        self.paste = preset.paste_masks
        self.mask_aligned = model._metadata.spec.mask.pastes_aligned
        self.eval()

    def run(self, images: Tensor, score_threshold: Tensor, nms_threshold: Tensor) -> Any:
        """Check the images against the contract, and return the outputs as a tuple in the contract's order."""
        if images.dtype != self.input_type or images.dim() != 4:
            raise ValueError(self.input_rule)
        for axis, size in enumerate(self.fixed_shape):
            if size != 0 and images.size(axis) != size:
                raise ValueError(f"images must have {size} on axis {axis}")
        named = self.outputs_by_name(images, score_threshold, nms_threshold)
        outputs = ()
        for name in self.output_names:  # TorchScript unrolls a loop over a constant, so the tuple can grow
            outputs = outputs + (named[name],)  # type: ignore[assignment]
        return outputs

    def outputs_by_name(self, images: Tensor, score_threshold: Tensor, nms_threshold: Tensor) -> dict[str, Tensor]:
        """Detect in images [B, H, W, C], or [B, C, H, W] if channels come first. Return padded outputs [B, D, ...]."""
        pixels = images.float()  # first, since TensorRT cannot transpose uint8
        if not self.channels_first:
            pixels = pixels.permute(0, 3, 1, 2)
        if self.bgr:
            pixels = pixels.index_select(1, torch.tensor([2, 1, 0], device=pixels.device))
        resized = self.transform(pixels, self.min_size, self.white)
        detections = self.detect(resized, size_of(pixels), score_threshold, nms_threshold)
        named = named_outputs(detections)
        if self.paste:
            image_size = pixels.size(2), pixels.size(3)
            named["masks"] = _paste_valid_masks(
                named["masks"], detections.boxes, detections.valid, image_size, self.mask_aligned
            )
        return named

    def detect(self, resized: Tensor, size: Tensor, score_threshold: Tensor, nms_threshold: Tensor) -> Detections:
        """Detect in resized, normalised images [B, C, H, W]. `size` is the width and height to scale results to."""
        batch = self.transform.pad(resized, resized.size(2), resized.size(3))
        return self._detect(batch, size_of(resized)[None], size[None], score_threshold, nms_threshold)


class Graph(BaseGraph):
    """The graph with the model's thresholds as constants."""

    def __init__(self, model: RCNN, preset: Preset) -> None:
        super().__init__(model, preset)
        # Buffers, so that validation can make a copy that differs in nothing else.
        for name, value in Contract(model._metadata).thresholds.items():
            self.register_buffer(name, torch.tensor(value))

    def forward(self, images: Tensor) -> Any:
        return self.run(images, self.score_threshold, self.nms_threshold)  # type: ignore[arg-type]


class TunableGraph(BaseGraph):
    """The graph with the two thresholds as inputs."""

    def forward(self, images: Tensor, score_threshold: Tensor, nms_threshold: Tensor) -> Any:
        return self.run(images, score_threshold, nms_threshold)


def _paste_valid_masks(masks: Tensor, boxes: Tensor, valid: Tensor, size: tuple[int, int], aligned: bool) -> Tensor:
    """Paste masks [B, D, M, M] into the image, as bool [B, D, H, W]. Rows that are not `valid` [B, D] are zero."""
    rows = valid_rows(valid)
    masks = masks.flatten(0, 1).index_select(0, rows)
    boxes = boxes.flatten(0, 1).index_select(0, rows)
    return scatter_rows(paste_masks(masks, boxes, size, aligned) > 0.5, valid)


def example_inputs(contract: Contract) -> tuple[tuple[Tensor, ...], tuple[dict | None, ...]]:
    """Return inputs to capture the graph with, and the dynamic axes of each."""
    signature = contract.declared_signature()
    inputs, dynamic_shapes = [], []
    for name in contract.inputs:
        dtype, shape = signature[name]
        example_shape = [EXAMPLE_SIZES.get(size, size) for size in shape]
        inputs.append(torch.zeros(example_shape, dtype=getattr(torch, dtype)))
        dynamic_axes = [axis for axis, size in enumerate(shape) if isinstance(size, str)]
        dynamic_shapes.append(dict.fromkeys(dynamic_axes, torch.export.Dim.DYNAMIC))
    return tuple(inputs), tuple(dynamic_shapes)
