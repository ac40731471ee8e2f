"""`rcnn-zoo bench`."""

from pathlib import Path
from typing import Any

from ..errors import ZooError, installed, require
from .options import Config, Device, Model, Providers, Settings, Threads, Trust, Weights, overrides, resolved_model

MAX_IMAGES = 8


def bench(
    model: Model,
    /,
    *,
    samples: Path | None = None,
    rounds: int = 5,
    weights: Weights = "default",
    config: Config = None,
    settings: Settings = None,
    device: Device = None,
    providers: Providers = None,
    threads: Threads = None,
    trust: Trust = False,
) -> None:
    """Time a file, or every variant of a model, on this machine.

    Parameters
    ----------
    samples
        A folder of your own images.
    rounds
        How often each image is timed.
    """
    from ..evaluation.timing import interleaved
    from ..tables import table
    from ..validation.probes import photos

    if rounds < 1:
        raise ZooError("rounds must be 1 or more.")
    images = [probe.image for probe in photos(samples, MAX_IMAGES)]
    keywords = overrides(weights, settings, config)
    variants = _variants(resolved_model(model, keywords) if keywords else model, trust)
    predictors = _predictors(variants, device, providers, threads)
    rows = [[f"{len(images)} images, {rounds} rounds", "median", "per second", "detections"]]
    for name, timing in interleaved(predictors, images, rounds).items():
        detections = sum(len(result) for result in predictors[name](images))
        rows.append([name, str(timing), f"{1000 / timing.milliseconds:.2f}", str(detections)])
    print(table(rows))


def _variants(model: Any, trust: bool) -> dict[str, Any]:
    """What `Predictor` takes for each variant that there is of the model."""
    from ..checkpoints.locate import ArchitectureFile, CatalogueModel, Location, ModelFile, locate
    from ..checkpoints.readers.headers import EXPORTS
    from ..export.model_files import cached_export, catalogue_file

    if isinstance(model, str):
        model = locate(model, "onnx", trust)
    if isinstance(model, ArchitectureFile):
        raise model.lacks_weights()
    if isinstance(model, ModelFile) and model.format in EXPORTS:
        return {model.format: model}
    if isinstance(model, CatalogueModel) and not installed("torch"):
        return {"onnx": catalogue_file(model.name, "onnx")}
    require("Timing a checkpoint", "torch", "torch", "torchvision")
    from ..checkpoints.factory import with_every_tensor
    from ..checkpoints.resolve import resolve
    from ..inference.torch_engines import has_torchscript

    resolved = with_every_tensor(resolve(model) if isinstance(model, Location) else model)
    variants: dict[str, Any] = {"eager": resolved}
    if has_torchscript():
        variants["torchscript"] = cached_export(resolved, "torchscript", allow_untrained=True)
    if isinstance(model, CatalogueModel):
        variants["onnx"] = catalogue_file(model.name, "onnx")
    else:
        variants["onnx"] = cached_export(resolved, "onnx", allow_untrained=True)
    return variants


def _predictors(variants: dict[str, Any], device: Device, providers: Providers, threads: Threads) -> dict[str, Any]:
    from ..predictor import Predictor

    alone = len(variants) == 1  # then an option that does not suit it is an error
    predictors = {}
    for name, source in variants.items():
        if name != "onnx":
            title = f"{name} on {device}" if device else name
            own_providers = providers if alone else None
            predictors[title] = Predictor(
                source, threads=threads, device=device, providers=own_providers, allow_untrained=True
            )
            continue
        title = f"onnxruntime on {providers[0]}" if providers else "onnxruntime"
        predictors[title] = Predictor(source, threads=threads, device=device if alone else None, providers=providers)
        if installed("openvino"):
            predictors["openvino"] = Predictor(source, threads=threads, runtime="openvino")
    return predictors
