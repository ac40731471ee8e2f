"""The time and accuracy of default runs: python benchmarks/training.py SHARED [SEED ...]

Runs are kept in out/bench-training, so a benchmark that is stopped goes on. Remove them after changing the code.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

from printing import print_table

from zoo.data import Record, hold_out, load_dataset
from zoo.engine_choice import open_engine
from zoo.evaluation import evaluate
from zoo.evaluation.scoring import KINDS
from zoo.files import write_json
from zoo.inference.engine import Options
from zoo.registry.labels import Labels

ROOT = Path(__file__).parents[1]
OUT = ROOT / "out/bench-training"


class Task(NamedTuple):
    name: str
    model: str
    data: Path
    test: Path  # images that choose nothing
    images: Path | None = None


def tasks(data: Path) -> list[Task]:
    facades = OUT / "facades"
    split = [sys.executable, ROOT / "examples/split_coco.py", data / "facades/_annotations.coco.json", facades]
    subprocess.run(split, check=True)
    bccd = data / "bccd", data / "bccd/ImageSets/Main/test.txt"
    return [
        Task("facades", "maskrcnn_resnet18_fpn_lite", facades / "train.json", facades / "test.json", data / "facades"),
        Task("bccd", "fasterrcnn_resnet18_fpn_lite", *bccd),
        Task("bccd_nano", "fasterrcnn_mobilenet_v4_fpn_nano", *bccd),
        Task("tubes", "keypointrcnn_resnet18_fpn_lite", data / "tubes/train", data / "tubes/valid"),
    ]


def measured(task: Task, seed: int) -> dict[str, Any]:
    """Gives a run's seconds, its best AP on the validation images, and its AP on the test images."""
    folder = OUT / f"{task.name}-{seed}"
    if (folder / "measured.json").exists():
        return json.loads((folder / "measured.json").read_bytes())
    keywords = json.dumps({"seed": seed, "images": task.images and str(task.images)})
    command = [sys.executable, Path(__file__).with_name("training_run.py"), task.model]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run([*command, task.data, folder, keywords], env=environment, check=True, stdout=subprocess.DEVNULL)

    metrics = json.loads((folder / "metrics.json").read_bytes())
    dataset = load_dataset(task.data, images=task.images)
    validation = dataset.splits.get("val") or hold_out(dataset.records)[1]
    curve = [entry["AP"] for entry in metrics["epochs"]]
    if 0 < metrics["recipe"]["val_pictures"] < len(validation):  # off the clock, it is scored on all
        files = [folder / f"{entry['epoch']}.safetensors" for entry in metrics["epochs"]]
        curve = [mean_ap(file, validation, dataset.labels) for file in files]
    test = load_dataset(task.test, images=task.images)
    result = {"seconds": sum(entry["seconds"] for entry in metrics["epochs"]), "validation": max(curve)}
    result["test"] = mean_ap(folder / "best.safetensors", test.records, test.labels)
    write_json(folder / "measured.json", result)
    return result


def mean_ap(checkpoint: Path, records: list[Record], labels: Labels) -> float:
    scores = evaluate(open_engine(checkpoint, Options("onnxruntime", threads=1)), records, labels)
    return mean(scores[kind]["AP"] for kind in KINDS if kind in scores)


def main(shared: Path, seeds: list[int]) -> None:
    runs = list(product(tasks(shared.absolute() / "data"), seeds))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda run: measured(*run), runs))
    rows = [
        [task.name, seed, f"{each['seconds'] / 60:.0f}", f"{each['validation']:.3f}", f"{each['test']:.3f}"]
        for (task, seed), each in zip(runs, results, strict=True)
    ]
    print_table("Default runs", ["Data", "Seed", "Minutes", "Validation AP", "Test AP"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(seed) for seed in sys.argv[2:]] or [0])
