"""A helper for adding nodes to an ONNX graph."""

from collections import defaultdict
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Builder:
    """Collect a graph's nodes in topological order. An input is a tensor's name, or values that become a constant.

    New tensors are numbered in the order of the calls, so that order is part of a rewritten graph's fingerprint.
    """

    def __init__(self, graph: onnx.GraphProto, prefix: str) -> None:
        """Index a graph's weights, producers and consumers. The names of new tensors start with `prefix`."""
        self.graph = graph
        self.prefix = prefix
        self.nodes: list[onnx.NodeProto] = []
        self.weights = {tensor.name: tensor for tensor in graph.initializer}
        self.producers = {name: node for node in graph.node for name in node.output}
        self.consumers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self.consumers[name].append(node)
        self._cache: dict[tuple, str] = {}

    def add(self, op: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """Add a node and return its output's name. An identical node that was added before is reused.

        Pass `output` to choose that name, as for a node that replaces one of the graph's.
        """
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        key = (op, *names, output, repr(attributes))
        if key not in self._cache:
            name = f"{self.prefix}.{op}_{len(self._cache)}"
            self.nodes.append(helper.make_node(op, names, [output or name], name, **attributes))
            self._cache[key] = output or name
        return self._cache[key]

    def constant(self, values: Any) -> str:
        """Add a constant and return its name. Integers become int64."""
        array = np.asarray(values)
        key = (array.dtype.str, array.shape, array.tobytes())
        if key not in self._cache:
            self._cache[key] = f"{self.prefix}.constant_{len(self._cache)}"
            self.graph.initializer.append(numpy_helper.from_array(array, self._cache[key]))
        return self._cache[key]

    def int_list(self, *sizes: int | str) -> str:
        """Concatenate integers and one-element tensors into one 1-D tensor."""
        if all(isinstance(size, int) for size in sizes):
            return self.constant(sizes)
        parts = [size if isinstance(size, str) else [size] for size in sizes]
        return self.add("Concat", *parts, axis=0)

    def reshape(self, tensor: str, *sizes: int | str, output: str = "") -> str:
        return self.add("Reshape", tensor, self.int_list(*sizes), output=output)

    def size(self, tensor: str, axis: int) -> str:
        """Return the size of one axis, as a one-element tensor."""
        return self.add("Gather", self.add("Shape", tensor), [axis])

    def ceil_div(self, size: str, divisor: int) -> str:
        return self.add("Div", self.add("Add", size, [divisor - 1]), [divisor])

    def arange(self, *sizes: int | str) -> str:
        """Return a tensor of this shape that holds 0, 1, 2 and so on."""
        count = self.add("ReduceProd", self.int_list(*sizes), keepdims=0)
        return self.reshape(self.add("Range", 0, count, 1), *sizes)

    def only_consumer(self, tensor: str, op: str) -> onnx.NodeProto | None:
        """Return the tensor's consumer, if it has exactly one and that is of the type `op`."""
        consumers = self.consumers[tensor]
        return consumers[0] if len(consumers) == 1 and consumers[0].op_type == op else None

    def is_plain_conv(self, node: onnx.NodeProto, side: int) -> bool:
        """Return whether a node is an ungrouped float32 `side`×`side` convolution that keeps its input's size."""
        if node.op_type != "Conv" or node.input[1] not in self.weights:
            return False
        weight = self.weights[node.input[1]]
        return (
            weight.data_type == onnx.TensorProto.FLOAT
            and weight.dims[2:] == [side, side]
            and attribute(node, "group", 1) == 1
            and attribute(node, "strides", [1, 1]) == attribute(node, "dilations", [1, 1]) == [1, 1]
            and set(attribute(node, "pads", [0])) == {side // 2}
        )

    def channels(self, conv: onnx.NodeProto) -> tuple[int, int]:
        """Return a convolution's numbers of input and output channels."""
        out_channels, in_channels = self.weights[conv.input[1]].dims[:2]
        return in_channels, out_channels


def attribute(node: onnx.NodeProto, name: str, default: Any) -> Any:
    for entry in node.attribute:
        if entry.name == name:
            return helper.get_attribute_value(entry)
    return default
