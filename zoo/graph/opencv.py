"""Two small changes to a captured graph, without which OpenCV 5 cannot run it. Neither changes a result."""

import numpy as np
import onnx

from .builder import Builder
from .edits import replace_nodes

ONE, ZERO = np.float32(1), np.zeros(1, np.float32)
COMPARISONS = ("Less", "Greater")


def rewrite_for_opencv(graph: onnx.GraphProto) -> None:
    """OpenCV has no Equal for bool, which the exporter's floor division uses, and its NMS takes no negative scores."""
    build = Builder(graph, "opencv")
    suppressions = [node for node in graph.node if node.op_type == "NonMaxSuppression"]
    for node in graph.node:
        sources = [build.producers[name].op_type for name in node.input if name in build.producers]
        if node.op_type == "Equal" and any(op in COMPARISONS for op in sources):
            build.add("Not", build.add("Xor", *node.input), output=node.output[0])
            continue
        if node in suppressions[:1]:  # the RPN's, which ranks by logit
            node.input[1] = _positive(build, node.input[1])
        if node in suppressions:
            node.input[4] = build.constant(ZERO)
        build.nodes.append(node)
    replace_nodes(graph, build.nodes)


def _positive(build: Builder, logits: str) -> str:
    """Gives 1 + x above 0, and 1 / (1 - x) below. That keeps the order, where a sigmoid saturates. -inf becomes 0."""
    above = build.add("Add", build.add("Relu", logits), ONE)
    below = build.add("Add", build.add("Relu", build.add("Neg", logits)), ONE)
    return build.add("Div", above, below)
