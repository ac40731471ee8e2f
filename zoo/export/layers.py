"""Which nodes of a graph take a lower precision. Box arithmetic is never among them."""

from collections.abc import Iterator

import onnx

WEIGHTED = ("Conv", "ConvTranspose", "Gemm")
BETWEEN_LAYERS = ("Relu", "Add", "Mul", "MaxPool", "Resize", "HardSwish", "HardSigmoid")


def layer_nodes(graph: onnx.GraphProto, skipped: tuple[str, ...] = ()) -> Iterator[onnx.NodeProto]:
    """The layers, but those whose weights have a skipped name, and the nodes that work on layers' outputs alone."""
    layer_outputs: set[str] = set()
    for node in graph.node:
        if node.op_type in WEIGHTED:
            chosen = not any(name in node.input[1] for name in skipped)
        else:
            chosen = node.op_type in BETWEEN_LAYERS and layer_outputs.issuperset(operands(node))
        if chosen:
            layer_outputs.update(node.output)
            yield node


def operands(node: onnx.NodeProto) -> list[str]:
    """The inputs that hold activations or weights, as opposed to sizes and scales."""
    return list(node.input if node.op_type in (*WEIGHTED, "Add", "Mul") else node.input[:1])
