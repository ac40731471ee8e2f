"""Opens a MODEL argument. This is the one place below `export` that reaches the torch side, and only on demand."""

import os
from pathlib import Path
from typing import Any

from .catalogue import bundle, hub
from .catalogue.card import KEY, Card, parsed
from .catalogue.contract import Contract
from .catalogue.formats import format_of, program_description
from .catalogue.models import find_spec, is_yaml, list_models, manifests_of
from .errors import ZooError, installed, require, unknown
from .runtime.engines import Engine, OnnxRuntime, OpenVino, Options, read_onnx

RUNTIMES: dict[str, type[OnnxRuntime | OpenVino]] = {"onnxruntime": OnnxRuntime, "openvino": OpenVino}


def open_engine(model: Any, options: Options, trust: bool = False) -> Engine:
    if options.runtime not in (None, *RUNTIMES):
        raise unknown("runtime", options.runtime, RUNTIMES)
    wants_onnx = bool(options.runtime or options.providers or options.session_options)
    if isinstance(model, str | os.PathLike):
        if is_name(model) and not wants_onnx and options.device not in (None, "cpu"):
            format = "name"
        elif is_name(model):  # building an ONNX file takes a minute, so that is left to those who ask for one
            ready = bundle.holds(str(model)) or hub.catalogue_address(str(model)) or not installed("torch")
            model, format = (obtain(str(model), "onnx"), "onnx") if ready or wants_onnx else (model, "name")
        else:
            format = format_of(model := local_file(model, "onnx", trust))
        if format == "onnx":
            return RUNTIMES[options.runtime or "onnxruntime"](Path(model), options)
    else:
        format = "module"
    if wants_onnx:
        raise ZooError("A runtime, providers and session options are for ONNX files. Export the model first.")
    require(f"Running {model if format != 'module' else 'this model'}", "torch", "torch")
    from .export.engines import open_torch_engine

    return open_torch_engine(model, format, options)


def is_name(model: str | os.PathLike[str]) -> bool:
    """True for a catalogue name, false for a file or an address, and an error with near names for a typo."""
    if hub.is_address(model) or Path(model).is_file() or Path(model).suffix or len(Path(model).parts) > 1:
        return False
    find_spec(str(model))
    return True


def local_file(model: str | os.PathLike[str], format: str, trust: bool) -> Path:
    """A file as it is, or what an address holds in `format`."""
    if is_yaml(model):
        raise ZooError(f"{model} describes an architecture, without weights. Train it, or name a checkpoint.")
    if not hub.is_address(model):
        return Path(model)
    path = hub.fetch(str(model), format)
    if format_of(path) in ("torchscript", "pt2") and not trust:
        raise ZooError(f"{model} is a program, which can run any code. If you trust it, pass --trust or trust=True.")
    return path


def obtain(name: str, format: str, trust: bool = False) -> Path:
    """A catalogue model's self-contained file: bundled, else published, else built once and kept in the cache."""
    if name not in list_models():
        raise unknown("model", name, list_models())
    if bundle.holds(name) and format in ("onnx", "safetensors"):
        return bundle.assemble(name, format)
    if address := hub.catalogue_address(name):
        try:
            return local_file(address, format, trust)
        except hub.NotPublished:
            if not installed("torch"):
                raise
    if not installed("torch"):
        raise ZooError(
            f"No prebuilt {format} file of {name} is at hand. Install 'rcnn-zoo[torch]' to build it, or set "
            f"{hub.CATALOGUE_SETTING} to a repository that holds it. The lite models are bundled as ONNX."
        )
    from .export.cache import built
    from .registry.building import create_model

    return built(create_model(name), format)


def describe(model: str) -> Card | Contract:
    """What a model says of itself, without running it or needing torch."""
    if is_name(model):
        return manifests_of(model)[0].card(model)
    path = hub.fetch(model, "onnx") if hub.is_address(model) else Path(model)
    if is_yaml(path):
        return Card.untrained(path.stem, find_spec(path))
    match format_of(path):
        case "onnx":
            return read_onnx(path)[1]
        case "torchscript" | "pt2":
            return Contract.from_json(program_description(path), model)
        case "safetensors":
            import safetensors

            try:
                with (
                    safetensors.safe_open(path, "np") as file,
                    parsed((file.metadata() or {}).get(KEY), model) as document,
                ):
                    return Card.from_dict(document)
            except safetensors.SafetensorError as error:
                raise ZooError(f"{model}: the checkpoint is damaged or cut short ({error}).") from None
    raise ZooError(f"{model} is a bare state dict, which does not describe itself.")
