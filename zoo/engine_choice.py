"""Choosing the engine that runs a MODEL argument or a model.

An exported file runs as what it is, and a model object runs eagerly. A name or a checkpoint runs in the runtime that
is asked for. By default that is ONNX Runtime, or torch if its file would have to be exported or the device is a GPU.
"""

import os
from dataclasses import replace
from typing import Any

from .errors import ZooError, installed, require, unknown
from .export.filling import why_not_fillable
from .export.model_files import model_file
from .formats import backends, open_file
from .inference.engine import Engine, Options
from .registry.catalogue import find_spec
from .registry.spec import Spec
from .resolving.locate import ArchitectureFile, CatalogueModel, Location, ModelFile, locate
from .resolving.resolve import ResolvedModel, resolve


def open_engine(
    model: Any, options: Options | None = None, trust: bool = False, overrides: dict[str, Any] | None = None
) -> Engine:
    """Opens the engine for what `Predictor` takes. `overrides` are the keywords of `create_model`."""
    options = options or Options()
    runtimes = [name for backend in backends().values() for name in backend.runtimes] + ["torch"]
    if options.runtime not in (None, *runtimes):
        raise unknown("runtime", options.runtime, runtimes)
    overrides = dict(overrides or {})
    if overrides.get("weights") == "default":
        del overrides["weights"]
    if isinstance(model, str | os.PathLike):
        wants_checkpoint = overrides or options.runtime == "torch"
        model = locate(model, "safetensors" if wants_checkpoint else "onnx", trust)
    if options.device == "auto" and options.runtime != "openvino":
        options = replace(options, device=_present_accelerator(model, options))
    if isinstance(model, ArchitectureFile) and "weights" not in overrides:
        raise model.lacks_weights()
    if isinstance(model, ModelFile) and model.backend:
        return _open_export(model, options, overrides)
    _check_runs_without_export(options.runtime)
    if overrides and not isinstance(model, Location):
        raise ZooError(f"{', '.join(overrides)}: such keywords go with a name or a checkpoint, not with a built model.")
    if not isinstance(model, Location | ResolvedModel):
        return _open_in_torch(model, options)

    # A plain name stays unresolved, so that its file comes from the cache without its weights being read.
    is_plain = isinstance(model, CatalogueModel) and not overrides | _threshold_changes(find_spec(model.name), options)
    if isinstance(model, Location) and not is_plain:
        model = resolve(model, **overrides)
    if not _runs_as_onnx(model, options):
        return _open_in_torch(resolve(model) if isinstance(model, Location) else model, options)
    if isinstance(model, ResolvedModel):
        spec = model.card.spec.override(_threshold_changes(model.card.spec, options))
        model = replace(model, card=model.card.with_spec(spec))
    with model_file(model, "onnx", allow_untrained=options.allow_untrained) as path:
        return open_file(path, options)


def _check_runs_without_export(runtime: str | None) -> None:
    """Refuse a runtime whose files are not made on the spot, as ONNX files are."""
    fitting = [backend for backend in backends().values() if runtime in backend.runtimes]
    if fitting and not any(backend.holds_onnx for backend in fitting):
        suffix = fitting[0].suffix
        raise ZooError(f"{runtime} runs {suffix} files. Make one with `rcnn-zoo export MODEL -o model{suffix}`.")


def _runs_as_onnx(model: CatalogueModel | ResolvedModel, options: Options) -> bool:
    if options.runtime == "torch":
        return False
    if options.ask_for_onnx or not installed("torch"):
        return True
    needs_export = isinstance(model, ResolvedModel) and why_not_fillable(model)
    return not needs_export and options.device in (None, "cpu") and installed("onnx") and installed("onnxruntime")


def _present_accelerator(model: Any, options: Options) -> str | None:
    """Gives the device that `auto` stands for. ONNX Runtime chooses its own by provider, and so gets none."""
    is_converted = isinstance(model, ModelFile) and model.backend and not model.backend.is_program
    if is_converted or options.ask_for_onnx or not installed("torch"):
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
    if file.backend and file.backend.is_program:
        return _open_in_torch(file, options)
    return open_file(file.path, options)


def _open_in_torch(model: Any, options: Options) -> Engine:
    if options.ask_for_onnx:
        raise ZooError("Providers, session options and ONNX's runtimes are for ONNX files. Export the model first.")
    require(f"Running {model.argument if isinstance(model, ModelFile) else 'it'}", "torch", "torch", "torchvision")
    if isinstance(model, ModelFile):
        return open_file(model.path, replace(options, runtime=None))
    from .live_models.eager_engine import open_eager

    return open_eager(model, options)


def _threshold_changes(spec: Spec, options: Options) -> dict[str, float]:
    """Gives the settings that a graph needs for the options' thresholds. A higher score needs no other graph."""
    changes = {}
    if options.score_threshold is not None and options.score_threshold < spec.box.score_thresh:
        changes["box_score_thresh"] = options.score_threshold
    if options.nms_threshold is not None and options.nms_threshold != spec.box.nms_thresh:
        changes["box_nms_thresh"] = options.nms_threshold
    return changes
