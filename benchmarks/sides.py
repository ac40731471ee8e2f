"""Each way to run a model, as a function from a uint8 picture to detections with masks pasted."""

import importlib
import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

import zoo
from zoo.export.onnx_capture import apply_preset
from zoo.export.programs import write_torchscript
from zoo.files import atomic
from zoo.formats.contract import Contract
from zoo.formats.onnx_files import read_onnx, write_onnx
from zoo.runtime.images import read_image
from zoo.validation.probes import photos

FILES = Path("out/bench")  # exports are kept here between runs; remove it after changing the code
FORMATS = {"script": ".pt", "onnx": ".onnx", "openvino": ".onnx", "int8": ".int8.onnx", "openvino-int8": ".int8.onnx"}
THREADS = torch.get_num_threads()
warnings.simplefilter("ignore")


@cache
def reference(shared: Path) -> Any:
    sys.path.append(str(shared / "reference"))
    return importlib.import_module("reference")


def as_tensor(image: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(image).permute(2, 0, 1).contiguous() / 255


def our_file(shared: Path, name: str, suffix: str) -> Path:
    """The ONNX file is a validated export. To save time, the others are written without a validation of their own."""
    if (path := FILES / f"{name}{suffix}").exists():
        return path
    if suffix == ".onnx":
        zoo.export_model(reference(shared).build(name), path)
        return path
    with atomic(path) as draft:
        if suffix == ".pt":
            model = zoo.from_torchvision(reference(shared).build(name))
            write_torchscript(model, Contract(model._describe()), draft)
        else:
            proto, contract = read_onnx(our_file(shared, name, ".onnx"))
            contract = replace(contract, preset=replace(contract.preset, precision=suffix.split(".")[1]))
            write_onnx(apply_preset(proto, contract, photos(shared / "data/coco/train", 16)), contract, draft)
    return path


def their_file(shared: Path, name: str) -> Path:
    """torchvision's export, as its documentation and tests make it."""
    if not (path := FILES / f"{name}.torchvision.onnx").exists():
        FILES.mkdir(parents=True, exist_ok=True)
        example = as_tensor(read_image(min((shared / "data/coco/train").iterdir())))
        options = {"input_names": ["image"], "dynamic_axes": {"image": [1, 2]}, "opset_version": 11, "dynamo": False}
        torch.onnx.export(reference(shared).build(name), ([example],), path, **options)
    return path


def side(shared: Path, name: str, which: str) -> Callable[[np.ndarray], Any]:
    """`which` is "eager" or a key of FORMATS, or else "tv-eager", "tv-script" or "tv-onnx" for torchvision's."""
    if which in FORMATS:
        runtime = "openvino" if which.startswith("openvino") else None
        predictor = zoo.Predictor(our_file(shared, name, FORMATS[which]), runtime=runtime, threads=THREADS)
        return (lambda image: predictor(image).pasted_masks()) if name.startswith("mask") else predictor
    if which == "tv-onnx":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = THREADS, 3
        session = onnxruntime.InferenceSession(their_file(shared, name), options)
        return lambda image: session.run(None, {"image": as_tensor(image).numpy()})[0]
    model = reference(shared).build(name)
    model = {"eager": zoo.from_torchvision, "tv-eager": lambda same: same, "tv-script": torch.jit.script}[which](model)

    @torch.no_grad()
    def run(image: np.ndarray) -> Any:
        with torch.jit.optimized_execution(False):  # as Predictor runs ours
            found = model([as_tensor(image)])
        return (found[1] if which == "tv-script" else found)[0]["boxes"]

    return run
