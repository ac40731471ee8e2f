"""Graphs without tensors: normal exports whose large tensors were emptied, to be filled from a weights file.

The tensors keep their state-dict keys as names. Where a batch norm was folded into one, its factors stay in the graph
under that name plus `SCALE`.
"""

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import numpy_helper

SCALE = ":scale"
SMALL = 1000  # values; tensors up to this size stay in the graph


def empty_tensors(proto: onnx.ModelProto, weights: Mapping[str, np.ndarray], factors: Mapping[str, np.ndarray]) -> None:
    for tensor in list(proto.graph.initializer):
        if tensor.name not in weights or weights[tensor.name].size <= SMALL:
            continue
        filled = weights[tensor.name].astype(np.float32) * factors.get(tensor.name, 1)
        assert np.array_equal(filled, numpy_helper.to_array(tensor)), tensor.name
        tensor.ClearField("raw_data")
        if tensor.name in factors:
            proto.graph.initializer.append(numpy_helper.from_array(factors[tensor.name], tensor.name + SCALE))


def fill_tensors(proto: onnx.ModelProto, weights: Mapping[str, np.ndarray]) -> None:
    tensors = proto.graph.initializer
    factors = {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors if tensor.name.endswith(SCALE)}
    for index in reversed(range(len(tensors))):
        tensor = tensors[index]
        if tensor.name in factors:
            del tensors[index]
        elif tensor.name in weights and not tensor.raw_data:
            values = weights[tensor.name].astype("<f4") * factors.get(tensor.name + SCALE, 1)
            tensor.raw_data = values.tobytes()
