"""Restore an fp16 or int8 graph to fp32, so that the file's own graph can be checked strictly."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ..graph.builder import attribute
from ..graph.edits import replace_nodes
from ..graph.layer_nodes import quantised_outside_layers, reduces_precision
from .report import Disagreement

SAMPLE_SIZE = 512  # the number of values that are compared to find a quantised tensor's original
INT8_STEPS = 2  # how far a weight may have moved: it is rounded twice, once with its neighbour's error


class UnknownWeights(Disagreement):
    """A tensor of the file is not a reduced-precision version of any of the model's."""


def restore_fp32(proto: onnx.ModelProto, exact_weights: Sequence[np.ndarray]) -> None:
    """Replace each fp16 or int8 weight with the fp32 one that it was made from, and keep activations in fp32.

    The graph is changed in place.
    """
    graph = proto.graph
    for name in quantised_outside_layers(graph):
        raise Disagreement(
            f"it reduces the precision of {name}, though all but the layers must stay in fp32", stage="the graph"
        )
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for tensor in graph.initializer:
        if tensor.data_type == TensorProto.FLOAT16:
            approximate = numpy_helper.to_array(tensor)
            tolerance = np.spacing(np.abs(approximate))
            original = _find_original(tensor.name, approximate, tolerance, exact_weights)
            tensor.CopyFrom(numpy_helper.from_array(original, tensor.name))

    nodes = []
    for node in graph.node:
        if node.op_type == "DequantizeLinear" and node.input[0] in tensors:
            approximate, step = _dequantise(node, tensors)
            original = _find_original(node.input[0], approximate, INT8_STEPS * step, exact_weights)
            graph.initializer.append(numpy_helper.from_array(original, node.output[0]))
        elif node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            op = "Relu" if _replaces_relu(node, tensors) else "Identity"
            nodes.append(helper.make_node(op, node.input[:1], node.output, node.name))
        elif reduces_precision(node):
            nodes.append(helper.make_node("Identity", node.input, node.output, node.name))
        else:
            nodes.append(node)
    replace_nodes(graph, nodes)


def _dequantise(node: onnx.NodeProto, tensors: dict[str, TensorProto]) -> tuple[np.ndarray, np.ndarray]:
    """Return the values of a DequantizeLinear's weight, and its quantisation step."""
    integers, step, *zero_point = (numpy_helper.to_array(tensors[name]) for name in node.input)
    shape = [1 for _ in integers.shape]  # to broadcast a step per channel over the weight
    if step.size > 1:
        shape[attribute(node, "axis", 1)] = step.size
    zero = zero_point[0].reshape(shape) if zero_point else 0
    step = step.reshape(shape)
    values = (integers.astype(np.float32) - zero) * step
    return values, np.where(step == 1, 0, step)  # the quantiser gives a filter of zeros a step of 1


def _replaces_relu(node: onnx.NodeProto, tensors: dict[str, TensorProto]) -> bool:
    # The quantiser drops a ReLU but keeps its output's name: a range that starts at 0 does the same.
    if node.op_type != "QuantizeLinear" or not node.input[0].startswith("relu"):
        return False
    return not numpy_helper.to_array(tensors[node.input[2]]).any()


def _find_original(
    name: str, approximate: np.ndarray, tolerance: np.ndarray, exact_weights: Sequence[np.ndarray]
) -> np.ndarray:
    """Find a tensor's fp32 original by value, since the passes over a graph rename and duplicate tensors."""
    stride = max(1, approximate.size // SAMPLE_SIZE)
    sample = approximate.ravel()[::stride].astype(np.float32)

    def distance(weight: np.ndarray) -> float:
        return np.abs(weight.ravel()[::stride] - sample).max()

    same_shape = [weight for weight in exact_weights if weight.shape == approximate.shape]
    candidates = [weight for weight in same_shape if weight.dtype == np.float32]
    if candidates:
        nearest = min(candidates, key=distance)
        allowed_error = tolerance + 1e-5 * np.abs(nearest) + 1e-7
        if (np.abs(nearest - approximate) <= allowed_error).all():
            return nearest
    raise UnknownWeights(f"its tensor {name} is not one of the model's in reduced precision", stage="weights")
