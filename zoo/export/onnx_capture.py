"""Capturing the graph as ONNX."""

from dataclasses import replace

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxscript import optimizer

from ..graph.contract import BOUNDS, Contract
from ..graph.edge import rewrite_for_edge
from ..graph.opencv import rewrite_for_opencv
from ..library_warnings import quiet
from ..nn.rcnn import RCNN
from ..registry.presets import NATIVE_OPSET
from .converted_graph import ConvertedGraph
from .graph_module import example_inputs

MAX_FOLDED = 10**7  # values in a tensor


def capture_onnx(model: RCNN, contract: Contract) -> onnx.ModelProto:
    preset = contract.preset
    # The thresholds are captured as inputs even for a fixed file. So they stay two tensors with known names, neither
    # folded nor merged, and validation can make a copy that differs in nothing else.
    tunable = replace(contract, preset=replace(preset, tunable=True))
    inputs, shapes = example_inputs(tunable)
    with quiet():
        program = torch.onnx.export(
            ConvertedGraph(model, contract),
            inputs,
            input_names=tunable.inputs,
            output_names=contract.outputs,
            dynamic_shapes=shapes,
            opset_version=NATIVE_OPSET,
            dynamo=True,
            optimize=not preset.is_edge,
            verbose=False,
        )
    assert program is not None
    if preset.is_edge:  # all that follows from the sizes alone becomes a constant, however large
        optimizer.optimize(program.model, input_size_limit=MAX_FOLDED, output_size_limit=MAX_FOLDED)
    proto = program.model_proto
    graph = proto.graph
    rewrite_for_opencv(graph)
    if not preset.tunable:
        del graph.input[1:]
        for name, value in contract.thresholds.items():
            graph.initializer.append(numpy_helper.from_array(np.array(value, np.float32), name))

    signature = contract.declared_signature()
    for port in (*graph.input, *graph.output):
        port.type.CopyFrom(helper.make_tensor_type_proto(port.type.tensor_type.elem_type, signature[port.name][1]))
    if preset.is_edge:
        spec = contract.card.spec
        rewrite_for_edge(proto, max(spec.num_classes, spec.box.detections_per_img, sum(BOUNDS)))
    strip_notes(graph)
    return proto


def strip_notes(graph: onnx.GraphProto) -> None:
    """Removes the exporter's notes, which hold source paths, and its symbolic shapes, which runtimes would trust."""
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
        part.ClearField("doc_string")
