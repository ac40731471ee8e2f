"""Five small rewrites of a captured graph, without which OpenCV 5 cannot run it. None changes a result."""

import numpy as np
import onnx
from onnx import numpy_helper

from .builder import Builder
from .edits import replace_nodes

ONE, ZERO = np.float32(1), np.zeros(1, np.float32)
GATES = (["HardSigmoid", "Conv"], ["Sigmoid", "Conv"])


def rewrite_for_opencv(graph: onnx.GraphProto) -> None:
    build = Builder(graph, "opencv")
    nms_names = [node.name for node in graph.node if node.op_type == "NonMaxSuppression"]
    for node in graph.node:
        if node.op_type == "Equal" and _producer_ops(build, node.input[0], 0) == ["Less"]:
            # OpenCV has no Equal for bool, which the exporter's floor division uses.
            build.add("Not", build.add("Xor", *node.input), output=node.output[0])
        elif node.op_type == "Mul" and _producer_ops(build, node.input[1], 1, 0, 0) == ["Mul", "Add", "Erf"]:
            # OpenCV crashes on a GELU whose multiplication by 0.5 is not the last step.
            half, gate = build.producers[node.input[1]].input
            build.add("Mul", build.add("Mul", node.input[0], gate), half, output=node.output[0])
        elif node.op_type == "Mul" and _producer_ops(build, node.input[0], 0, 0) in GATES:
            # OpenCV mistakes a squeeze-and-excitation gate for a swish. This ReLU does nothing but hide that pattern.
            build.add("Mul", build.add("Relu", node.input[0]), node.input[1], output=node.output[0])
        elif node.op_type == "Pow" and _is_integer_two(build, node.input[1]):
            # OpenCV miscomputes the power of an integer, such as the area of a square feature map.
            build.add("Mul", node.input[0], node.input[0], output=node.output[0])
        else:
            # OpenCV's NMS rejects negative scores. The first NMS is the RPN's, which ranks by logit.
            if node.name in nms_names[:1]:
                node.input[1] = _make_positive(build, node.input[1])
            if node.name in nms_names:
                node.input[4] = build.constant(ZERO)  # its score threshold
            build.nodes.append(node)
    replace_nodes(graph, build.nodes)


def _producer_ops(build: Builder, tensor: str, *input_indices: int) -> list[str]:
    """Return the types of the nodes that lead to a tensor, following one numbered input of each backwards."""
    operators = []
    for index in input_indices:
        node = build.producers.get(tensor)
        if node is None or index >= len(node.input):
            break
        operators.append(node.op_type)
        tensor = node.input[index]
    return operators


def _is_integer_two(build: Builder, tensor: str) -> bool:
    constant = build.weights.get(tensor)
    is_integer = constant is not None and constant.data_type == onnx.TensorProto.INT64
    return is_integer and numpy_helper.to_array(build.weights[tensor]).tolist() == 2


def _make_positive(build: Builder, logits: str) -> str:
    """Map x to 1 + x above 0, and to 1 / (1 - x) below, so -inf to 0.

    This keeps the logits' order, where a sigmoid would saturate and make them equal.
    """
    above = build.add("Add", build.add("Relu", logits), ONE)
    below = build.add("Add", build.add("Relu", build.add("Neg", logits)), ONE)
    return build.add("Div", above, below)
