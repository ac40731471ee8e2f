"""Times each runtime beside ONNX Runtime, and prints the tables of docs/speed.md: python runtimes.py SHARED PART

PART is onnx, tflite, pte or resnet50. The second and third each need their converter's environment.
"""

import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from files import FILES, their_model
from predictors import every_detection
from printing import print_table

import zoo
from zoo.data import load_dataset
from zoo.engine_choice import open_engine
from zoo.evaluation.scoring import evaluate
from zoo.evaluation.timing import interleaved
from zoo.export.model_files import write_model_file
from zoo.resolving.resolve import resolve
from zoo.validation.probes import photos

LITE = "maskrcnn_resnet18_fpn_lite"
LITE_SETTINGS = {"box_detections_per_img": 20}
AS_WRITTEN = {"providers": ["CPUExecutionProvider"]}


def exported(model: Any, name: str, **options: Any) -> Path:
    if not (path := FILES / name).exists():
        began = time.perf_counter()
        report = zoo.export_model(model, path, **options)
        print(f"{name}: {time.perf_counter() - began:.0f} s, with the warnings {report['warnings']}")
    return path


def default_file(model: Any, name: str) -> Path:
    zoo.save_model(model, FILES / f"{name}.safetensors")
    write_model_file(resolve(FILES / f"{name}.safetensors"), FILES / f"{name}.onnx", "onnx", is_draft=True)
    return FILES / f"{name}.onnx"


def print_times(title: str, sides: dict[str, tuple[Path, dict]], images: list, rounds: int) -> None:
    """The first side is the one that the others are compared with."""
    predictors = {name: every_detection(path, **keywords) for name, (path, keywords) in sides.items()}
    times = interleaved(predictors, images, rounds)
    first = next(iter(times.values())).milliseconds
    rows = []
    for name, timing in times.items():
        detections = sum(map(len, predictors[name](images))) / len(images)
        size = sides[name][0].stat().st_size / 1e6
        rows.append([name, timing, f"{timing.milliseconds / first:.2f}", f"{detections:.0f}", f"{size:.0f}"])
    print_table(title, ["", "Time", "Against the first", "Detections", "MB"], rows)


def time_lite(shared: Path, suffix: str) -> None:
    model = zoo.create_model(LITE, **LITE_SETTINGS)
    default = default_file(model, "lite_20")
    edge = exported(model, f"lite_20.edge.{suffix}", target="edge")
    sides: dict[str, tuple[Path, dict]] = {"ONNX Runtime, default": (default, {}), f"{suffix}, edge": (edge, {})}
    if suffix == "onnx":
        for runtime in ("openvino", "opencv"):
            sides[f"{runtime}, default"] = default, {"runtime": runtime}
            sides[f"{runtime}, edge"] = edge, {"runtime": runtime}
    if suffix == "tflite":
        for precision in ("fp16", "int8"):
            sides[precision] = exported(model, f"lite_20.{precision}.tflite", precision=precision), {}
    images = [probe.at(480, 640).image for probe in photos(shared / "data/coco/val", 4)]
    print_times(f"{LITE} at 480×640", sides, images, 5)


def time_resnet50(shared: Path) -> None:
    """Also with the adaptive pooling of detectron2 and mmdetection, and with each file's peak memory."""
    photo = min((shared / "data/coco/val").iterdir())
    images = [probe.at(800, 1066).image for probe in photos(photo, 1)]
    zoo.save_model(their_model(shared, "maskrcnn_resnet50_fpn"), FILES / "resnet50.safetensors")
    for name, settings in {"fixed": {}, "adaptive": {"roi_aligned": True, "roi_sampling_ratio": 0}}.items():
        model = zoo.load_model(FILES / "resnet50.safetensors", **settings)
        files = {"default": default_file(model, name), "edge": exported(model, f"{name}.edge.onnx", target="edge")}
        print_times(f"ResNet-50, {name} pooling", {key: (path, AS_WRITTEN) for key, path in files.items()}, images, 3)
        for key, path in files.items():
            command = [
                sys.executable,
                Path(__file__).with_name("fresh_process.py"),
                path,
                photo,
                "CPUExecutionProvider",
            ]
            print(f"Peak memory of the {key} file: {int(subprocess.check_output(command))} MB")


def print_litert_accuracy(shared: Path) -> None:
    labelled = load_dataset(shared / "data/coco/annotations/person_keypoints_val.json", images=shared / "data/coco/val")
    (records,) = labelled.splits.values()
    rows = []
    for name in ("edge", "fp16", "int8"):
        scores = evaluate(open_engine(FILES / f"lite_20.{name}.tflite"), records, labelled.labels)
        rows.append([name, *(f"{scores[kind]['AP']:.3f}" for kind in ("bbox", "segm"))])
    print_table(f"LiteRT on {len(records)} images", ["", "Box AP", "Mask AP"], rows)


if __name__ == "__main__":
    shared, part = Path(sys.argv[1]), sys.argv[2]
    time_resnet50(shared) if part == "resnet50" else time_lite(shared, part)
    if part == "tflite":
        print_litert_accuracy(shared)
