"""The last step of a pass over an ONNX graph."""

from collections.abc import Sequence

import onnx


def replace_nodes(graph: onnx.GraphProto, nodes: Sequence[onnx.NodeProto]) -> None:
    """Replace the graph's nodes with these, in topological order, and drop unused nodes and initializers."""
    needed = {port.name for port in graph.output}
    kept = []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(node)
    # Only the nodes are copied. protobuf would keep each further copy of the weights for as long as the graph lives.
    in_order = onnx.GraphProto(node=kept[::-1])
    del graph.node[:], graph.value_info[:]
    graph.node.extend(in_order.node)
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in needed:
            del graph.initializer[index]
