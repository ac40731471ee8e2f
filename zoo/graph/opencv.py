"""Five small changes to a captured graph, without which OpenCV 5 cannot run it. None changes a result."""

import numpy as np
import onnx
from onnx import numpy_helper

from .builder import Builder
from .edits import replace_nodes

ONE, ZERO = np.float32(1), np.zeros(1, np.float32)
GATES = (["HardSigmoid", "Conv"], ["Sigmoid", "Conv"])


def rewrite_for_opencv(graph: onnx.GraphProto) -> None:
    build = Builder(graph, "opencv")
    suppressions = [node.name for node in graph.node if node.op_type == "NonMaxSuppression"]
    for node in graph.node:
        if node.op_type == "Equal" and _sources(build, node.input[0], 0) == ["Less"]:
            # It has no Equal for bool, which the exporter's floor division uses.
            build.add("Not", build.add("Xor", *node.input), output=node.output[0])
        elif node.op_type == "Mul" and _sources(build, node.input[1], 1, 0, 0) == ["Mul", "Add", "Erf"]:
            # It crashes on a GELU that does not halve last.
            half, gate = build.producers[node.input[1]].input
            build.add("Mul", build.add("Mul", node.input[0], gate), half, output=node.output[0])
        elif node.op_type == "Mul" and _sources(build, node.input[0], 0, 0) in GATES:
            # It takes a squeeze-and-excitation gate for a swish. This ReLU does nothing but hide that pattern.
            build.add("Mul", build.add("Relu", node.input[0]), node.input[1], output=node.output[0])
        elif node.op_type == "Pow" and _is_whole_two(build, node.input[1]):
            # It miscomputes the power of an integer, such as the area of a square map.
            build.add("Mul", node.input[0], node.input[0], output=node.output[0])
        else:
            # Its NMS takes no negative scores. The first is the RPN's, which ranks by logit.
            if node.name in suppressions[:1]:
                node.input[1] = _positive(build, node.input[1])
            if node.name in suppressions:
                node.input[4] = build.constant(ZERO)
            build.nodes.append(node)
    replace_nodes(graph, build.nodes)


def _sources(build: Builder, tensor: str, *inputs: int) -> list[str]:
    """Gives the operators that lead to a tensor, going back through one numbered input of each."""
    operators = []
    for index in inputs:
        node = build.producers.get(tensor)
        if node is None or index >= len(node.input):
            break
        operators.append(node.op_type)
        tensor = node.input[index]
    return operators


def _is_whole_two(build: Builder, tensor: str) -> bool:
    constant = build.weights.get(tensor)
    is_whole = constant is not None and constant.data_type == onnx.TensorProto.INT64
    return is_whole and numpy_helper.to_array(build.weights[tensor]).tolist() == 2


def _positive(build: Builder, logits: str) -> str:
    """Gives 1 + x above 0, and 1 / (1 - x) below. That keeps the order, where a sigmoid saturates. -inf becomes 0."""
    above = build.add("Add", build.add("Relu", logits), ONE)
    below = build.add("Add", build.add("Relu", build.add("Neg", logits)), ONE)
    return build.add("Div", above, below)
