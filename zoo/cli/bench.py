"""`rcnn-zoo bench`."""

from functools import partial
from pathlib import Path
from typing import Any

from ..errors import ZooError, installed
from .options import AS_IT_IS, Device, Model, ModelOptions, Providers, Runtime, Threads, Trust

MAX_IMAGES = 8


def bench(
    model: Model,
    /,
    *,
    samples: Path | None = None,
    rounds: int = 5,
    model_options: ModelOptions = AS_IT_IS,
    runtime: Runtime = None,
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
    predictors = _predictors(_variants(model, model_options, trust), runtime, device, providers, threads)
    transform = next(iter(predictors.values()))._runner.transform
    images = [probe.image for probe in photos(samples, MAX_IMAGES, transform)]
    rows = [[f"{len(images)} images, {rounds} rounds", "median", "per second", "detections"]]
    for name, timing in interleaved(predictors, images, rounds).items():
        detections = sum(len(result) for result in predictors[name](images))
        rows.append([name, str(timing), f"{1000 / timing.milliseconds:.2f}", str(detections)])
    print(table(rows))


def _variants(model: str, options: ModelOptions, trust: bool) -> dict[str, Any]:
    """Gives what `Predictor` takes for each variant that there is of the model."""
    from ..export.model_files import model_file
    from ..resolving.locate import CatalogueModel, ModelFile, locate

    location = None if options.keywords() else locate(model, "onnx", trust)
    if isinstance(location, ModelFile) and location.backend:
        return {location.format: location}
    if not installed("torch"):
        return {"onnx": location or options.resolve(model)}
    from ..building.factory import with_every_tensor
    from ..inference.torch_engines import has_torchscript

    resolved = with_every_tensor(options.resolve(model))
    variants: dict[str, Any] = {"eager": resolved}
    if has_torchscript():
        with model_file(resolved, "torchscript", allow_untrained=True) as path:
            variants["torchscript"] = path  # an export stays in the cache
    return variants | {"onnx": location if isinstance(location, CatalogueModel) else resolved}


def _predictors(
    variants: dict[str, Any], runtime: Runtime, device: Device, providers: Providers, threads: Threads
) -> dict[str, Any]:
    from ..formats import backends
    from ..predictor import Predictor

    alone = len(variants) == 1  # then an option that does not suit it is an error
    predictors = {}
    for name, source in variants.items():
        opened = partial(Predictor, source, threads=threads, allow_untrained=True)
        runtimes = list(backends()[name].runtimes) if name in backends() else []  # none for what runs in torch
        if runtime:
            if alone or bool(runtimes) == (runtime != "torch"):
                title = name if runtime == "torch" else runtime
                predictors[title] = opened(runtime=runtime, device=device, providers=providers)
        elif runtimes:
            title = f"{runtimes[0]} on {providers[0]}" if providers else runtimes[0]
            predictors[title] = opened(runtime=runtimes[0], device=device if alone else None, providers=providers)
            if "openvino" in runtimes and installed("openvino"):
                predictors["openvino"] = opened(runtime="openvino")
        else:
            title = f"{name} on {device}" if device else name
            predictors[title] = opened(runtime="torch", device=device, providers=providers if alone else None)
    return predictors
