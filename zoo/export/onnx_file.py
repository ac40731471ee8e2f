"""Capturing the graph as ONNX."""

from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from ..catalogue.card import KEY
from ..catalogue.contract import THRESHOLDS, Contract
from ..nn.rcnn import RCNN
from .graph import TunableGraph, example_inputs
from .noise import quiet
from .presets import NATIVE_OPSET


def capture_onnx(model: RCNN, contract: Contract) -> onnx.ModelProto:
    preset = contract.preset
    # The thresholds are captured as inputs even for a fixed file. So they stay two tensors with known names, neither
    # folded nor merged, and validation can make a copy that differs in nothing else.
    inputs, shapes = example_inputs(preset, tunable=True)
    with quiet():
        program = torch.onnx.export(
            TunableGraph(model, preset),
            inputs,
            input_names=["images", *THRESHOLDS],
            output_names=contract.outputs,
            dynamic_shapes=shapes,
            opset_version=NATIVE_OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    graph = proto.graph
    if not preset.tunable:
        del graph.input[1:]
        for name, value in contract.thresholds.items():
            graph.initializer.append(numpy_helper.from_array(np.array(value, np.float32), name))

    signature = contract.declared_signature()
    for port in (*graph.input, *graph.output):
        port.type.CopyFrom(helper.make_tensor_type_proto(port.type.tensor_type.elem_type, signature[port.name][1]))
    strip_notes(graph)
    return proto


def strip_notes(graph: onnx.GraphProto) -> None:
    """The exporter's notes hold source paths, and its symbolic shapes are names that runtimes take for promises."""
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
        part.ClearField("doc_string")


def write_onnx(proto: onnx.ModelProto, contract: Contract, path: Path) -> None:
    helper.set_model_props(proto, {KEY: contract.to_json()})
    path.write_bytes(proto.SerializeToString())
