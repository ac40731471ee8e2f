"""Capture a model as an ONNX graph with `torch.onnx.export`."""

from dataclasses import replace

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxscript import optimizer

from ..graph.contract import BOUNDS, Contract
from ..graph.edge import rewrite_for_edge
from ..graph.edits import subgraphs
from ..graph.opencv import rewrite_for_opencv
from ..library_warnings import quiet
from ..nn.rcnn import RCNN
from ..registry.presets import NATIVE_OPSET
from .converted_graph import ConvertedGraph
from .graph_module import example_inputs

MAX_FOLDED_SIZE = 10**7  # the most elements in a tensor that constant folding may read or write


def capture_onnx(model: RCNN, contract: Contract) -> onnx.ModelProto:
    """Capture the model in fp32 and in the exporter's native opset, with the contract's inputs and outputs."""
    preset = contract.preset
    # The thresholds are captured as inputs even for a fixed file. So they stay two tensors with known names, neither
    # folded nor merged, and validation can make a copy that differs in nothing else.
    tunable = replace(contract, preset=replace(preset, tunable=True))
    inputs, dynamic_shapes = example_inputs(tunable)
    with quiet():
        exported = torch.onnx.export(
            ConvertedGraph(model, contract),
            inputs,
            input_names=tunable.inputs,
            output_names=contract.outputs,
            dynamic_shapes=dynamic_shapes,
            opset_version=NATIVE_OPSET,
            dynamo=True,
            optimize=not preset.is_edge,
            verbose=False,
        )
    assert exported is not None
    if preset.is_edge:  # fold everything that depends only on the shapes, however large
        optimizer.optimize(exported.model, input_size_limit=MAX_FOLDED_SIZE, output_size_limit=MAX_FOLDED_SIZE)
    proto = exported.model_proto
    graph = proto.graph
    rewrite_for_opencv(graph)
    if not preset.tunable:
        del graph.input[1:]
        for name, value in contract.thresholds.items():
            graph.initializer.append(numpy_helper.from_array(np.array(value, np.float32), name))

    signature = contract.declared_signature()
    for port in (*graph.input, *graph.output):
        _, shape = signature[port.name]
        port.type.CopyFrom(helper.make_tensor_type_proto(port.type.tensor_type.elem_type, shape))
    if preset.is_edge:
        spec = contract.metadata.spec
        largest_integer_output = max(spec.num_classes, spec.box.detections_per_img, sum(BOUNDS))
        rewrite_for_edge(proto, largest_integer_output)
    strip_debug_info(graph)
    return proto


def strip_debug_info(graph: onnx.GraphProto) -> None:
    """Remove the exporter's annotations, which hold source paths, and its symbolic shapes, which runtimes trust."""
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
        part.ClearField("doc_string")
    for body in (body for node in graph.node for body in subgraphs(node)):
        strip_debug_info(body)
        for port in (*body.input, *body.output):
            for dim in port.type.tensor_type.shape.dim:
                dim.ClearField("dim_param")
