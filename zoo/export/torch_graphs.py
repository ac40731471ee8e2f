"""The module that TorchScript and `torch.export` files hold."""

from typing import Any

import torch

from ..inference.torch_engines import require_torchscript
from ..library_warnings import quiet
from ..nn.rcnn import RCNN
from ..ops.target import forget_freed_builtins
from ..ops.winograd import use_winograd_layers
from ..registry.presets import Preset
from .bf16 import to_bf16
from .graph_module import Graph, TunableGraph


def scripted(model: RCNN, preset: Preset) -> torch.jit.ScriptModule:
    """Compile the model's graph with TorchScript."""
    require_torchscript()
    graph = torch_graph(model, preset)
    graph.roi_heads = graph.roi_heads.new_second_stage()  # whose children are the layers, as TorchScript needs
    if preset.target == "cpu":
        use_winograd_layers(graph)
    forget_freed_builtins(graph)
    with quiet():
        return torch.jit.script(graph)


def torch_graph(model: RCNN, preset: Preset) -> Any:
    """Return the model's graph as an eager module, with the preset's inputs and precision."""
    graph = TunableGraph(model, preset) if preset.tunable else Graph(model, preset)
    if preset.precision == "bf16":
        to_bf16(graph, model._metadata.spec)
    return graph
