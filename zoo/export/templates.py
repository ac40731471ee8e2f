"""Capturing a model as a template: a graph whose tensors, sizes, thresholds and caps are all inputs.

zoo/graph/templates.py makes an ordinary file of one, without torch.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from ..building.load_tensors import counted_layers
from ..graph.contract import Contract
from ..graph.edits import replace_nodes
from ..graph.opencv import rewrite_for_opencv
from ..graph.template_settings import COUNTS, SIZES, THRESHOLD_INPUTS
from ..graph.templates import LAYOUT_KEY
from ..library_warnings import quiet
from ..nn.folding import foldable_norms
from ..nn.rcnn import RCNN
from ..registry.presets import NATIVE_OPSET, Preset
from .graph_module import TunableGraph, example_inputs
from .onnx_capture import strip_notes

# A stand-in operator that gives its input another shape. The exporter cannot see through it to the example's.
RESHAPED = "rcnn_zoo::Reshaped"
# Values to capture with. Were two equal, torch could take them for one.
EXAMPLE_SIZES = dict(zip(SIZES, (223, 331, 211, 53, 13), strict=True))
EXAMPLE_COUNTS = dict(zip(COUNTS, (7, 11), strict=True))


class TemplateGraph(TunableGraph):
    def __init__(self, model: RCNN) -> None:
        super().__init__(model, Preset())
        self.spec = model._card.spec

    def forward(self, thresholds: dict[str, Tensor], numbers: dict[str, int], images: Tensor) -> Any:  # type: ignore[override]
        self.min_size = numbers["min_size"]
        # Through `vars`, since a model's parts take only plain numbers.
        vars(self.transform)["max_size"] = numbers["max_size"]
        self.rpn._pre_nms_top_n = {"testing": numbers["rpn_pre_nms_top_n_test"]}
        self.rpn._post_nms_top_n = {"testing": numbers["rpn_post_nms_top_n_test"]}
        vars(self.roi_heads)["detections_per_img"] = numbers["box_detections_per_img"]
        with self._rpn_thresholds(thresholds), self._counts(numbers):
            return self.run(images, thresholds["box_score_thresh"], thresholds["box_nms_thresh"])

    @contextmanager
    def _rpn_thresholds(self, thresholds: dict[str, Tensor]) -> Iterator[None]:
        # The exporter refuses a module that is left holding new tensors.
        rpn = vars(self.rpn)
        before = {name: rpn[name] for name in ("score_thresh", "nms_thresh")}
        rpn.update({name: thresholds[f"rpn_{name}"] for name in before})
        yield
        rpn.update(before)

    @contextmanager
    def _counts(self, numbers: dict[str, int]) -> Iterator[None]:
        """Has the predictors' outputs follow the numbers of classes and keypoints."""
        hooks = []
        for count in COUNTS:
            for key in counted_layers(self.spec).get(count, ()):
                hook = partial(_with_count, self.spec.counts[count], numbers[count])
                hooks.append(self.get_submodule(key).register_forward_hook(hook))
        yield
        for handle in hooks:
            handle.remove()


def _with_count(own_count: int, count: int, layer: nn.Module, inputs: tuple, output: Tensor) -> Tensor:
    shape = [output.size(0), output.size(1) // own_count * count, *output.shape[2:]]
    return torch.onnx.ops.symbolic(RESHAPED, (output,), dtype=output.dtype, shape=shape, version=1)


def capture_template(model: RCNN) -> onnx.ModelProto:
    graph = TemplateGraph(model)
    (images,), (image_axes,) = example_inputs(Contract(model._card))
    thresholds = {key: torch.tensor(0.5) for key in THRESHOLD_INPUTS}
    numbers = EXAMPLE_SIZES | EXAMPLE_COUNTS
    with quiet():
        program = torch.onnx.export(
            graph,
            (thresholds, numbers, images),  # a dict at the end would be taken for keyword arguments
            input_names=[*THRESHOLD_INPUTS.values(), *numbers, "images"],
            output_names=Contract(model._card).outputs,
            dynamic_shapes=(dict.fromkeys(thresholds), dict.fromkeys(numbers, torch.export.Dim.DYNAMIC), image_axes),
            opset_version=NATIVE_OPSET,
            dynamo=True,
            verbose=False,
            optimize=False,
        )
        assert program is not None
        captured = program.model.graph
        for key in graph.state_dict():  # as inputs, the optimiser neither folds nor merges them
            if key in captured.initializers:
                tensor = captured.initializers.pop(key)
                tensor.const_value = None
                captured.inputs.append(tensor)
        program.optimize()
    proto = program.model_proto
    _drop_stand_ins(proto)
    rewrite_for_opencv(proto.graph)
    strip_notes(proto.graph)
    onnx.helper.set_model_props(proto, {LAYOUT_KEY: json.dumps(_layout(model))})
    return proto


def _drop_stand_ins(proto: onnx.ModelProto) -> None:
    sources = {node.output[0]: node.input[0] for node in proto.graph.node if node.domain}
    for node in proto.graph.node:
        node.input[:] = [sources.get(name, name) for name in node.input]
    replace_nodes(proto.graph, proto.graph.node)
    del proto.opset_import[:]
    proto.opset_import.append(onnx.helper.make_opsetid("", NATIVE_OPSET))
    proto.ir_version = onnx.helper.find_min_ir_version_for(proto.opset_import)


def _layout(model: RCNN) -> dict[str, Any]:
    """Gives what the filling needs to know of the model's state dict: see `graph.templates.Layout`."""
    spec = model._card.spec
    shapes: dict[str, list[Any]] = {key: list(value.shape) for key, value in model.state_dict().items()}
    for count in COUNTS:
        for key in counted_layers(spec).get(count, ()):
            weight_axis = 1 if isinstance(model.get_submodule(key), nn.ConvTranspose2d) else 0
            for shape, axis in ((shapes[f"{key}.weight"], weight_axis), (shapes[f"{key}.bias"], 0)):
                shape[axis] = [count, shape[axis] // spec.counts[count]]
    return {"shapes": shapes, "norms": dict(foldable_norms(model))}
