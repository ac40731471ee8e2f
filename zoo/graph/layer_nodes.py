"""Select the nodes of a graph that run in reduced precision. Box arithmetic is never among them."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

import onnx

WEIGHTED = ("Conv", "ConvTranspose", "Gemm")
BETWEEN_LAYERS = ("Relu", "Add", "Mul", "MaxPool", "Resize", "HardSwish", "HardSigmoid")


def layer_nodes(graph: onnx.GraphProto, fp32_layers: Sequence[str]) -> Iterator[onnx.NodeProto]:
    """Yield the layers, except those in `Spec.fp32_layers`, and the nodes that read only their outputs."""
    layer_outputs: set[str] = set()
    for node in graph.node:
        if node.op_type in WEIGHTED:
            is_layer = not any(fnmatchcase(node.input[1], f"{key}.*") for key in fp32_layers)
        else:
            is_layer = node.op_type in BETWEEN_LAYERS and layer_outputs.issuperset(operands(node))
        if is_layer:
            layer_outputs.update(node.output)
            yield node


def operands(node: onnx.NodeProto) -> list[str]:
    """Return the inputs that hold activations or weights, as opposed to sizes and scales."""
    return list(node.input if node.op_type in (*WEIGHTED, "Add", "Mul") else node.input[:1])


def quantised_outside_layers(graph: onnx.GraphProto) -> Iterator[str]:
    """Yield the tensors that a graph casts to fp16 or quantises, though they are no layer's input or output."""
    # In int8, a layer reads its quantised input through a DequantizeLinear.
    read_by_layers = {node.input[0] for node in graph.node if node.op_type in WEIGHTED}
    for node in graph.node:
        if node.op_type == "DequantizeLinear" and node.output[0] in read_by_layers:
            read_by_layers.add(node.input[0])
    layer_outputs: set[str] = set()
    for node in graph.node:
        is_pass_through = node.op_type in (*BETWEEN_LAYERS, "Cast", "QuantizeLinear", "DequantizeLinear")
        if node.op_type in WEIGHTED or (is_pass_through and layer_outputs.issuperset(operands(node))):
            layer_outputs.update(node.output)
        elif reduces_precision(node) and node.output[0] not in read_by_layers:
            yield node.input[0]


def reduces_precision(node: onnx.NodeProto) -> bool:
    if node.op_type == "Cast":
        return onnx.helper.get_node_attr_value(node, "to") == onnx.TensorProto.FLOAT16
    return node.op_type == "QuantizeLinear"
