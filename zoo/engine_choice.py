"""Choosing the variant that runs a MODEL argument or a model."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from .checkpoints.locate import ArchitectureFile, CatalogueModel, Location, ModelFile, locate
from .checkpoints.readers.headers import EXPORTS
from .checkpoints.resolve import ResolvedModel, resolve
from .errors import ZooError, installed, require
from .export.filling import needs_torch, why_not_fillable, write_filled
from .export.model_files import catalogue_file, cpu_graph_verdict
from .inference.engine import Engine, Options
from .inference.onnx_engines import check_runtime, open_onnx
from .registry.catalogue import find_spec
from .registry.spec import Spec

MAX_THREADS = 1024


def open_engine(
    model: Any, options: Options | None = None, trust: bool = False, overrides: dict[str, Any] | None = None
) -> Engine:
    """A name runs as ONNX on the processor. A checkpoint runs eagerly, unless torch is missing or ONNX is asked for."""
    options = options or Options()
    check_runtime(options.runtime)
    if options.threads is not None and not 1 <= options.threads <= MAX_THREADS:
        raise ZooError(f"threads must be 1 or more, and up to {MAX_THREADS}.")
    overrides = dict(overrides or {})
    if overrides.get("weights") == "default":
        del overrides["weights"]
    if isinstance(model, str | os.PathLike):
        model = locate(model, "safetensors" if overrides else "onnx", trust)
    if options.device == "auto" and options.runtime != "openvino":
        options = replace(options, device=_present_accelerator(model, options))
    if isinstance(model, ArchitectureFile) and "weights" not in overrides:
        raise model.lacks_weights()
    if isinstance(model, ModelFile) and model.format in EXPORTS:
        return _open_export(model, options, overrides)
    if overrides and not isinstance(model, Location):
        raise ZooError(f"{', '.join(overrides)}: such keywords go with a name or a checkpoint, not with a built model.")

    is_name = isinstance(model, CatalogueModel)
    prefers_onnx = is_name and options.device in (None, "cpu") and installed("onnx") and installed("onnxruntime")
    wants_onnx = prefers_onnx or options.ask_for_onnx or not installed("torch")
    if is_name and wants_onnx and not overrides and not _threshold_changes(find_spec(model.name), options):
        return open_onnx(catalogue_file(model.name, "onnx"), options)
    if isinstance(model, Location):
        model = resolve(model, **overrides)
    if isinstance(model, ResolvedModel) and wants_onnx:
        reason = why_not_fillable(model)
        if reason is None:
            return _open_filled(model, options)
        if not installed("torch"):
            raise needs_torch(model, reason)
    _check_for_torch("this model", options)
    from .inference.torch_engines import open_eager

    return open_eager(model, options)


def _present_accelerator(model: Any, options: Options) -> str | None:
    """What `auto` stands for. ONNX Runtime chooses its device by provider, and so stays on the processor."""
    is_onnx = isinstance(model, ModelFile) and model.format == "onnx"
    if is_onnx or options.ask_for_onnx or not installed("torch"):
        return None
    from .inference.devices import choose_device

    return str(choose_device("auto"))


def _open_export(file: ModelFile, options: Options, overrides: dict[str, Any]) -> Engine:
    if overrides:
        checkpoint = file.path.with_suffix(".safetensors")
        raise ZooError(
            f"{file.argument}: an exported {file.format} file, whose {', '.join(overrides)} cannot be changed. "
            "Name the model or the checkpoint that it was exported from"
            + (f", such as {checkpoint}." if checkpoint.is_file() else ".")
        )
    if file.format == "onnx":
        return open_onnx(file.path, options)
    _check_for_torch(file.argument, options)
    from .inference.torch_engines import Program

    return Program(file.path, options)


def _check_for_torch(what: str, options: Options) -> None:
    if options.ask_for_onnx:
        raise ZooError("A runtime, providers and session options are for ONNX files. Export the model first.")
    require(f"Running {what}", "torch", "torch", "torchvision")


def _threshold_changes(spec: Spec, options: Options) -> dict[str, float]:
    """What a graph needs in order to run with the options' thresholds. A higher score needs no other graph."""
    changes = {}
    if options.score_threshold is not None and options.score_threshold < spec.box_score_thresh:
        changes["box_score_thresh"] = options.score_threshold
    if options.nms_threshold is not None and options.nms_threshold != spec.box_nms_thresh:
        changes["box_nms_thresh"] = options.nms_threshold
    return changes


def _open_filled(model: ResolvedModel, options: Options) -> Engine:
    """The file is not kept: it takes a second to make, and each setting that was tried would leave another."""
    spec = model.card.spec.override(_threshold_changes(model.card.spec, options))
    model = replace(model, card=replace(model.card, spec=spec))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "model.onnx")
        write_filled(model, path, cpu_graph_verdict(model) if options.may_rewrite else None)
        return open_onnx(path, options)
