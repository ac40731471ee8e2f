"""The models and the files that are timed. Ours are validated. python files.py SHARED [NAME ...]"""

import importlib
import sys
import warnings
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

import zoo
from zoo.export.from_template import build_onnx_from_template
from zoo.export.onnx_presets import apply_preset
from zoo.files import atomic
from zoo.graph.onnx_files import read_onnx, write_onnx
from zoo.inference.onnx_copies import write_copy
from zoo.media.images import read_image
from zoo.registry.catalogue import manifests_of
from zoo.resolving.resolve import ResolvedModel
from zoo.validation.probes import photos
from zoo.validation.validate import validate

FILES = Path("out/bench")  # they are kept between runs, so remove it after changing the code
CALIBRATION_IMAGES = 8
warnings.simplefilter("ignore")


@cache
def reference(shared: Path) -> Any:
    sys.path.append(str(shared / "reference"))
    return importlib.import_module("reference")


def their_model(shared: Path, name: str) -> torch.nn.Module:
    """torchvision's, with the bundled weights for a lite model and the reference's for ResNet-50."""
    model = reference(shared).build(name)
    if name.endswith("lite"):
        model.load_state_dict(zoo.create_model(name).state_dict())
    return model


def as_tensor(image: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(image).permute(2, 0, 1).contiguous() / 255


def our_file(shared: Path, name: str, kind: str) -> Path:
    """`kind` is "script", "bf16", "fp32" or "int8". An ONNX file is the portable one, which Predictor rewrites."""
    path = FILES / f"{name}.{kind}.{'onnx' if kind in ('fp32', 'int8') else 'pt'}"
    if path.exists():
        return path
    model = zoo.from_torchvision(their_model(shared, name))
    labels = manifests_of(name)[0].metadata(name).labels
    model._metadata = replace(model._metadata, labels=labels)
    if path.suffix == ".pt":
        zoo.export_model(model, path, **({"target": "cpu"} if kind == "script" else {"precision": kind}))
        return path
    with atomic(path) as draft:
        build_onnx_from_template(
            ResolvedModel(model._metadata, {key: each.numpy() for key, each in model.state_dict().items()}), draft
        )
        proto, contract = read_onnx(draft)
        contract = replace(contract, preset=replace(contract.preset, precision=kind))
        images = photos(shared / "data/coco/train", CALIBRATION_IMAGES)
        write_onnx(apply_preset(proto, contract, images), contract, draft)

        report = validate(draft, model, [probe.image for probe in images], with_cpu_graph=True)
        write_onnx(read_onnx(draft)[0], replace(contract, validation=report), draft)
        print(f"{path.name}: {report['detections']} detections agree, with {len(report['excused_ties'])} ties.")
    return path


def our_cpu_file(shared: Path, name: str, kind: str) -> Path:
    """Return our ONNX file as `Predictor` rewrites it for the CPU."""
    portable = our_file(shared, name, kind)
    if not (path := portable.with_suffix(".cpu.onnx")).exists():
        with atomic(path) as draft:
            write_copy(portable, draft, None, for_cpu=True)
            proto, contract = read_onnx(draft)
            write_onnx(proto, replace(contract, validation=None), draft)  # so that it is not rewritten again
    return path


def export_theirs(model: torch.nn.Module, example: np.ndarray, path: Path) -> None:
    """Export torchvision's model as its documentation and tests do."""
    options = {"input_names": ["image"], "dynamic_axes": {"image": [1, 2]}, "opset_version": 11, "dynamo": False}
    with atomic(path) as draft:
        torch.onnx.export(model, ([as_tensor(example)],), draft, **options)


def their_file(shared: Path, name: str) -> Path:
    if not (path := FILES / f"{name}.torchvision.onnx").exists():
        export_theirs(their_model(shared, name), read_image(min((shared / "data/coco/train").iterdir())), path)
    return path


def make_files(shared: Path, names: list[str]) -> None:
    for name in names:
        their_file(shared, name)
        for kind in ("fp32", "int8", "script"):
            our_file(shared, name, kind)


if __name__ == "__main__":
    make_files(Path(sys.argv[1]), sys.argv[2:] or reference(Path(sys.argv[1])).NAMES)
