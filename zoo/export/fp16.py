"""Conversion of an ONNX graph's layers to fp16.

ONNX Runtime's `convert_float_to_float16` is not used. It passes fp16 between the nodes that it keeps in fp32, which
moved a box by 106 px in an image of 3000×4000. Its clean-up of those casts also merges a cast to integers with the
cast back, and so drops the rounding of pasted masks: their IoU with fp32's was 0.95 on 40 px objects, and here is 1.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ..graph.edits import replace_nodes
from ..graph.layer_nodes import layer_nodes, operands
from ..registry.spec import Spec


def to_fp16(graph: onnx.GraphProto, spec: Spec) -> None:
    """Make each layer read and write tensors named `NAME.fp16`, in place, with casts to and from the other nodes."""
    layers = {node.name for node in layer_nodes(graph, spec.fp32_layers("fp16"))}
    weights = {tensor.name: tensor for tensor in graph.initializer}
    converted: set[str] = set()  # the tensors that have an fp16 version
    nodes = []
    for node in graph.node:
        if node.name not in layers:
            nodes.append(node)
            continue
        for index, name in enumerate(operands(node)):
            fp16_name = f"{name}.fp16"
            node.input[index] = fp16_name
            if name in converted:
                continue
            converted.add(name)
            if name in weights:
                values = numpy_helper.to_array(weights[name]).astype(np.float16)
                graph.initializer.append(numpy_helper.from_array(values, fp16_name))
            else:
                nodes.append(helper.make_node("Cast", [name], [fp16_name], fp16_name, to=TensorProto.FLOAT16))
        output = node.output[0]
        fp16_output = f"{output}.fp16"
        node.output[0] = fp16_output
        converted.add(output)
        nodes.append(node)
        nodes.append(helper.make_node("Cast", [fp16_output], [output], f"{output}.fp32", to=TensorProto.FLOAT))
    replace_nodes(graph, nodes)
