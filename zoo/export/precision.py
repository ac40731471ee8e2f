"""Lower precision for the layers that hold weights. Box arithmetic stays in float32."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization

from ..catalogue.contract import Contract
from .cases import Case, one_by_one
from .noise import quiet

WEIGHTED = ("Conv", "ConvTranspose", "Gemm")
BETWEEN_LAYERS = ("Relu", "Add", "Mul", "MaxPool", "Resize", "HardSwish", "HardSigmoid")
PREDICTORS = ("cls_logits", "cls_score", "bbox_pred", "mask_predictor", "keypoint_predictor")


def lowered(model: onnx.ModelProto, contract: Contract, pictures: list[Case]) -> onnx.ModelProto:
    if contract.preset.precision == "fp16":
        _halve(model.graph)
    return _quantised(model, contract, pictures) if contract.preset.precision == "int8" else model


def _layers(graph: onnx.GraphProto, skipped: tuple[str, ...] = ()) -> Iterator[tuple[onnx.NodeProto, int]]:
    """The layers, but those whose weights have a skipped name, and what joins them; with their number of operands."""
    made: set[str] = set()
    for node in graph.node:
        count = len(node.input) if node.op_type in (*WEIGHTED, "Add", "Mul") else 1
        weighted = node.op_type in WEIGHTED and not any(name in node.input[1] for name in skipped)
        if weighted or (node.op_type in BETWEEN_LAYERS and made.issuperset(node.input[:count])):
            made.update(node.output)
            yield node, count


def _halve(graph: onnx.GraphProto) -> None:
    operands = {node.name: count for node, count in _layers(graph)}
    weights = {tensor.name: tensor for tensor in graph.initializer}
    nodes, halved = [], set()
    for node in graph.node:
        if node.name not in operands:
            nodes.append(node)
            continue
        for i, name in enumerate(node.input[: operands[node.name]]):
            node.input[i] = half = f"{name}.fp16"
            if name in halved:
                continue
            if name in weights:
                graph.initializer.append(
                    numpy_helper.from_array(numpy_helper.to_array(weights[name]).astype("f2"), half)
                )
            else:
                nodes.append(helper.make_node("Cast", [name], [half], half, to=TensorProto.FLOAT16))
            halved.add(name)
        name, node.output[0] = node.output[0], f"{node.output[0]}.fp16"
        nodes += [node, helper.make_node("Cast", node.output[:1], [name], f"{name}.fp32", to=TensorProto.FLOAT)]
        halved.add(name)
    used = {name for node in nodes for name in node.input} | {port.name for port in graph.output}
    nodes = [node for node in nodes if used.intersection(node.output)]
    tensors = [tensor for tensor in graph.initializer if tensor.name in used]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, tensors))


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, contract: Contract, pictures: list[Case]) -> None:
        self.batches = one_by_one(pictures, contract.preset)
        thresholds = contract.thresholds if contract.preset.tunable else {}
        self.thresholds = {name: np.array(value, np.float32) for name, value in thresholds.items()}

    def get_next(self) -> Any:
        batch = next(self.batches, None)
        return batch and {"images": np.stack([case.image for case in batch]), **self.thresholds}


def _diffuse_rounding(tensor: onnx.TensorProto) -> None:
    """Rounds each filter to 7 bits, passing each weight's error on to the next.

    Neighbouring inputs are alike, so the errors cancel: the detections come as close to fp32's as with 8 bits.
    """
    filters = numpy_helper.to_array(tensor).reshape(tensor.dims[0], -1).astype(np.float64)
    step = np.abs(filters).max(1, keepdims=True).clip(1e-30) / 64  # the grid that the quantiser will find
    rounded = np.diff((filters / step).cumsum(1).round(), prepend=0) * step
    tensor.CopyFrom(numpy_helper.from_array(rounded.astype(np.float32).reshape(tensor.dims), tensor.name))


def _quantised(model: onnx.ModelProto, contract: Contract, pictures: list[Case]) -> onnx.ModelProto:
    # The predictors cost little, and rounding their outputs would move boxes and make scores equal.
    nodes = [node for node, _ in _layers(model.graph, PREDICTORS)]
    filters = {node.input[1] for node in nodes if node.op_type in ("Conv", "Gemm")}
    for tensor in model.graph.initializer:
        if tensor.name in filters:
            _diffuse_rounding(tensor)
    with tempfile.TemporaryDirectory() as folder, quiet():
        source, target = Path(folder, "fp32.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, source)
        quantization.quantize_static(
            source,
            target,
            _Calibration(contract, pictures),
            op_types_to_quantize=sorted({node.op_type for node in nodes}),
            nodes_to_quantize=[node.name for node in nodes],
            per_channel=True,
            reduce_range=True,  # with 8-bit weights, sums saturate on processors without VNNI
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )
        result = onnx.load(target)
    del result.graph.value_info[:], result.opset_import[:], result.graph.output[:]
    result.opset_import.extend(model.opset_import)
    result.graph.output.extend(model.graph.output)
    return result
