"""Times rcnn-zoo against torchvision on a CUDA device, and prints those tables of docs/speed.md.

It needs onnxruntime-gpu.
"""

import copy
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import onnxruntime
import torch
from files import as_tensor, export_theirs
from predictors import every_detection
from printing import print_table

import zoo
from zoo.evaluation.timing import Timing, interleaved
from zoo.export.torch_graphs import scripted
from zoo.inference.runtimes.onnx_runtime import CUDA, CUDA_OPTIONS
from zoo.ops.full_precision import full_precision
from zoo.registry.presets import Preset

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import photo
from twins import condition, stock, torchvision_lite

DEVICE, PROVIDER, ROUNDS, CALLS = "cuda", (CUDA, CUDA_OPTIONS), 5, 4
FAMILIES, BACKBONES = ("faster", "mask", "keypoint"), ("resnet18_fpn_lite", "resnet50_fpn")
BUNDLED = ("maskkeypointrcnn_resnet18_fpn_lite", "maskkeypointrcnn_mobilenet_v4_fpn_nano")
BATCH_SIZES = (1, 8)
PHOTO = photo(480, 640)

Sides = dict[str, Callable[[Any], Any]]


def their_model(family: str, backbone: str) -> torch.nn.Module:
    if backbone.endswith("lite"):
        return torchvision_lite(family)
    torch.manual_seed(0)
    model = stock(f"{family}rcnn_{backbone}")
    condition(model, as_tensor(PHOTO))
    return model


def timed(sides: Sides, images: Any) -> list[Timing]:
    """Return each side's time for an image. It is called several times in a row, since an idle GPU slows its clock."""

    def repeated(call: Callable[[Any], Any]) -> Callable[[Any], None]:
        def run(images: Any) -> None:
            with torch.no_grad(), torch.jit.optimized_execution(False), full_precision(torch.device(DEVICE)):
                for _ in range(CALLS):
                    call(images)
                    torch.cuda.synchronize()

        return run

    timings = interleaved({name: repeated(call) for name, call in sides.items()}, [images], ROUNDS).values()
    return [Timing(each.milliseconds / CALLS / len(images), each.spread) for each in timings]


def torch_sides(theirs: torch.nn.Module) -> Sides:
    """Each from uint8 images on the device to detections there, with masks pasted."""
    ours = zoo.from_torchvision(theirs)
    program = scripted(copy.deepcopy(ours), Preset(paste_masks=ours.roi_heads.mask_head is not None)).to(DEVICE)

    def listed(model: torch.nn.Module) -> Callable[[Any], Any]:
        model.to(DEVICE)
        return lambda images: model(list(images.permute(0, 3, 1, 2).contiguous() / 255))

    return {
        "tv-eager": listed(theirs),
        "eager": listed(ours),
        "tv-script": listed(torch.jit.script(theirs)),
        "script": program,
    }


def onnx_sides(theirs: torch.nn.Module) -> Sides:
    """Each from one uint8 image in the host's memory to detections there, with masks pasted."""
    with tempfile.TemporaryDirectory() as folder:
        export_theirs(theirs, PHOTO, their_file := Path(folder, "theirs.onnx"))
        zoo.save_model(zoo.from_torchvision(theirs), checkpoint := Path(folder, "ours.safetensors"))
        predictor = every_detection(checkpoint, providers=[PROVIDER])
        session = onnxruntime.InferenceSession(their_file, providers=[PROVIDER])
    has_masks = theirs.roi_heads.mask_head is not None
    return {
        "tv-onnx": lambda images: session.run(None, {"image": as_tensor(images[0]).numpy()}),
        "onnx": lambda images: predictor(images[0]).pasted_masks() if has_masks else predictor(images[0]),
    }


def cell(timing: Timing) -> str:
    return f"{timing.milliseconds:.1f} ±{timing.spread / 2:.0%}"


def against_torchvision() -> None:
    rows, ratios = [], []
    for backbone in BACKBONES:
        for family in FAMILIES:
            theirs = their_model(family, backbone)
            in_onnx = timed(onnx_sides(theirs), [PHOTO])
            sides = torch_sides(theirs)
            batches = [torch.tensor(np.stack([PHOTO] * size), device=DEVICE) for size in BATCH_SIZES]
            timings = [timing for images in batches for timing in timed(sides, images)] + in_onnx
            pairs = list(zip(timings[::2], timings[1::2], strict=True))
            rows.append([f"{family}rcnn_{backbone}", *(" → ".join(map(cell, pair)) for pair in pairs)])
            ratios.append([their_time.milliseconds / ours.milliseconds for their_time, ours in pairs])
    rows.append(["Times faster", *(f"{geometric_mean(column):.2f}" for column in zip(*ratios, strict=True))])
    header = ["", *(f"{kind}, batch {size}" for size in BATCH_SIZES for kind in ("Eager", "TorchScript")), "ONNX"]
    print_table("Milliseconds for an image, torchvision's → ours", header, rows)


def bundled_models() -> None:
    rows = []
    for name in BUNDLED:
        options = {"torch": {"runtime": "torch", "device": DEVICE}, "ONNX Runtime": {"providers": [PROVIDER]}}
        sides: Sides = {key: zoo.Predictor(name, **each) for key, each in options.items()}
        rows.append([name, *(cell(timing) for size in BATCH_SIZES for timing in timed(sides, [PHOTO] * size))])
    header = ["", *(f"{key}, batch {size}" for size in BATCH_SIZES for key in options)]
    print_table("Predictor's milliseconds for an image", header, rows)


if __name__ == "__main__":
    onnxruntime.set_default_logger_severity(3)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, ONNX Runtime {onnxruntime.__version__}")
    bundled_models()
    against_torchvision()
