"""`rcnn-zoo bench`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from ..errors import ZooError, installed
from ..text import plural
from .options import DEFAULT_MODEL_OPTIONS, RUNTIME, Device, Model, ModelOptions, Providers, Runtime, Threads, Trust

MAX_IMAGES = 8


def bench(
    model: Model,
    /,
    *,
    samples: Path | None = None,
    rounds: int = 5,
    threshold: float | None = None,
    model_options: ModelOptions = DEFAULT_MODEL_OPTIONS,
    runtime: Annotated[Runtime, RUNTIME] = None,
    device: Annotated[Device, RUNTIME] = None,
    providers: Annotated[Providers, RUNTIME] = None,
    threads: Annotated[Threads, RUNTIME] = None,
    trust: Annotated[Trust, RUNTIME] = False,
) -> None:
    """Time an exported file, or a model in each available runtime, on this machine.

    Parameters
    ----------
    samples
        A folder of your own images. By default the bundled photos are used.
    rounds
        How many times each image is timed.
    threshold
        The lowest score to keep. By default every detection is kept, so that all variants do the same work.
    """
    from ..evaluation.timing import interleaved
    from ..inference.engine import Options
    from ..tables import table
    from ..validation.probes import photos

    if rounds < 1:
        raise ZooError("--rounds must be 1 or more.")
    run_options = Options(runtime, threads, device, providers, score_threshold=threshold)
    variants = _variants(model, model_options, run_options, trust)
    predictors = _open_predictors(variants, runtime, device, providers, threads, threshold)
    first_predictor = next(iter(predictors.values()))
    transform = first_predictor._runner.transform
    images = [probe.image for probe in photos(samples, MAX_IMAGES, transform)]
    workload = f"{plural(len(images), 'image')}, {plural(rounds, 'round')}"
    rows = [[workload, "median", "per second", "detections"]]
    if threshold is None:
        threshold = first_predictor._runner.contract.thresholds["score_threshold"]
    calls = {name: partial(predictor, score_threshold=threshold) for name, predictor in predictors.items()}
    for name, timing in interleaved(calls, images, rounds).items():
        detections = sum(len(result) for result in calls[name](images))
        images_per_second = 1000 / timing.milliseconds
        rows.append([name, str(timing), f"{images_per_second:.2f}", str(detections)])
    print(table(rows))


def _variants(model: str, options: ModelOptions, run_options: Any, trust: bool) -> dict[str, Any]:
    """Return the `Predictor` argument for each available variant of the model, such as eager, torchscript and onnx."""
    from ..engine_choice import locate_to_run
    from ..export.model_files import model_file
    from ..resolving.locate import CatalogueModel, ModelFile

    location = None if options.keywords() else locate_to_run(model, run_options, trust)
    if isinstance(location, ModelFile) and location.backend:
        return {location.format: location}
    if not installed("torch"):
        return {"onnx": location or options.resolve(model)}
    from ..building.factory import with_full_state_dict
    from ..inference.torch_engines import has_torchscript

    resolved = with_full_state_dict(options.resolve(model))
    variants: dict[str, Any] = {"eager": resolved}
    if has_torchscript():
        with model_file(resolved, "torchscript", allow_untrained=True) as path:
            variants["torchscript"] = path  # an export stays in the cache
    variants["onnx"] = location if isinstance(location, CatalogueModel) else resolved
    return variants


def _open_predictors(
    variants: dict[str, Any],
    runtime: Runtime,
    device: Device,
    providers: Providers,
    threads: Threads,
    threshold: float | None,
) -> dict[str, Any]:
    """Open each variant in the runtimes that suit it, and return the predictors by their row titles."""
    from ..formats import backends
    from ..predictor import Predictor

    # With several variants, each gets only the options that suit it. A single one gets all, and refuses any misfit.
    is_single = len(variants) == 1
    predictors = {}
    for name, source in variants.items():
        open_predictor = partial(Predictor, source, score_threshold=threshold, threads=threads, allow_untrained=True)
        runtimes = list(backends()[name].runtimes) if name in backends() else []
        runs_in_torch = not runtimes
        if runtime:
            suits_runtime = runs_in_torch == (runtime == "torch")
            if is_single or suits_runtime:
                title = name if runtime == "torch" else runtime
                predictors[title] = open_predictor(runtime=runtime, device=device, providers=providers)
        elif runs_in_torch:
            title = f"{name} on {device}" if device else name
            torch_providers = providers if is_single else None
            predictors[title] = open_predictor(runtime="torch", device=device, providers=torch_providers)
        else:
            default_runtime = runtimes[0]
            title = f"{default_runtime} on {providers[0]}" if providers else default_runtime
            runtime_device = device if is_single else None
            predictors[title] = open_predictor(runtime=default_runtime, device=runtime_device, providers=providers)
            if "openvino" in runtimes and installed("openvino"):
                predictors["openvino"] = open_predictor(runtime="openvino")
    return predictors
