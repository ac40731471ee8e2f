"""Build an ordinary ONNX graph from a template, whose weights, sizes, thresholds and limits are all inputs."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..errors import ZooError
from ..registry.settings import HEADS
from ..registry.spec import Spec
from .contract import THRESHOLDS, Contract
from .edits import replace_nodes
from .norm_folding import NORM_TENSORS, folded
from .template_settings import COUNTS, NORMALISING_NODES, SIZES, THRESHOLD_INPUTS

LAYOUT_KEY = "rcnn_zoo_layout"
HEAD_NORM_EPS = 1e-5  # `bn_eps` is the backbone's
MAX_FOLDED_SIZE = 1024  # elements. A runtime folds larger constants when it loads the file, which keeps that small.


class Layout(NamedTuple):
    """The state dict that a template accepts."""

    shapes: dict[str, list[int]]
    norms: dict[str, str]  # for each convolution, the batch norm that is folded into it


def layout_for(template: onnx.ModelProto, spec: Spec) -> Layout:
    """Return the layout of the state dict that a template accepts, for a model's heads and numbers of classes."""
    text = next(entry.value for entry in template.metadata_props if entry.key == LAYOUT_KEY)
    stored = json.loads(text)
    unused = tuple(f"roi_heads.{head}_" for head in HEADS if head not in spec.heads)
    shapes = {}
    for key, shape in stored["shapes"].items():
        if not key.startswith(unused):
            shapes[key] = [_resolve_size(size, spec) for size in shape]
    norms = {conv: norm for conv, norm in stored["norms"].items() if not conv.startswith(unused)}
    return Layout(shapes, norms)


def _resolve_size(size: int | list, spec: Spec) -> int:
    """Resolve a stored size: a number, or a count's name and its factor, such as ["num_classes", 4]."""
    if isinstance(size, int):
        return size
    count, factor = size
    return spec.counts[count] * factor


def fold_norms(tensors: dict[str, np.ndarray], layout: Layout, spec: Spec) -> None:
    """Fold each batch norm into its convolution, in place."""
    for conv, norm in layout.norms.items():
        values = {part: tensors[f"{norm}.{part}"].astype(np.float32) for part in NORM_TENSORS}
        eps = spec.backbone.bn_eps if norm.startswith("backbone.body.") else HEAD_NORM_EPS
        if not (values["running_var"] + eps > 0).all():
            raise ZooError(f"{norm} has a variance of 0, so these weights need a bn_eps above {eps}.")
        weight, bias = f"{conv}.weight", f"{conv}.bias"
        tensors[weight], tensors[bias] = folded(tensors[weight], tensors.get(bias), values, eps)


def apply_settings(template: onnx.ModelProto, contract: Contract) -> list[str]:
    """Apply the contract's settings and outputs to a template, in place. Return the names of the weights it needs."""
    graph = template.graph
    spec = contract.metadata.spec
    settings = spec.to_dict()
    _set_normalisation(graph, settings)

    integers = {key: settings[key] for key in (*SIZES, *COUNTS)}
    integers["min_size"] = spec.transform.min_size[-1]
    constants: dict[str, Any] = {key: np.array(value, np.int64) for key, value in integers.items()}
    for key, name in THRESHOLD_INPUTS.items():
        constants[name] = np.array(settings[key], np.float32)
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    weight_names = [port.name for port in graph.input if port.name != "images" and port.name not in constants]

    images, *outputs = [_value_info(name, *port) for name, port in contract.declared_signature().items()]
    del graph.input[:], graph.output[:], template.metadata_props[:]
    graph.input.append(images)
    graph.output.extend(outputs)
    if spec.box.class_agnostic_nms:
        _make_nms_class_agnostic(graph)
    if spec.box.scoring == "sigmoid":
        _use_sigmoid_scores(graph)
    replace_nodes(graph, graph.node)  # drops the heads that are not among the outputs
    _fold_constants(template)
    used = {name for node in graph.node for name in node.input}
    return [name for name in weight_names if name in used]


def _set_normalisation(graph: onnx.GraphProto, settings: dict[str, Any]) -> None:
    """Replace the constants for the mean and the standard deviation [C, 1, 1], scaled for pixels from 0 to 255."""
    shape = [settings["in_channels"], 1, 1]
    constants = {tensor.name: tensor for tensor in graph.initializer if tensor.dims == shape}
    for key, op in NORMALISING_NODES.items():
        operands = [node.input[1] for node in graph.node if node.op_type == op]
        (name,) = [operand for operand in operands if operand in constants]
        values = np.array(settings[key], np.float32)[:, None, None] * np.float32(255)
        constants[name].CopyFrom(numpy_helper.from_array(values, name))


def _make_nms_class_agnostic(graph: onnx.GraphProto) -> None:
    # The last NMS reads boxes with a per-class offset added. Bypass that addition.
    nms = [node for node in graph.node if node.op_type == "NonMaxSuppression"][-1]
    addition = next(node for node in graph.node if nms.input[0] in node.output)
    assert addition.op_type == "Add"
    nms.input[0] = addition.input[0]


def _use_sigmoid_scores(graph: onnx.GraphProto) -> None:
    # The classes' softmax is the first after the RPN's NMS. Those before it are a transformer's.
    nodes = [node for node in graph.node if node.op_type in ("NonMaxSuppression", "Softmax")]
    rpn_nms_index = [node.op_type for node in nodes].index("NonMaxSuppression")
    softmax = nodes[rpn_nms_index + 1]
    assert softmax.op_type == "Softmax"
    softmax.op_type = "Sigmoid"
    del softmax.attribute[:]


def _value_info(name: str, dtype: str, shape: list) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def _fold_constants(model: onnx.ModelProto) -> None:
    """Precompute whatever depends only on the settings. Some runtimes need a TopK's k, for example, as a constant."""
    graph = model.graph
    # As in any export, the two thresholds stay separate tensors, which validation can change. "" is an omitted input.
    constant_names = {"", *(tensor.name for tensor in graph.initializer)} - set(THRESHOLDS)
    constant_nodes = []
    for node in graph.node:
        if constant_names.issuperset(node.input):
            constant_names.update(node.output)
            constant_nodes.append(node)
    values = _evaluate(constant_nodes, model)
    small = {name: value for name, value in values.items() if value.size <= MAX_FOLDED_SIZE}
    kept_nodes = [node for node in graph.node if not small.keys() >= set(node.output)]
    still_computed = {name for node in kept_nodes for name in node.output}
    for name, value in small.items():
        if name not in still_computed:
            graph.initializer.append(numpy_helper.from_array(value, name))
    replace_nodes(graph, kept_nodes)


def _evaluate(nodes: list[onnx.NodeProto], model: onnx.ModelProto) -> Mapping[str, np.ndarray]:
    """Run nodes that read only the model's initializers, and return their outputs by name."""
    import onnxruntime

    names = [name for node in nodes for name in node.output]
    outputs = [onnx.ValueInfoProto(name=name) for name in names]
    graph = helper.make_graph(nodes, "constants", [], outputs, model.graph.initializer)
    part = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3  # it would list each tensor that these nodes do not read
    session = onnxruntime.InferenceSession(part.SerializeToString(), options, ["CPUExecutionProvider"])
    return dict(zip(names, session.run(names, {}), strict=True))
