"""Half precision for the layers.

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
    """Has each layer read and write `NAME.fp16`, in place, with casts where it meets the rest of the graph."""
    layers = {node.name for node in layer_nodes(graph, spec.fp32_layers("fp16"))}
    weights = {tensor.name: tensor for tensor in graph.initializer}
    halved: set[str] = set()
    nodes = []
    for node in graph.node:
        if node.name not in layers:
            nodes.append(node)
            continue
        for index, name in enumerate(operands(node)):
            node.input[index] = f"{name}.fp16"
            if name in halved:
                continue
            halved.add(name)
            if name in weights:
                values = numpy_helper.to_array(weights[name]).astype(np.float16)
                graph.initializer.append(numpy_helper.from_array(values, f"{name}.fp16"))
            else:
                nodes.append(helper.make_node("Cast", [name], [f"{name}.fp16"], f"{name}.fp16", to=TensorProto.FLOAT16))
        output = node.output[0]
        node.output[0] = f"{output}.fp16"
        halved.add(output)
        nodes.append(node)
        nodes.append(helper.make_node("Cast", [f"{output}.fp16"], [output], f"{output}.fp32", to=TensorProto.FLOAT))
    replace_nodes(graph, nodes)
