"""Capturing the graph as a torch program: TorchScript, or its successor `.pt2`."""

import zipfile
from io import BytesIO
from pathlib import Path
from typing import Any

import torch

from ..checkpoints.headers import is_description_entry
from ..files import atomic
from ..graph.contract import Contract
from ..inference.torch_engines import require_torchscript
from ..library_warnings import quiet
from ..nn.rcnn import RCNN
from ..ops.target import forget_freed_builtins
from ..ops.winograd import use_winograd_layers
from ..registry.documents import KEY
from ..registry.presets import Preset
from .bf16 import to_bf16
from .graph_module import Graph, TunableGraph, example_inputs


def scripted(model: RCNN, preset: Preset) -> torch.jit.ScriptModule:
    require_torchscript()
    graph = _graph(model, preset)
    graph.roi_heads = graph.roi_heads.second_stage()  # compiled code cannot put the parts together for each call
    if preset.target == "cpu":
        use_winograd_layers(graph)
    forget_freed_builtins(graph)
    with quiet():
        return torch.jit.script(graph)


def write_torchscript(model: RCNN, contract: Contract, path: Path) -> None:
    archive = BytesIO()
    with quiet():
        torch.jit.save(scripted(model, contract.preset), archive, {KEY: contract.to_json()})
    _write_archive(archive, contract, path)


def write_pt2(model: RCNN, contract: Contract, path: Path) -> None:
    inputs, shapes = example_inputs(contract)
    # Without this setting, torch assumes that no dynamic size is ever 1.
    with quiet(), torch.fx.experimental._config.patch(backed_size_oblivious=True):  # type: ignore[attr-defined]
        program = torch.export.export(_graph(model, contract.preset), inputs, dynamic_shapes=shapes)
        program.example_inputs = None
        for module in program.graph_module.modules():
            for node in module.graph.nodes:
                node.meta.pop("stack_trace", None)  # it holds source paths
        archive = BytesIO()
        torch.export.save(program, archive, extra_files={KEY: contract.to_json()})
    _write_archive(archive, contract, path)


def replace_description(path: Path, contract: Contract) -> None:
    """Replaces the description in either kind of archive, and nothing else."""
    _write_archive(BytesIO(path.read_bytes()), contract, path)


def _write_archive(archive: BytesIO, contract: Contract, path: Path) -> None:
    # torch's own writer aborts the process on a full disk, and on Windows cannot open a path with accents.
    with atomic(path) as draft, zipfile.ZipFile(archive) as old, zipfile.ZipFile(draft, "w") as new:
        for entry in old.infolist():
            if entry.filename.endswith(".debug_pkl"):  # it holds the source files' paths and text
                continue
            content = contract.to_json() if is_description_entry(entry.filename) else old.read(entry)
            new.writestr(entry.filename, content, entry.compress_type)


def _graph(model: RCNN, preset: Preset) -> Any:
    graph = TunableGraph(model, preset) if preset.tunable else Graph(model, preset)
    if preset.precision == "bf16":
        to_bf16(graph)
    return graph
