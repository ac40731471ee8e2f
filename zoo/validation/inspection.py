"""Checking a file's graph, and what it returns, against the contract."""

from collections.abc import Iterator

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ..errors import first_line
from ..graph.contract import PER_IMAGE, Contract, top_k_warnings
from ..graph.tensorrt import tensorrt_faults
from ..inference.engine import Arrays


def graph_faults(model: onnx.ModelProto, contract: Contract) -> Iterator[str]:
    graph = model.graph
    if any(tensor.data_location == TensorProto.EXTERNAL for tensor in graph.initializer):
        yield "its weights are in another file"
    try:
        onnx.checker.check_model(model)
        graph = onnx.shape_inference.infer_shapes(model).graph
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        yield f"it is not valid ONNX: {first_line(error)}"
    opsets = {each.domain: each.version for each in model.opset_import}
    if opsets != {"": contract.preset.opset}:
        yield f"it uses the opsets {opsets}, not {contract.preset.opset}"
    ports = [(port.name, _signature(port)) for port in (*model.graph.input, *model.graph.output)]
    wanted = list(contract.declared_signature().items())
    if ports != wanted:
        yield f"it declares {[port for port in ports if port not in wanted] or ports}, where the contract has {wanted}"

    if contract.preset.target == "tensorrt":
        yield from tensorrt_faults(graph)
    for node in graph.node:
        if node.op_type in ("If", "Loop", "Scan") or "Sequence" in node.op_type:
            yield f"it holds a node of type {node.op_type}"
    types = [each.type.tensor_type.elem_type for each in graph.value_info] + [t.data_type for t in graph.initializer]
    if TensorProto.DOUBLE in types:
        yield "it holds float64 values"
    shapes = {each.name: _signature(each)[1] for each in graph.value_info}
    if contract.preset.is_edge:
        shapes |= {port.name: _signature(port)[1] for port in graph.output}
        for node in graph.node:
            if not all(isinstance(size, int) for name in node.output for size in shapes.get(name, ["unknown"])):
                yield f"the shape of a {node.op_type}'s output is not fixed, as the target edge needs"
    for node, k in _top_ks(graph):
        axis = next((each.i for each in node.attribute if each.name == "axis"), -1)
        shape = shapes.get(node.input[0])
        if k is None:
            yield "a TopK's k is not a constant"
        elif shape and isinstance(shape[axis], int) and k > shape[axis]:  # the strip tries those of a dynamic size
            yield f"a TopK takes {k} of {shape[axis]} values"


def graph_warnings(model: onnx.ModelProto) -> list[str]:
    return top_k_warnings(max((k or 0 for _, k in _top_ks(model.graph)), default=0))


def output_faults(outputs: Arrays, images: np.ndarray, contract: Contract) -> Iterator[str]:
    signature = contract.signature(*images.shape[:3])
    for name, values in outputs.items():
        given = str(values.dtype), list(values.shape)
        if given != signature[name]:
            yield f"{name} is {given}, not {signature[name]}"
            return
    padding = np.arange(outputs["scores"].shape[1]) >= outputs["num_detections"][:, None]
    for name, values in outputs.items():
        if not np.isfinite(values).all():
            yield f"{name} holds NaN or infinity"
        if name not in PER_IMAGE and values[padding].any():
            yield f"{name} is not zero past num_detections"
    num_classes = contract.card.spec.num_classes
    if outputs["labels"].max() >= num_classes:
        yield f"it gives the label {outputs['labels'].max()}, but has names for {num_classes} classes"
    if (np.diff(outputs["scores"]) > 0).any():
        yield "the scores are not in order"


def _signature(port: onnx.ValueInfoProto) -> tuple[str, list]:
    tensor = port.type.tensor_type
    dtype = str(helper.tensor_dtype_to_np_dtype(tensor.elem_type)) if tensor.elem_type else ""
    return dtype, [dim.dim_value if dim.HasField("dim_value") else dim.dim_param for dim in tensor.shape.dim]


def _top_ks(graph: onnx.GraphProto) -> Iterator[tuple[onnx.NodeProto, int | None]]:
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "TopK":
            yield node, numpy_helper.to_array(constants[node.input[1]]).item() if node.input[1] in constants else None
