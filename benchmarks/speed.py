"""Times rcnn-zoo against torchvision, and prints the tables of docs/speed.md: python speed.py SHARED [PART…]"""

import subprocess
import sys
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import profiles
import torch
from PIL import Image
from printing import print_table
from sides import FILES, THREADS, our_file, reference, side, their_file

import zoo
from zoo.api.opening import open_engine
from zoo.data import load_dataset
from zoo.evaluation import evaluate
from zoo.evaluation.timing import interleaved
from zoo.runtime.engines import Options
from zoo.runtime.images import read_image
from zoo.training.choices import chosen_recipe, chosen_settings
from zoo.training.processes import Processes
from zoo.training.recipe import Recipe
from zoo.training.samples import Key, Samples
from zoo.training.trainer import Trainer

SHARED = Path(sys.argv[1])
NAMES = reference(SHARED).NAMES
LITE = [name for name in NAMES if name.endswith("lite")]
PEOPLE = load_dataset(SHARED / "data/coco/annotations/person_keypoints_val.json")
PATHS = [record.path for record in PEOPLE.records if len(record.labels)][:4]
PHOTOS = [read_image(path) for path in PATHS]
AGAINST = {
    "eager": "tv-eager",
    "script": "tv-script",
    "onnx": "tv-onnx",
    "int8": "tv-eager",
    "openvino-int8": "tv-eager",
}


def files() -> None:
    for name in NAMES:
        their_file(SHARED, name)
        for suffix in (".pt", ".onnx", ".int8.onnx"):
            our_file(SHARED, name, suffix)


def times() -> None:
    order, measured = ["tv-eager", "eager", "tv-script", "script", "tv-onnx", "onnx", "int8", "openvino-int8"], {}

    def row(name: str) -> list[object]:
        sides, photos = {which: side(SHARED, name, which) for which in order}, PHOTOS[: 4 if name in LITE else 1]
        measured[name] = interleaved(sides, photos, rounds=3)
        return [name, *measured[name].values()]

    print_table("Time for a picture", ["", *order], map(row, NAMES))
    ratios = [[each[b].milliseconds / each[a].milliseconds for a, b in AGAINST.items()] for each in measured.values()]
    ratios.append([geometric_mean(column) for column in zip(*ratios, strict=True)])
    rows = ([name, *(f"{r:.2f}×" for r in row)] for name, row in zip([*NAMES, "geometric mean"], ratios, strict=True))
    print_table("Times faster", ["", *(f"{a} against {b}" for a, b in AGAINST.items())], rows)


def stages() -> None:
    def row(name: str) -> list[object]:
        theirs = reference(SHARED).build(name)
        a, b = (profiles.stages(model, PHOTOS[0]) for model in (zoo.from_torchvision(theirs), theirs))
        shares = profiles.operator_shares(our_file(SHARED, name, ".onnx"), PHOTOS[0])
        return [name, *(f"{a[key]:.0f} / {b[key]:.0f}" for key in a), *(f"{share:.0%}" for share in shares.values())]

    header = ["", "backbone", "RPN", "pooling", "heads", "rest", "ONNX: RoiAlign", "ONNX: other"]
    print_table("Eager stages in ms, ours / torchvision's, and shares of the ONNX file's time", header, map(row, NAMES))


def peak(name: str, which: str, width: int = 640, height: int = 480) -> str:
    arguments = [sys.executable, profiles.__file__, SHARED, name, which, PATHS[0], width, height]
    megabytes, count = subprocess.check_output(list(map(str, arguments)), text=True).split()
    return f"{megabytes} MB" if width == 640 else f"{megabytes} MB for {count} masks"


def memory() -> None:
    order = ["tv-eager", "eager", "tv-onnx", "onnx"]
    print_table(
        "Peak memory of the process", ["", *order], ([name, *(peak(name, each) for each in order)] for name in NAMES)
    )
    order = ["tv-eager", "eager", "onnx"]
    print_table(
        "Pasted masks at 12 megapixels", order, [[peak("maskrcnn_resnet50_fpn", each, 4000, 3000) for each in order]]
    )


