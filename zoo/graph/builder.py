"""Writing new nodes into a graph."""

from collections import defaultdict
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Builder:
    """Collects a graph's nodes in running order. An input is a tensor's name, or numbers that become a constant."""

    def __init__(self, graph: onnx.GraphProto, prefix: str) -> None:
        """Starts from a graph. The names of new tensors start with `prefix`."""
        self.graph = graph
        self.prefix = prefix
        self.nodes: list[onnx.NodeProto] = []
        self.weights = {tensor.name: tensor for tensor in graph.initializer}
        self.producers = {name: node for node in graph.node for name in node.output}
        self.readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self.readers[name].append(node)
        self._known: dict[tuple, str] = {}

    def add(self, op: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """Gives the output's name. Without a name of its own, what was computed before is used again."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        key = (op, *names, output, repr(attributes))
        if key not in self._known:
            name = f"{self.prefix}.{op}_{len(self._known)}"
            self.nodes.append(helper.make_node(op, names, [output or name], name, **attributes))
            self._known[key] = output or name
        return self._known[key]

    def constant(self, values: Any) -> str:
        """Adds a constant and gives its name. Whole numbers become int64."""
        array = np.asarray(values)
        key = (array.dtype.str, array.shape, array.tobytes())
        if key not in self._known:
            self._known[key] = f"{self.prefix}.constant_{len(self._known)}"
            self.graph.initializer.append(numpy_helper.from_array(array, self._known[key]))
        return self._known[key]

    def numbers(self, *sizes: int | str) -> str:
        """Gives one list, from plain numbers and tensors that each hold one."""
        if all(isinstance(size, int) for size in sizes):
            return self.constant(sizes)
        return self.add("Concat", *(size if isinstance(size, str) else [size] for size in sizes), axis=0)

    def reshape(self, tensor: str, *sizes: int | str, output: str = "") -> str:
        return self.add("Reshape", tensor, self.numbers(*sizes), output=output)

    def size(self, tensor: str, axis: int) -> str:
        return self.add("Gather", self.add("Shape", tensor), [axis])

    def divided_up(self, size: str, divisor: int) -> str:
        return self.add("Div", self.add("Add", size, [divisor - 1]), [divisor])

    def counting(self, *sizes: int | str) -> str:
        """Gives a tensor of this shape that holds 0, 1, 2 and so on."""
        count = self.add("ReduceProd", self.numbers(*sizes), keepdims=0)
        return self.reshape(self.add("Range", 0, count, 1), *sizes)

    def only_reader(self, tensor: str, op: str) -> onnx.NodeProto | None:
        """Gives the node of this type that reads the tensor, if no other does."""
        readers = self.readers[tensor]
        return readers[0] if len(readers) == 1 and readers[0].op_type == op else None

    def is_plain_conv(self, node: onnx.NodeProto, side: int) -> bool:
        """Tells whether a node is a convolution with float32 filters of this side that keeps its input's size."""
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
        """Gives the numbers of channels that a convolution reads and writes."""
        outputs, inputs = self.weights[conv.input[1]].dims[:2]
        return inputs, outputs


def attribute(node: onnx.NodeProto, name: str, default: Any) -> Any:
    return next((helper.get_attribute_value(each) for each in node.attribute if each.name == name), default)
