"""Which nodes of a graph take a lower precision. Box arithmetic is never among them."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

import onnx

WEIGHTED = ("Conv", "ConvTranspose", "Gemm")
BETWEEN_LAYERS = ("Relu", "Add", "Mul", "MaxPool", "Resize", "HardSwish", "HardSigmoid")


def layer_nodes(graph: onnx.GraphProto, fp32_layers: Sequence[str]) -> Iterator[onnx.NodeProto]:
    """Yield the layers, but those in `Spec.fp32_layers`, and the nodes that read only their outputs."""
    layer_outputs: set[str] = set()
    for node in graph.node:
        if node.op_type in WEIGHTED:
            chosen = not any(fnmatchcase(node.input[1], f"{key}.*") for key in fp32_layers)
        else:
            chosen = node.op_type in BETWEEN_LAYERS and layer_outputs.issuperset(operands(node))
        if chosen:
            layer_outputs.update(node.output)
            yield node


def operands(node: onnx.NodeProto) -> list[str]:
    """Gives the inputs that hold activations or weights, as opposed to sizes and scales."""
    return list(node.input if node.op_type in (*WEIGHTED, "Add", "Mul") else node.input[:1])


def rounded_outside_layers(graph: onnx.GraphProto) -> Iterator[str]:
    """Yields the tensors that an fp16 or int8 graph rounds, though no layer gives or reads them."""
    read_by_layers = {node.input[0] for node in graph.node if node.op_type in WEIGHTED}
    for node in graph.node:
        if node.op_type == "DequantizeLinear" and node.output[0] in read_by_layers:
            read_by_layers.add(node.input[0])
    layer_outputs: set[str] = set()
    for node in graph.node:
        passes_on = node.op_type in (*BETWEEN_LAYERS, "Cast", "QuantizeLinear", "DequantizeLinear")
        if node.op_type in WEIGHTED or (passes_on and layer_outputs.issuperset(operands(node))):
            layer_outputs.update(node.output)
        elif is_rounding(node) and node.output[0] not in read_by_layers:
            yield node.input[0]


def is_rounding(node: onnx.NodeProto) -> bool:
    if node.op_type == "Cast":
        return onnx.helper.get_node_attr_value(node, "to") == onnx.TensorProto.FLOAT16
    return node.op_type == "QuantizeLinear"
