"""The last step of a pass over an ONNX graph."""

from collections.abc import Sequence

import onnx


def replace_nodes(graph: onnx.GraphProto, nodes: Sequence[onnx.NodeProto]) -> None:
    """Gives the graph these nodes, which are in running order, and drops the nodes and tensors that nothing reads."""
    needed = {port.name for port in graph.output}
    kept = []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(node)
    tensors = [tensor for tensor in graph.initializer if tensor.name in needed]
    graph.CopyFrom(onnx.helper.make_graph(kept[::-1], graph.name, graph.input, graph.output, tensors))
