"""Making an ordinary ONNX graph of a template, whose tensors, sizes, thresholds and caps are all inputs."""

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
MAX_CONSTANT = 1024  # values. A runtime computes larger ones when it loads the file, which so stays small.


class Layout(NamedTuple):
    """The state dict that a template takes."""

    shapes: dict[str, list[int]]
    norms: dict[str, str]  # for each convolution, the batch norm that is folded into it


def layout_for(template: onnx.ModelProto, spec: Spec) -> Layout:
    """Gives the state dict that a template takes. A stored size is a number, or a count's name and its factor."""
    stored = json.loads(next(entry.value for entry in template.metadata_props if entry.key == LAYOUT_KEY))
    unused = tuple(f"roi_heads.{head}_" for head in HEADS if head not in spec.heads)
    shapes = {}
    for key, shape in stored["shapes"].items():
        if not key.startswith(unused):
            shapes[key] = [size if isinstance(size, int) else spec.counts[size[0]] * size[1] for size in shape]
    return Layout(shapes, {conv: norm for conv, norm in stored["norms"].items() if not conv.startswith(unused)})


def fold_norms(tensors: dict[str, np.ndarray], layout: Layout, spec: Spec) -> None:
    """Has each convolution take over the work of its batch norm, in place."""
    for conv, norm in layout.norms.items():
        values = {part: tensors[f"{norm}.{part}"].astype(np.float32) for part in NORM_TENSORS}
        eps = spec.backbone.bn_eps if norm.startswith("backbone.body.") else HEAD_NORM_EPS
        if not (values["running_var"] + eps > 0).all():
            raise ZooError(f"{norm} has a variance of 0, so these weights need a bn_eps above {eps}.")
        weight, bias = f"{conv}.weight", f"{conv}.bias"
        tensors[weight], tensors[bias] = folded(tensors[weight], tensors.get(bias), values, eps)


def set_up(template: onnx.ModelProto, contract: Contract) -> list[str]:
    """Gives the template the contract's settings and outputs, in place. Returns the tensors that it still lacks."""
    graph = template.graph
    spec = contract.card.spec
    values = spec.to_dict()
    _set_normalisation(graph, values)
    numbers = {key: values[key] for key in (*SIZES, *COUNTS)} | {"min_size": spec.transform.min_size[-1]}
    settings: dict[str, Any] = {key: np.array(number, np.int64) for key, number in numbers.items()}
    settings |= {name: np.array(values[key], np.float32) for key, name in THRESHOLD_INPUTS.items()}
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in settings.items())
    open_inputs = [port.name for port in graph.input if port.name != "images" and port.name not in settings]

    ports = [_port(name, *signature) for name, signature in contract.declared_signature().items()]
    del graph.input[:], graph.output[:], template.metadata_props[:]
    graph.input.append(ports[0])
    graph.output.extend(ports[1:])
    if spec.box.class_agnostic_nms:
        _let_classes_compete(graph)
    if spec.box.scoring == "sigmoid":
        _score_classes_apart(graph)
    replace_nodes(graph, graph.node)  # which drops the heads that are not wanted
    _fold_constants(template)
    read = {name for node in graph.node for name in node.input}
    return [name for name in open_inputs if name in read]


def _set_normalisation(graph: onnx.GraphProto, settings: dict[str, Any]) -> None:
    """Replaces the two constants with a value for each channel, which are for pixels up to 255."""
    constants = {tensor.name: tensor for tensor in graph.initializer if tensor.dims == [settings["in_channels"], 1, 1]}
    for key, op in NORMALISING_NODES.items():
        (name,) = [node.input[1] for node in graph.node if node.op_type == op and node.input[1] in constants]
        values = np.array(settings[key], np.float32)[:, None, None] * np.float32(255)
        constants[name].CopyFrom(numpy_helper.from_array(values, name))


def _let_classes_compete(graph: onnx.GraphProto) -> None:
    # The last NMS reads boxes to which an offset for each class was added. It now reads the boxes themselves.
    nms = [node for node in graph.node if node.op_type == "NonMaxSuppression"][-1]
    addition = next(node for node in graph.node if nms.input[0] in node.output)
    assert addition.op_type == "Add"
    nms.input[0] = addition.input[0]


def _score_classes_apart(graph: onnx.GraphProto) -> None:
    # The classes' softmax is the first after the RPN's NMS. Those before it are a transformer's.
    nodes = [node for node in graph.node if node.op_type in ("NonMaxSuppression", "Softmax")]
    softmax = nodes[[node.op_type for node in nodes].index("NonMaxSuppression") + 1]
    assert softmax.op_type == "Softmax"
    softmax.op_type = "Sigmoid"
    del softmax.attribute[:]


def _port(name: str, dtype: str, shape: list) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def _fold_constants(model: onnx.ModelProto) -> None:
    """Computes what follows from the settings alone. Some runtimes need a TopK's k, for one, as a constant."""
    graph = model.graph
    # As in any export, the two thresholds stay tensors of their own, which validation can change.
    constant = {"", *(tensor.name for tensor in graph.initializer)} - set(THRESHOLDS)
    nodes = []
    for node in graph.node:
        if constant.issuperset(node.input):
            constant.update(node.output)
            nodes.append(node)
    values = _outputs_of(nodes, model)
    small = {name: value for name, value in values.items() if value.size <= MAX_CONSTANT}
    others = [node for node in graph.node if not small.keys() >= set(node.output)]
    computed = {name for node in others for name in node.output}
    graph.initializer.extend(numpy_helper.from_array(small[name], name) for name in small if name not in computed)
    replace_nodes(graph, others)


def _outputs_of(nodes: list[onnx.NodeProto], model: onnx.ModelProto) -> Mapping[str, np.ndarray]:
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
