"""Capturing the graph as a torch program: TorchScript, or its successor `.pt2`."""

import sys
import zipfile
from pathlib import Path

import torch

from ..catalogue.card import KEY
from ..catalogue.contract import Contract, Preset
from ..errors import ZooError
from ..files import atomic
from ..nn.rcnn import RCNN
from .graph import Graph, TunableGraph, example_inputs
from .noise import quiet


def has_torchscript() -> bool:
    return sys.version_info[:2] < (3, 14) and hasattr(torch.jit, "script")


def require_torchscript() -> None:
    if not has_torchscript():
        raise ZooError("TorchScript does not work from Python 3.14 on. Use a .pt2 or .onnx file instead.")


def scripted(model: RCNN, preset: Preset) -> torch.jit.ScriptModule:
    require_torchscript()
    with quiet():
        return torch.jit.script(_graph(model, preset))


def write_torchscript(model: RCNN, contract: Contract, path: Path) -> None:
    with quiet():
        torch.jit.save(scripted(model, contract.preset), path, {KEY: contract.to_json()})


def write_pt2(model: RCNN, contract: Contract, path: Path) -> None:
    inputs, shapes = example_inputs(contract.preset, contract.preset.tunable)
    # Without this setting, torch assumes that no dynamic size is ever 1.
    with quiet(), torch.fx.experimental._config.patch(backed_size_oblivious=True):  # type: ignore[attr-defined]
        program = torch.export.export(_graph(model, contract.preset), inputs, dynamic_shapes=shapes)
        program.example_inputs = None
        for module in program.graph_module.modules():
            for node in module.graph.nodes:
                node.meta.pop("stack_trace", None)  # it holds source paths
        torch.export.save(program, path, extra_files={KEY: contract.to_json()})


def describe_program(path: Path, contract: Contract) -> None:
    """Replaces the description in either kind of archive, and nothing else."""
    with atomic(path) as draft, zipfile.ZipFile(path) as old, zipfile.ZipFile(draft, "w") as new:
        for entry in old.infolist():
            content = contract.to_json() if entry.filename.endswith(f"/extra/{KEY}") else old.read(entry)
            new.writestr(entry.filename, content, entry.compress_type)


def _graph(model: RCNN, preset: Preset) -> torch.nn.Module:
    return (TunableGraph if preset.tunable else Graph)(model, preset)
