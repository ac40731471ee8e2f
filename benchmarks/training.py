"""Time to accuracy, for the released recipe and today's: python benchmarks/training.py SHARED [SEED ...]

Runs are kept in out/bench-training, so a benchmark that is stopped goes on. Remove the folders of today's runs there
after changing the code. It prints a table, and draws training.png there.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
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
RELEASE = "97ba8ec"
SIDES = {"released": OUT / "released", "today": ROOT}


class Task(NamedTuple):
    name: str
    family: str
    data: Path
    test: Path  # images that choose nothing
    images: Path | None = None


def tasks(data: Path) -> list[Task]:
    facades = OUT / "facades"
    split = [sys.executable, ROOT / "examples/split_coco.py", data / "facades/_annotations.coco.json", facades]
    subprocess.run(split, check=True)
    return [
        Task("facades", "mask", facades / "train.json", facades / "test.json", data / "facades"),
        Task("bccd", "faster", data / "bccd", data / "bccd/ImageSets/Main/test.txt"),
        Task("tubes", "keypoint", data / "tubes/train", data / "tubes/valid"),
    ]


def unpack_release() -> None:
    if not SIDES["released"].exists():
        archive = subprocess.check_output(["git", "archive", RELEASE, "zoo", "models", "weights"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(SIDES["released"], filter="data")


def measured(task: Task, side: str, seed: int) -> dict[str, Any]:
    """The seconds and the validation AP after each epoch, and the best epoch's figures on the test images."""
    folder = OUT / f"{task.name}-{side}-{seed}"
    if (folder / "measured.json").exists():
        return json.loads((folder / "measured.json").read_bytes())
    keywords = json.dumps({"seed": seed, "images": task.images and str(task.images)})
    command = [sys.executable, Path(__file__).with_name("training_side.py"), f"{task.family}rcnn_resnet18_fpn_lite"]
    environment = os.environ | {"PYTHONPATH": str(SIDES[side]), "OMP_NUM_THREADS": "1"}
    subprocess.run([*command, task.data, folder, keywords], env=environment, check=True, stdout=subprocess.DEVNULL)

    metrics = json.loads((folder / "metrics.json").read_bytes())
    dataset = load_dataset(task.data, images=task.images)
    validation = dataset.splits.get("val") or hold_out(dataset.records)[1]
    curve = [entry["AP"] for entry in metrics["epochs"]]
    if 0 < metrics["recipe"].get("val_pictures", 0) < len(validation):  # off the clock, both are scored on all
        files = [folder / f"{entry['epoch']}.safetensors" for entry in metrics["epochs"]]
        curve = [mean(figures_of(file, validation, dataset.labels).values()) for file in files]
    test = load_dataset(task.test, images=task.images)
    result = {"seconds": np.cumsum([entry["seconds"] for entry in metrics["epochs"]]).tolist(), "curve": curve}
    result["test"] = figures_of(folder / "best.safetensors", test.records, test.labels)
    write_json(folder / "measured.json", result)
    return result


def figures_of(checkpoint: Path, records: list[Record], labels: Labels) -> dict[str, float]:
    scores = evaluate(open_engine(checkpoint, Options("onnxruntime", threads=1)), records, labels)
    return {kind: scores[kind]["AP"] for kind in KINDS if kind in scores}


def compared(released: dict[str, Any], today: dict[str, Any]) -> list[str]:
    goal = max(released["curve"])
    reached = [seconds for seconds, figure in zip(today["seconds"], today["curve"], strict=True) if figure >= goal]
    cells = [f"{released['seconds'][-1] / 60:.0f} → {today['seconds'][-1] / 60:.0f}"]
    cells.append(f"{goal:.3f} → {max(today['curve']):.3f}")
    cells.append(f"{reached[0] / released['seconds'][-1]:.0%}" if reached else "never")
    cells.append(" → ".join(f"{mean(each['test'].values()):.3f}" for each in (released, today)))
    return cells


def plot(results: dict[tuple[Task, str, int], dict[str, Any]], every_task: list[Task]) -> None:
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    for axes, own_task in zip(figure.subplots(1, len(every_task)), every_task, strict=True):
        for (task, side, seed), result in results.items():
            if task == own_task:
                style = {"color": "grey" if side == "released" else "C0", "label": f"{side}, seed {seed}"}
                axes.plot(np.array(result["seconds"]) / 60, result["curve"], ".-", **style)
        axes.set(title=own_task.name, xlabel="minutes on one core", ylabel="validation AP", xlim=0)
        axes.grid(alpha=0.3)
        axes.legend()
    figure.savefig(OUT / "training.png", dpi=90)


def main(shared: Path, seeds: list[int]) -> None:
    unpack_release()
    every_task = tasks(shared.absolute() / "data")
    runs = list(product(every_task, SIDES, seeds))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = dict(zip(runs, pool.map(lambda run: measured(*run), runs), strict=True))
    rows = [
        [task.name, seed, *compared(*(results[task, side, seed] for side in SIDES))]
        for task, seed in product(every_task, seeds)
    ]
    header = ["Data", "Seed", "Minutes", "Validation AP", "Time to the released AP", "Test AP"]
    print_table("The released recipe → today's", header, rows)
    plot(results, every_task)


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(seed) for seed in sys.argv[2:]] or [0])
