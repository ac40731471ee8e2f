"""The tensors that pass between a model's stages, taken from eager and from each kind of file."""

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..graph.onnx_files import read_onnx
from ..inference.engine import Arrays, Engine
from ..inference.interfaces import file_inputs
from ..inference.torch_engines import Eager, Program, running
from ..nn.region_network import rois_at
from ..nn.transform import size_of
from ..ops.selection import valid_rows


class Pooling(NamedTuple):
    rois: np.ndarray  # [K, 5] in any order: the row of the batch, and the box in the resized pixels
    values: np.ndarray  # [K, C, height, width]


class Trace(NamedTuple):
    resized: np.ndarray  # [B, C, H, W], normalised, and padded unless the first layer does that
    levels: list[np.ndarray]  # those that regions are pooled from
    poolings: list[Pooling]  # of the box stages and then the heads, as far as the file shows them


def eager_trace(eager: Eager, inputs: Arrays) -> Trace:
    model = eager.model
    backbone_calls = []
    poolings = []

    def note_backbone(module: nn.Module, arguments: tuple, features: dict[str, Tensor]) -> None:
        backbone_calls.append((arguments[0].numpy(), _pooled_levels(features, model.roi_heads.box_roi_pool)))

    def note_pooling(module: nn.Module, arguments: tuple, values: Tensor) -> None:
        poolings.append(Pooling(arguments[1].numpy(), values.numpy().copy()))

    hooks = [model.backbone.register_forward_hook(note_backbone)]
    for name, module in model.roi_heads.named_children():
        if name.endswith("_roi_pool"):
            hooks.append(module.register_forward_hook(note_pooling))
    try:
        eager(inputs)
    finally:
        for hook in hooks:
            hook.remove()
    return Trace(*backbone_calls[0], poolings)


def onnx_trace(path: Path, inputs: Arrays, strides: list[int]) -> Trace:
    """Traces a file. Its first convolution reads the resized batch, and a pooler is one RoiAlign for each level."""
    import onnxruntime

    proto, contract = read_onnx(path)
    first_layer = next(node for node in proto.graph.node if node.op_type == "Conv")
    aligns = [node for node in proto.graph.node if node.op_type == "RoiAlign"]
    names = [first_layer.input[0], *(name for node in aligns for name in (*node.input, node.output[0]))]
    names = list(dict.fromkeys(names))
    for name in names:
        proto.graph.output.add().name = name
    session = onnxruntime.InferenceSession(proto.SerializeToString(), providers=["CPUExecutionProvider"])
    values = dict(zip(names, session.run(names, file_inputs(contract, inputs)), strict=True))

    poolings = []
    for start in range(0, len(aligns), len(strides)):
        nodes = aligns[start : start + len(strides)]
        rois = []
        for node, stride in zip(nodes, strides, strict=True):
            _, boxes, rows = (values[name] for name in node.input)
            rois.append(np.column_stack([rows, boxes * stride]))
        poolings.append(Pooling(np.concatenate(rois), np.concatenate([values[node.output[0]] for node in nodes])))
    levels = [values[node.input[0]] for node in aligns[: len(strides)]]
    return Trace(values[first_layer.input[0]], levels, poolings)


def objectness_in(path: Path, engine: Engine, inputs: Arrays) -> list[np.ndarray]:
    """Gives the RPN's logits [B, N] for each level, as the file computes them in this engine's runtime."""
    if not isinstance(engine, Program):
        return _onnx_objectness(path, engine, inputs)
    graph: Any = engine.module
    with running():
        if isinstance(graph, torch.jit.ScriptModule):
            script: Any = graph
            features = script.backbone(_resized_and_padded(script, torch.tensor(inputs["images"]))[1])
            logits, _ = script.rpn.head(list(features.values()))
            return [level.movedim(1, -1).flatten(1).numpy() for level in logits]
        interpreter = torch.fx.Interpreter(graph, garbage_collect_values=False)
        interpreter.run(*_arguments(engine, inputs))
    values: dict[Any, Any] = interpreter.env
    layers = [node for node in values if any("cls_logits.weight" in str(each.target) for each in node.all_input_nodes)]
    return [values[node].permute(0, 2, 3, 1).flatten(1).numpy() for node in layers]


