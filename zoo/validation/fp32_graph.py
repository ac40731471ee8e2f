"""Taking the rounding out of an fp16 or int8 graph, so that the file's own graph can be checked strictly."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ..graph.edits import replace_nodes
from ..graph.layer_nodes import is_rounding, rounded_outside_layers
from .report import Disagreement

SAMPLE = 512  # values, by which a rounded tensor's original is found
INT8_STEPS = 2  # how far a weight may have moved: it is rounded twice, once with its neighbour's error


class UnknownWeights(Disagreement):
    """A tensor of the file is not one of the model's, rounded."""


def restore_fp32(proto: onnx.ModelProto, exact_weights: Sequence[np.ndarray]) -> None:
    """Replaces each rounded weight, in place, by the exact one that it was made from. Activations stay in float32."""
    graph = proto.graph
    for name in rounded_outside_layers(graph):
        raise Disagreement(f"it rounds {name}, where all but the layers must stay in fp32", stage="the graph")
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for tensor in graph.initializer:
        if tensor.data_type == TensorProto.FLOAT16:
            rounded = numpy_helper.to_array(tensor)
            original = _original(tensor.name, rounded, np.spacing(np.abs(rounded)), exact_weights)
            tensor.CopyFrom(numpy_helper.from_array(original, tensor.name))

    nodes = []
    for node in graph.node:
        if node.op_type == "DequantizeLinear" and node.input[0] in tensors:
            rounded, step = _dequantised(node, tensors)
            original = _original(node.input[0], rounded, INT8_STEPS * step, exact_weights)
            graph.initializer.append(numpy_helper.from_array(original, node.output[0]))
        elif node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            op = "Relu" if _stands_for_relu(node, tensors) else "Identity"
            nodes.append(helper.make_node(op, node.input[:1], node.output, node.name))
        elif is_rounding(node):
            nodes.append(helper.make_node("Identity", node.input, node.output, node.name))
        else:
            nodes.append(node)
    replace_nodes(graph, nodes)


def _dequantised(node: onnx.NodeProto, tensors: dict[str, TensorProto]) -> tuple[np.ndarray, np.ndarray]:
    """Gives a weight's values, and the step between the values that it can take."""
    whole, step, *zero_point = (numpy_helper.to_array(tensors[name]) for name in node.input)
    shape = [1 for _ in whole.shape]
    if step.size > 1:
        axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 1)
        shape[axis] = step.size
    zero = zero_point[0].reshape(shape) if zero_point else 0
    step = step.reshape(shape)
    values = (whole.astype(np.float32) - zero) * step
    return values, np.where(step == 1, 0, step)  # the quantiser gives a filter of zeros a step of 1


def _stands_for_relu(node: onnx.NodeProto, tensors: dict[str, TensorProto]) -> bool:
    # The quantiser drops a ReLU but keeps its output's name: a range that starts at 0 does the same.
    if node.op_type != "QuantizeLinear" or not node.input[0].startswith("relu"):
        return False
    return not numpy_helper.to_array(tensors[node.input[2]]).any()


def _original(name: str, rounded: np.ndarray, reach: np.ndarray, exact_weights: Sequence[np.ndarray]) -> np.ndarray:
    """Finds a rounded tensor's original by value, since the passes over a graph rename and repeat tensors."""
    step = max(1, rounded.size // SAMPLE)
    sample = rounded.ravel()[::step].astype(np.float32)
    candidates = [each for each in exact_weights if each.shape == rounded.shape and each.dtype == np.float32]
    if candidates:
        nearest = min(candidates, key=lambda each: np.abs(each.ravel()[::step] - sample).max())
        if (np.abs(nearest - rounded) <= reach + 1e-5 * np.abs(nearest) + 1e-7).all():
            return nearest
    raise UnknownWeights(f"its tensor {name} is not one of the model's, rounded", stage="weights")
