"""Each way to run a model, as a function from a uint8 image to detections with masks pasted."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from files import as_tensor, our_file, their_file, their_model
from predictors import every_detection

import zoo

THREADS = torch.get_num_threads()
# For each of our sides but eager, its kind of file and the keywords of its Predictor.
OUR_SIDES: dict[str, tuple[str, dict[str, Any]]] = {
    "script": ("script", {}),
    "portable": ("fp32", {"providers": ["CPUExecutionProvider"]}),  # the graph as it is written
    "onnx": ("fp32", {}),
    "int8": ("int8", {}),
    "bf16": ("bf16", {}),
    "openvino-int8": ("int8", {"runtime": "openvino"}),
}


def our_predictor(shared: Path, name: str, which: str) -> Any:
    kind, keywords = OUR_SIDES[which]
    return every_detection(our_file(shared, name, kind), threads=THREADS, **keywords)


def side(shared: Path, name: str, which: str) -> Callable[[np.ndarray], Any]:
    """`which` is "eager" or a key of OUR_SIDES, or else "tv-eager", "tv-script" or "tv-onnx" for torchvision's."""
    if which in OUR_SIDES:
        predictor = our_predictor(shared, name, which)
        return (lambda image: predictor(image).pasted_masks()) if name.startswith("mask") else predictor
    if which == "tv-onnx":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = THREADS, 3
        session = onnxruntime.InferenceSession(their_file(shared, name), options)
        return lambda image: session.run(None, {"image": as_tensor(image).numpy()})[0]
    model = their_model(shared, name)
    model = {"eager": zoo.from_torchvision, "tv-eager": lambda same: same, "tv-script": torch.jit.script}[which](model)

    @torch.no_grad()
    def run(image: np.ndarray) -> Any:
        with torch.jit.optimized_execution(False):  # as Predictor runs ours
            found = model([as_tensor(image)])
        return (found[1] if which == "tv-script" else found)[0]["boxes"]

    return run
