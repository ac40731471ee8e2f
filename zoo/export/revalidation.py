"""Validate an existing export against a model rebuilt from its settings and its weights."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..building.load_tensors import load_tensors
from ..checkpoints.checkpoint_files import read_checkpoint_file
from ..checkpoints.state_dicts import State
from ..checkpoints.tensor_checks import without_heads
from ..errors import ZooError
from ..files import PathLike
from ..formats import backend_of, read_contract
from ..graph.contract import Contract
from ..hub.downloads import weights_path
from ..importers.projects import convert_checkpoint
from ..nn.rcnn import RCNN
from ..registry.catalogue import manifests_of
from ..registry.settings import HEADS
from ..registry.state_hash import state_hash
from ..resolving.locate import ModelFile, locate
from ..resolving.resolve import resolve
from ..validation.fp32_graph import UnknownWeights
from ..validation.report import Disagreement
from ..validation.validate import validate
from .options import ValidationOptions
from .writer import Writer


def revalidate(path: Path, against: PathLike | None, options: ValidationOptions) -> dict[str, Any]:
    """Validate a file again and return the report. `against` names its weights, which by default are searched for."""
    contract = read_contract(path)
    stored_report = contract.validation or {}
    if edit := stored_report.get("edit"):
        raise ZooError(
            f"{path}: was exported from an edited model ({edit}), which its settings cannot rebuild. "
            "To validate it again, export that model again."
        )
    labelled, samples = options.load_images(contract.metadata)
    model = RCNN(contract.metadata).eval()
    if against is None:
        _load_recorded_weights(model, path, contract)
    else:
        tensors = _read_tensors(against, contract)
        load_tensors(model, _drop_disabled_heads(contract, tensors), against)
    write_again = Writer(model, backend_of(path)).write
    runs_cpu_graph = contract.passed_cpu_graph is not None
    try:
        report = validate(path, model, samples, options.runtime, labelled, None, runs_cpu_graph, write_again)
    except UnknownWeights:
        # The exporter merges some layers of third-party backbones, so their weights are not among the model's.
        from .onnx_capture import capture_onnx
        from .onnx_presets import weights_of

        weights = weights_of(capture_onnx(model, contract))
        report = validate(path, model, samples, options.runtime, labelled, weights, runs_cpu_graph)
    cpu_graph = report.get("cpu_graph", {})
    if error := cpu_graph.get("error"):
        raise Disagreement(f"in the graph that Predictor rewrites it into for the CPU, {error}")
    return report


def _drop_disabled_heads(contract: Contract, tensors: State) -> State:
    """Drop the tensors of the heads that were switched off for the export."""
    disabled_heads = set(HEADS) - set(contract.metadata.spec.heads)
    return without_heads(tensors, disabled_heads)


def _read_tensors(model: PathLike, contract: Contract) -> State:
    location = locate(model, "safetensors")
    if isinstance(location, ModelFile):
        return convert_checkpoint(read_checkpoint_file(location.path, location.key), contract.metadata.spec)
    tensors = resolve(location, cascade_iou_thresh=contract.metadata.spec.box.cascade_iou_thresh).tensors
    if not tensors:
        raise ZooError(f"{model} describes an architecture, without weights. Name a checkpoint with --against.")
    return tensors


def _load_recorded_weights(model: RCNN, path: Path, contract: Contract) -> None:
    """Find and load the weights whose hash the file records."""
    name = contract.metadata.name
    for source in _likely_checkpoints(path, name):
        try:
            tensors = convert_checkpoint(read_checkpoint_file(source), contract.metadata.spec)
            load_tensors(model, _drop_disabled_heads(contract, tensors), source)
        except ZooError:
            continue
        if state_hash(model.state_dict()) == contract.checkpoint_sha256:
            return
    raise ZooError(f"{path}: its weights are neither beside it nor in the cache. Name them with --against.")


def _likely_checkpoints(path: Path, name: str) -> Iterator[Path]:
    yield path.with_suffix(".safetensors")
    yield from (weights_path(manifest) for manifest in manifests_of(name))
    for pattern in ("*.safetensors", "*.pth", "*.pkl"):
        yield from sorted(path.parent.glob(pattern))
