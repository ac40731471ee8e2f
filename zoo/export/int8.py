"""Eight-bit layers, through ONNX Runtime's quantiser."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime import quantization

from ..graph.contract import Contract
from ..graph.layer_nodes import layer_nodes
from ..inference.engine import scalars
from ..inference.interfaces import file_inputs
from ..library_warnings import quiet
from ..validation.probes import Probe, one_by_one


def to_int8(model: onnx.ModelProto, contract: Contract, images: list[Probe]) -> onnx.ModelProto:
    nodes = list(layer_nodes(model.graph, contract.card.spec.fp32_layers("int8")))
    filters = {node.input[1] for node in nodes if node.op_type in ("Conv", "Gemm")}
    for tensor in model.graph.initializer:
        if tensor.name in filters:
            _diffuse_rounding(tensor)
    is_symmetric = contract.preset.target == "tensorrt"  # which takes signed values round 0, and biases as floats
    with tempfile.TemporaryDirectory() as folder, quiet():
        source = Path(folder, "fp32.onnx")
        target = Path(folder, "int8.onnx")
        onnx.save(model, source)
        quantization.quantize_static(
            source,
            target,
            _Calibration(contract, images),
            op_types_to_quantize=sorted({node.op_type for node in nodes}),
            nodes_to_quantize=[node.name for node in nodes],
            per_channel=True,
            reduce_range=True,  # with 8-bit weights, sums saturate on processors without VNNI
            activation_type=quantization.QuantType.QInt8 if is_symmetric else quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            extra_options={"ActivationSymmetric": True, "QuantizeBias": False} if is_symmetric else {},
        )
        result = onnx.load(target)
    # The quantiser adds shapes and opsets of its own.
    del result.graph.value_info[:]
    del result.graph.output[:]
    del result.opset_import[:]
    result.graph.output.extend(model.graph.output)
    result.opset_import.extend(model.opset_import)
    return result


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, contract: Contract, images: list[Probe]) -> None:
        self.contract = contract
        self.batches = one_by_one(images, contract.preset)
        self.thresholds = scalars(contract.thresholds) if contract.preset.tunable else {}

    def get_next(self) -> Any:
        batch = next(self.batches, None)
        if batch is None:
            return None
        return file_inputs(self.contract, {"images": np.stack([probe.image for probe in batch]), **self.thresholds})


def _diffuse_rounding(tensor: onnx.TensorProto) -> None:
    """Rounds each filter to 7 bits, passing each weight's error on to the next.

    Neighbouring inputs are alike, so the errors cancel: the detections come as close to fp32's as with 8 bits.
    """
    filters = numpy_helper.to_array(tensor).reshape(tensor.dims[0], -1).astype(np.float64)
    step = np.abs(filters).max(1, keepdims=True).clip(1e-30) / 64  # the grid that the quantiser will find
    # Rounding the running total, and not each weight, is what passes the error on.
    totals = (filters / step).cumsum(1).round()
    rounded = np.diff(totals, prepend=0) * step
    tensor.CopyFrom(numpy_helper.from_array(rounded.astype(np.float32).reshape(tensor.dims), tensor.name))
