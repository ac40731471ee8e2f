"""Plots AP against time for the nano and the lite model with both heads: python nano.py SHARED [NANO_CHECKPOINT]

Each runs at several sizes, as `Predictor` runs it. The same command goes on with a stopped run.
"""

import sys
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from files import CALIBRATION_IMAGES, FILES
from matplotlib.figure import Figure
from printing import print_table
from progress import Progress

import zoo
from zoo.data import load_dataset
from zoo.evaluation.timing import Timing, interleaved
from zoo.media.images import read_image
from zoo.validation.probes import photos

SHARED = Path(sys.argv[1])
LABELS = SHARED / "data/coco/annotations/person_keypoints_val.json"
MODELS = {
    "lite": "maskkeypointrcnn_resnet18_fpn_lite",
    "nano": sys.argv[2] if sys.argv[2:] else "maskkeypointrcnn_mobilenet_v4_fpn_nano",
}
SIZES = {"lite": (160, 224, 320, 480), "nano": (256, 352, 480, 576)}
OWN_SIZE = 480
PHOTO_SIZE = (480, 640)
TIMED_PHOTOS = 16
KINDS = ("bbox", "segm", "keypoints")
PLOT = FILES / "nano.png"
PROGRESS = Progress(FILES / "nano.json")


class Case(NamedTuple):
    model: str
    min_size: int
    precision: str = "fp32"


def file_of(case: Case) -> Path:
    """Export and validate the case's model, unless an earlier run did."""
    path = FILES / f"{case.model}-{case.min_size}-{case.precision}.onnx"
    if not path.exists():
        model = zoo.create_model(MODELS[case.model], min_size=case.min_size, max_size=case.min_size * 5 // 3)
        samples = [probe.image for probe in photos(SHARED / "data/coco/train", CALIBRATION_IMAGES)]
        zoo.export_model(model, path, precision=case.precision, samples=samples if case.precision == "int8" else None)
    return path


@PROGRESS.kept
def accuracy(case: Case) -> list[float]:
    scores = zoo.evaluate(file_of(case), LABELS)
    return [scores[kind]["AP"] for kind in KINDS]


def timings(cases: list[Case]) -> dict[Case, Timing]:
    """Time every case in turn, at its recommended threshold, on the first photos of people that have the usual size."""
    records = [record for record in load_dataset(LABELS).records if len(record.labels)]
    paths = [record.path for record in records if (record.height, record.width) == PHOTO_SIZE]
    predictors = {str(case): zoo.Predictor(file_of(case)) for case in cases}
    measured = interleaved(predictors, [read_image(path) for path in paths[:TIMED_PHOTOS]], rounds=3)
    return dict(zip(cases, measured.values(), strict=True))


def plot(times: dict[Case, Timing]) -> None:
    figure = Figure(figsize=(6.4, 3.6), dpi=100, layout="constrained")
    axes = figure.subplots()
    points = {case: (timing.milliseconds, mean(accuracy(case))) for case, timing in times.items()}
    for model, colour in zip(MODELS, ("tab:blue", "tab:orange"), strict=True):
        curve = [points[Case(model, size)] for size in SIZES[model]]
        axes.plot(*zip(*curve, strict=True), "o-", color=colour, label=model)
        axes.plot(*points[Case(model, OWN_SIZE, "int8")], "s", color=colour, label=f"{model}, int8 at {OWN_SIZE}")
        for size, point in zip(SIZES[model], curve, strict=True):
            axes.annotate(str(size), point, xytext=(-2, -13), textcoords="offset points", fontsize="x-small")
    axes.set(xlabel="Milliseconds for a photo", ylabel="Mean of box, mask and keypoint AP", xlim=(0, None))
    axes.set_ylim(0, 1.1 * max(ap for _, ap in points.values()))
    axes.grid(alpha=0.3)
    axes.legend(title="Numbers are min_size", loc="lower right")
    figure.savefig(PLOT)


def main() -> None:
    cases = [Case(model, size) for model in MODELS for size in SIZES[model]]
    cases += [Case(model, OWN_SIZE, "int8") for model in MODELS]
    ap = {case: accuracy(case) for case in cases}
    times = timings(cases)
    usual = Case("lite", OWN_SIZE)
    rows = []
    for case in cases:
        share = mean(own / lite for own, lite in zip(ap[case], ap[usual], strict=True))
        speed = times[usual].milliseconds / times[case].milliseconds
        rows.append([*case, *(f"{each:.3f}" for each in ap[case]), f"{share:.0%}", times[case], f"{speed:.1f}×"])
    header = ["", "min_size", "", "boxes", "masks", "keypoints", "share of the lite AP", "time", "times as fast"]
    print_table("AP and time", header, rows)
    plot(times)
    print(f"\nThe plot is {PLOT}.")
    PROGRESS.clear()


if __name__ == "__main__":
    main()