def _onnx_objectness(path: Path, engine: Any, inputs: Arrays) -> list[np.ndarray]:
    """Gives the RPN's logits, which are what the first TopK nodes read."""
    proto, contract = read_onnx(path)
    names = [node.input[0] for node in proto.graph.node if node.op_type == "TopK"][: contract.card.spec.anchors.levels]
    for name in names:
        proto.graph.output.add().name = name
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        copy = Path(folder, "objectness.onnx")
        copy.write_bytes(proto.SerializeToString())
        return list(type(engine)(copy, contract, engine.options).run(names, file_inputs(contract, inputs)).values())


def program_trace(program: Program, inputs: Arrays) -> Trace:
    with running():
        if isinstance(program.module, torch.jit.ScriptModule):
            return _torchscript_trace(program.module, torch.tensor(inputs["images"]))
        return _pt2_trace(program.module, _arguments(program, inputs))


def _arguments(program: Program, inputs: Arrays) -> list[Tensor]:
    own = file_inputs(program.contract, inputs)
    return [torch.tensor(own[name]) for name in program.contract.inputs]


def _torchscript_trace(graph: Any, images: Tensor) -> Trace:
    # Compiled modules take no hooks, so the parts are called in turn, up to the first pooler.
    resized, batch = _resized_and_padded(graph, images)
    features = graph.backbone(batch)
    proposals, valid = graph.rpn(batch, size_of(resized)[None], list(features.values()))
    rois = rois_at(proposals, valid_rows(valid))
    pooler = next(module for module in graph.modules() if module.original_name == "MultiScaleRoIAlign")
    pooling = Pooling(rois.numpy(), pooler(features, rois).numpy())
    return Trace(batch.numpy(), _pooled_levels(features, pooler), [pooling])


def _resized_and_padded(graph: Any, images: Tensor) -> tuple[Tensor, Tensor]:
    resized = graph.transform(images.float().permute(0, 3, 1, 2), graph.min_size, 255.0)
    return resized, graph.transform.pad(resized, resized.size(2), resized.size(3))


def _pt2_trace(graph: Any, tensors: list[Tensor]) -> Trace:
    # Each node records the modules that it was captured in, and a module's last node gives its output.
    interpreter = torch.fx.Interpreter(graph, garbage_collect_values=False)
    interpreter.run(*tensors)
    values: dict[Any, Any] = interpreter.env
    nodes_of: dict[str, list[Any]] = {}
    for node in graph.graph.nodes:
        for key, _ in (node.meta.get("nn_module_stack") or {}).values():
            if isinstance(values.get(node), Tensor):
                nodes_of.setdefault(key, []).append(node)

    def read_by(key: str, rank: int) -> list[np.ndarray]:
        """Gives the tensors of this rank that a module reads and does not compute itself, in order."""
        sources = dict.fromkeys(source for node in nodes_of[key] for source in node.all_input_nodes)
        read = [values[source] for source in sources if source not in nodes_of[key]]
        return [each.numpy() for each in read if isinstance(each, Tensor) and each.ndim == rank]

    poolers = [key for key in nodes_of if key.endswith("roi_pool")]
    poolings = [Pooling(read_by(key, 2)[0], values[nodes_of[key][-1]].numpy()) for key in poolers]
    return Trace(read_by("backbone.body", 4)[0], read_by(poolers[0], 4), poolings)


def _pooled_levels(features: dict[str, Tensor], pooler: Any) -> list[np.ndarray]:
    return [features[name].numpy() for name in pooler.featmap_names]
