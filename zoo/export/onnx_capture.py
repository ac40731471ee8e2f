"""Capturing the graph as ONNX."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxscript import optimizer

from ..graph.contract import BOUNDS, Contract
from ..graph.cpu.rewrite import rewrite_for_cpu
from ..graph.edge import rewrite_for_edge
from ..graph.onnx_files import write_onnx
from ..graph.opencv import rewrite_for_opencv
from ..graph.tensorrt import rewrite_for_tensorrt
from ..library_warnings import quiet
from ..nn.rcnn import RCNN
from ..registry.presets import NATIVE_OPSET
from ..validation.probes import Probe
from .converted_graph import ConvertedGraph
from .fp16 import to_fp16
from .graph_module import example_inputs
from .int8 import to_int8
from .opsets import convert_opset

MAX_FOLDED = 10**7  # values in a tensor


def write_captured_onnx(model: RCNN, contract: Contract, path: Path, images: list[Probe]) -> list[np.ndarray] | None:
    """Gives the weights as they were before rounding, for a lower precision."""
    proto = capture_onnx(model, contract)
    exact_weights = None if contract.preset.precision == "fp32" else weights_of(proto)
    write_onnx(apply_preset(proto, contract, images), contract, path)
    return exact_weights


def apply_preset(proto: onnx.ModelProto, contract: Contract, images: list[Probe]) -> onnx.ModelProto:
    """Gives a captured graph the preset's precision, target and opset. `images` calibrate int8."""
    preset = contract.preset
    if preset.precision == "fp16":
        to_fp16(proto.graph)
    elif preset.precision == "int8":
        proto = to_int8(proto, contract, images)
    if preset.target == "cpu":
        rewrite_for_cpu(proto.graph, contract.card.spec)
    elif preset.target == "tensorrt":
        rewrite_for_tensorrt(proto)
    return convert_opset(proto, preset.opset or NATIVE_OPSET)


def weights_of(proto: onnx.ModelProto) -> list[np.ndarray]:
    return [numpy_helper.to_array(tensor) for tensor in proto.graph.initializer]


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
