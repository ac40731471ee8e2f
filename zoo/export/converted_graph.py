"""The module that is captured for formats that run without torch, such as ONNX and the edge formats."""

from typing import Any

import torch
from torch import Tensor

from ..graph.contract import OUT_OF_CANDIDATES, OUT_OF_ROUNDS, Contract
from ..nn.rcnn import RCNN
from ..nn.second_stage import named_outputs
from ..nn.transform import size_of
from ..ops.edge.capture import Capture, edge_forms
from ..ops.selection import valid_rows
from .graph_module import BaseGraph


class ConvertedGraph(BaseGraph):
    """Return the file's outputs by name, in the preset's interface. Omitted thresholds default to the model's."""

    def __init__(self, model: RCNN, contract: Contract, topk_orders_ties: bool = True) -> None:
        super().__init__(model, contract.preset)
        self.contract = contract
        self.topk_orders_ties = topk_orders_ties  # in the file's runtime. ONNX prescribes it.
        self.paste = self.paste and not contract.preset.interface

    def forward(
        self, images: Tensor, score_threshold: Tensor | None = None, nms_threshold: Tensor | None = None
    ) -> dict[str, Tensor]:
        if score_threshold is None or nms_threshold is None:
            score_threshold, nms_threshold = map(torch.tensor, self.contract.thresholds.values())
        preset = self.contract.preset
        interfaces: dict[Any, Any] = {"torchvision": self._as_torchvision, "mmdeploy": self._as_mmdeploy}
        compute_outputs = interfaces.get(preset.interface, self.outputs_by_name)
        if preset.nms_rounds and preset.nms_candidates:  # only the target edge has these
            capture = Capture(preset.nms_rounds, preset.nms_candidates, self.topk_orders_ties)
            # Two parts keep their usual operators: the backbone, which may be third-party code, and the band scaling,
            # whose pixels may be NaN, which multiplying by a mask would not remove.
            with edge_forms(capture, self.backbone, self.transform.band_scaling):
                outputs = compute_outputs(images, score_threshold, nms_threshold)
            out_of_rounds, out_of_candidates = capture.exceeded_bounds()
            outputs["overflow"] = out_of_rounds * OUT_OF_ROUNDS + out_of_candidates * OUT_OF_CANDIDATES
        else:
            outputs = compute_outputs(images, score_threshold, nms_threshold)
        dtypes = {name: dtype for name, (dtype, _) in self.contract.declared_signature().items()}
        return {name: outputs[name].to(getattr(torch, dtypes[name])) for name in self.output_names}

    def _as_torchvision(self, image: Tensor, *thresholds: Tensor) -> dict[str, Tensor]:
        """Detect in one image [3, H, W], and return one row per detection, without padding."""
        padded = self.outputs_by_name(image[None], *thresholds)
        is_detection = padded["scores"][0] > 0
        rows = valid_rows(is_detection)  # never empty, so that masks can be pasted
        padded = {name: values for name, values in padded.items() if name in self.output_names}
        outputs = {name: values[0].index_select(0, rows) for name, values in padded.items()}
        for head in self.roi_heads.second_stage().heads:
            image_size = image.size(1), image.size(2)
            outputs.update(head.eager_result(outputs, image_size))
        rows = is_detection.nonzero()[:, 0]
        return {name: values.index_select(0, rows) for name, values in outputs.items()}

    def _as_mmdeploy(self, normalised: Tensor, *thresholds: Tensor) -> dict[str, Tensor]:
        """Detect in resized, normalised images [B, 3, H, W], and add mmdeploy's `dets` [B, D, 5]."""
        outputs = named_outputs(self.detect(normalised, size_of(normalised), *thresholds))
        outputs["dets"] = torch.cat([outputs["boxes"], outputs["scores"][:, :, None]], 2)
        outputs["labels"] = (outputs["labels"] - 1).clamp(min=0)  # mmdeploy has no label for the background
        return outputs
