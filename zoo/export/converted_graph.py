"""The graph for files that run without torch: also in edge form, and with other exporters' inputs and outputs."""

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
    """Gives the file's outputs by name. Thresholds that are not passed are the model's own."""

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
        outputs = interfaces.get(preset.interface, self.outputs_by_name)
        if preset.nms_rounds and preset.nms_candidates:
            capture = Capture(preset.nms_rounds, preset.nms_candidates, self.topk_orders_ties)
            # The backbone may be anyone's. Stored pixels may be NaN, which no product removes.
            with edge_forms(capture, self.backbone, self.transform.band_scaling):
                named = outputs(images, score_threshold, nms_threshold)
            rounds, candidates = capture.passed_bounds()
            named["overflow"] = rounds * OUT_OF_ROUNDS + candidates * OUT_OF_CANDIDATES
        else:
            named = outputs(images, score_threshold, nms_threshold)
        ports = self.contract.declared_signature()
        return {name: named[name].to(getattr(torch, ports[name][0])) for name in self.output_names}

    def _as_torchvision(self, image: Tensor, *thresholds: Tensor) -> dict[str, Tensor]:
        padded = self.outputs_by_name(image[None], *thresholds)
        is_real = padded["scores"][0] > 0
        rows = valid_rows(is_real)  # never empty, so that masks can be pasted
        found = {name: values[0].index_select(0, rows) for name, values in padded.items() if name in self.output_names}
        for head in self.roi_heads.second_stage().heads:
            found.update(head.eager_result(found, (image.size(1), image.size(2))))
        rows = is_real.nonzero()[:, 0]
        return {name: values.index_select(0, rows) for name, values in found.items()}

    def _as_mmdeploy(self, normalised: Tensor, *thresholds: Tensor) -> dict[str, Tensor]:
        named = named_outputs(self.detect(normalised, size_of(normalised), *thresholds))
        named["dets"] = torch.cat([named["boxes"], named["scores"][:, :, None]], 2)
        named["labels"] = (named["labels"] - 1).clamp(min=0)  # it has no label for the background
        return named
