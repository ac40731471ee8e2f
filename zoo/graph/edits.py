"""The last step of a pass over an ONNX graph."""

from collections.abc import Iterator, Sequence

import onnx


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    """Yield the graphs inside a node, such as a Loop's body."""
    return (attribute.g for attribute in node.attribute if attribute.type == onnx.AttributeProto.GRAPH)


def replace_nodes(graph: onnx.GraphProto, nodes: Sequence[onnx.NodeProto]) -> None:
    """Replace the graph's nodes with these, in topological order, and drop unused nodes and initializers."""
    needed = {port.name for port in graph.output}
    kept = []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            for body in subgraphs(node):  # which may read any tensor around it
                needed.update(name for inner in body.node for name in inner.input)
            kept.append(node)
    # Only the nodes are copied. protobuf would keep each further copy of the weights for as long as the graph lives.
    in_order = onnx.GraphProto(node=kept[::-1])
    del graph.node[:], graph.value_info[:]
    graph.node.extend(in_order.node)
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in needed:
            del graph.initializer[index]
