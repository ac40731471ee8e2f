"""`rcnn-zoo bench`."""

from pathlib import Path
from typing import Any

from ..errors import ZooError, installed
from .options import Device, Providers, Settings, Threads, Trust, Weights, model_from

MOST_PICTURES = 8


def bench(
    model: str,
    /,
    *,
    samples: Path | None = None,
    rounds: int = 5,
    weights: Weights = "default",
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
        A folder of your own pictures.
    rounds
        How often each picture is timed.
    """
    from ..data.tables import table
    from ..evaluation.timing import interleaved
    from ..export.cases import photos
    from ..runtime.predictor import Predictor

    if rounds < 1:
        raise ZooError("rounds must be 1 or more.")
    images, sides = [case.image for case in photos(samples, MOST_PICTURES)], {}
    variants = _variants(model_from(model, weights, settings), trust)
    for name, source in variants.items():
        alone = len(variants) == 1  # then an option that does not suit it is an error
        if name != "onnx":
            title = f"{name} on {device}" if device else name
            sides[title] = Predictor(source, threads=threads, device=device, providers=providers if alone else None)
            continue
        title = f"onnxruntime on {providers[0]}" if providers else "onnxruntime"
        sides[title] = Predictor(source, threads=threads, device=device if alone else None, providers=providers)
        if installed("openvino"):
            sides["openvino"] = Predictor(source, threads=threads, runtime="openvino")
    rows = [
        [name, str(timing), f"{1000 / timing.milliseconds:.2f}", str(sum(map(len, sides[name](images))))]
        for name, timing in interleaved(sides, images, rounds).items()
    ]
    print(table([[f"{len(images)} pictures, {rounds} rounds", "median", "per second", "detections"], *rows]))


def _variants(model: Any, trust: bool) -> dict[str, Any]:
    from ..catalogue.formats import format_of
    from ..opening import is_name, local_file, obtain

    name = model if isinstance(model, str) and is_name(model) else None
    if isinstance(model, str) and not name:
        if (format := format_of(model := local_file(model, "onnx", trust))) in ("onnx", "torchscript", "pt2"):
            return {format: model}
    if name and not installed("torch"):
        return {"onnx": obtain(name, "onnx")}
    from .. import create_model
    from ..export.cache import built
    from ..export.programs import has_torchscript

    eager = create_model(model) if isinstance(model, str | Path) else model
    variants = {"eager": eager} | ({"torchscript": built(eager, "torchscript")} if has_torchscript() else {})
    return variants | {"onnx": obtain(name, "onnx") if name else built(eager, "onnx")}
