"""Check a file's graph, and the outputs that it returns, against the contract."""

from collections.abc import Iterator

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ..errors import first_line
from ..graph.builder import attribute
from ..graph.contract import PER_IMAGE, Contract, top_k_warnings
from ..graph.edits import subgraphs
from ..graph.external_data import without_weights
from ..graph.tensorrt import tensorrt_faults
from ..inference.engine import Arrays
from ..text import plural


def graph_faults(model: onnx.ModelProto, contract: Contract) -> Iterator[str]:
    """Describe each way in which an ONNX graph breaks the contract."""
    graph = model.graph
    if any(tensor.data_location == TensorProto.EXTERNAL for tensor in graph.initializer):
        yield "its weights are in another file"
    checkable = without_weights(model)
    try:
        onnx.checker.check_model(checkable)
        graph = onnx.shape_inference.infer_shapes(checkable).graph
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        yield f"it is not valid ONNX: {first_line(error)}"
    opsets = {opset.domain: opset.version for opset in model.opset_import}
    if opsets != {"": contract.preset.opset}:
        yield f"it uses the opsets {opsets}, not {contract.preset.opset}"
    ports = [(port.name, _signature(port)) for port in (*model.graph.input, *model.graph.output)]
    expected_ports = list(contract.declared_signature().items())
    if ports != expected_ports:
        unexpected = [port for port in ports if port not in expected_ports]
        yield f"it declares {unexpected or ports}, where the contract has {expected_ports}"

    if contract.preset.target == "tensorrt":
        yield from tensorrt_faults(graph)
    yield from _control_flow_faults(graph, contract)
    types = [info.type.tensor_type.elem_type for info in graph.value_info]
    types += [tensor.data_type for tensor in graph.initializer]
    if TensorProto.DOUBLE in types:
        yield "it holds float64 values"

    shapes = {info.name: _signature(info)[1] for info in graph.value_info}
    if contract.preset.is_edge:
        shapes |= {port.name: _signature(port)[1] for port in graph.output}
        for node in graph.node:
            sizes = [size for name in node.output for size in shapes.get(name, ["unknown"])]
            if not all(isinstance(size, int) for size in sizes):
                yield f"the shape of a {node.op_type}'s output is not fixed, as the target edge needs"
    for node, k in _top_ks(graph):
        shape = shapes.get(node.input[0])
        if k is None:
            yield "a TopK's k is not a constant"
        elif shape:
            length = shape[attribute(node, "axis", -1)]
            if isinstance(length, int) and k > length:  # a dynamic length is tested by running the strip image
                yield f"a TopK takes {k} of {length} values"


def _control_flow_faults(graph: onnx.GraphProto, contract: Contract) -> Iterator[str]:
    """Describe each branch, loop or sequence. Only an NMS of rotated boxes may loop, and only over plain operators."""
    spec = contract.metadata.spec
    nodes = list(graph.node)
    if spec.geometry.is_rotated and not contract.preset.is_edge:
        num_nms = 1 + (spec.box.final_nms_thresh < 1)
        for loop in [node for node in nodes if node.op_type == "Loop"][-num_nms:]:
            nodes.remove(loop)
            nodes += [node for body in subgraphs(loop) for node in body.node]
    for node in nodes:
        if node.op_type in ("If", "Loop", "Scan") or "Sequence" in node.op_type:
            yield f"it holds a node of type {node.op_type}"


def graph_warnings(model: onnx.ModelProto) -> list[str]:
    constant_ks = [k for _, k in _top_ks(model.graph) if k is not None]
    return top_k_warnings(max(constant_ks, default=0))


def output_faults(outputs: Arrays, images: np.ndarray, contract: Contract) -> Iterator[str]:
    """Describe each way in which the outputs for a batch of images [B, H, W, C] break the contract."""
    signature = contract.signature(*images.shape[:3])
    for name, values in outputs.items():
        actual = str(values.dtype), list(values.shape)
        if actual != signature[name]:
            yield f"{name} is {actual}, not {signature[name]}"
            return
    is_padding = np.arange(outputs["scores"].shape[1]) >= outputs["num_detections"][:, None]  # [B, D]
    for name, values in outputs.items():
        if not np.isfinite(values).all():
            yield f"{name} holds NaN or infinity"
        if name not in PER_IMAGE and values[is_padding].any():
            yield f"{name} is not zero past num_detections"
    num_classes = contract.metadata.spec.num_classes
    if outputs["labels"].max() >= num_classes:
        classes = plural(num_classes, "class", "classes")
        yield f"it gives the label {outputs['labels'].max()}, but has names for {classes}"
    if (np.diff(outputs["scores"]) > 0).any():
        yield "the scores are not in order"


def _signature(port: onnx.ValueInfoProto) -> tuple[str, list]:
    tensor = port.type.tensor_type
    dtype = str(helper.tensor_dtype_to_np_dtype(tensor.elem_type)) if tensor.elem_type else ""
    return dtype, [dim.dim_value if dim.HasField("dim_value") else dim.dim_param for dim in tensor.shape.dim]


def _top_ks(graph: onnx.GraphProto) -> Iterator[tuple[onnx.NodeProto, int | None]]:
    """Yield each TopK node with its k, or with None if k is computed."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "TopK":
            k = constants.get(node.input[1])
            yield node, None if k is None else numpy_helper.to_array(k).item()