def shapes() -> None:
    name = "maskrcnn_resnet18_fpn_lite"

    def row(suffix: str) -> list[object]:
        path = our_file(SHARED, name, suffix) if suffix else name
        source = path if suffix else zoo.create_model(name)
        sides = {str(size): zoo.Predictor(source, batch_size=size, threads=THREADS) for size in (1, 2, 4, 8)}
        batches = [timing.milliseconds / 8 for timing in interleaved(sides, [PHOTOS[:1] * 8], rounds=2).values()]
        predictor, stalls = zoo.Predictor(source, threads=THREADS), []
        for step in range(11):  # the first is the cold start
            image, seconds = np.array(Image.fromarray(PHOTOS[0]).resize((500 + 33 * step, 480))), []
            for _ in range(3):
                began = time.perf_counter()
                predictor(image)
                seconds.append(time.perf_counter() - began)
            stalls.append(max(seconds) / min(seconds))
        return [
            suffix or "eager",
            *(f"{each:.0f} ms" for each in batches),
            f"{max(stalls[1:]):.2f}×",
            f"{stalls[0]:.2f}×",
        ]

    header = ["", *(f"batch {size}" for size in (1, 2, 4, 8)), "worst of ten new sizes", "first call"]
    print_table(f"{name}: time for a picture, and cold against warm calls", header, map(row, ("", ".pt", ".onnx")))


class TheirLoss(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: list, targets: list) -> torch.Tensor:
        return sum(self.model(images, targets).values())


def training() -> None:
    """Every side gets the same two pictures at full size, and the same optimiser."""

    def row(name: str) -> list[object]:
        theirs = reference(SHARED).build(name)
        same = zoo.from_torchvision(theirs)
        spec = same._describe().spec
        if predictor := theirs.roi_heads.keypoint_predictor:  # its loss cannot take channels-last heatmaps
            predictor.register_forward_hook(lambda _, __, heatmaps: heatmaps.contiguous())
        records = [record for record in PEOPLE.records if len(record.labels) and not record.crowd.any()][:2]
        plain = Recipe(epochs=1000, lr=1e-6)
        batch = [Samples(records, spec, None, plain)[Key(index)] for index in range(2)]
        usual = zoo.create_model(name, None, **chosen_settings(spec, records, 0, may_resize=False))
        usual.load_state_dict(same.state_dict())
        recipes = plain, plain, chosen_recipe({"lr": 1e-6}, spec, spec, records, 1)
        cpu = Processes(torch.device("cpu"))
        trainers = [Trainer(model, recipe, cpu) for model, recipe in zip((theirs, same, usual), recipes, strict=True)]
        trainers[0].learner = TheirLoss(theirs)
        timings = interleaved({str(n): each.advance for n, each in enumerate(trainers)}, [batch], rounds=3).values()
        first, *others = (timing.milliseconds for timing in timings)
        return [name, *timings, *(f"{first / each:.2f}×" for each in others)]

    header = ["", "torchvision", "ours, its losses", "ours, default recipe", "its losses", "default recipe"]
    print_table("A training step of two pictures", header, map(row, LITE))


def accuracy() -> None:
    """Of the bundled weights, unlike the other parts."""

    def row(name: str, precision: str, runtime: str) -> list[object]:
        if not (path := FILES / f"{name}.bundled.{precision}.onnx").exists():
            samples = sorted((SHARED / "data/coco/train").iterdir())[:16] if precision == "int8" else None
            zoo.export_model(name, path, precision=precision, samples=samples)
        scores = evaluate(open_engine(path, Options(runtime, THREADS)), PEOPLE.records, PEOPLE.labels)
        figures = [f"{scores[kind]['AP']:.3f}" if kind in scores else "" for kind in ("bbox", "segm", "keypoints")]
        return [name, precision, runtime, *figures, f"{path.stat().st_size / 1e6:.0f} MB"]

    cells = [(precision, "onnxruntime") for precision in ("fp32", "fp16", "int8")] + [("int8", "openvino")]
    rows = (row(name, *cell) for name in LITE[1:] for cell in cells)
    print_table("Person AP in 200 pictures", ["", "precision", "runtime", "boxes", "masks", "keypoints", "file"], rows)


PARTS = {part.__name__: part for part in (files, times, stages, memory, shapes, training, accuracy)}
if __name__ == "__main__":
    processor = torch.cpu.get_capabilities()
    features = [key for key, present in processor.items() if present and ("vnni" in key or "bf16" in key)]
    print(f"{processor.get('cpu_name')}, {THREADS} threads, with {features}; torch {torch.__version__}")
    for part in sys.argv[2:] or PARTS:
        PARTS[part]()
