"""Times rcnn-zoo against torchvision, and prints the tables of docs/speed.md: python speed.py SHARED [PART… | quick]

By default it runs every part but `accuracy`. The same command goes on with a stopped run.
"""

import subprocess
import sys
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import profiles
import torch
from files import FILES, make_files, our_cpu_file, our_file, reference, their_model
from PIL import Image
from predictors import every_detection
from printing import print_table
from progress import Progress
from sides import THREADS, our_predictor, side

import zoo
from zoo.data import load_dataset
from zoo.evaluation import evaluate
from zoo.evaluation.timing import Timing, interleaved
from zoo.media.images import read_image
from zoo.training.defaults import recipe_for_data, settings_for_data
from zoo.training.processes import Processes
from zoo.training.recipe import Recipe
from zoo.training.samples import Key, Samples
from zoo.training.trainer import Trainer

SHARED = Path(sys.argv[1])
IS_QUICK = sys.argv[2:] == ["quick"]
NAMES = ["maskrcnn_resnet18_fpn_lite", "fasterrcnn_resnet50_fpn"] if IS_QUICK else reference(SHARED).NAMES
LITE = [name for name in NAMES if name.endswith("lite")]
NANO = [f"{family}rcnn_mobilenet_v4_fpn_nano" for family in ("faster", "mask", "keypoint")]
PEOPLE = load_dataset(SHARED / "data/coco/annotations/person_keypoints_val.json")
PATHS = [record.path for record in PEOPLE.records if len(record.labels)][:4]
PHOTOS = [read_image(path) for path in PATHS]
PROGRESS = Progress(FILES / "speed.json")
LARGE_AP_IMAGES = 16  # for ResNet-50, which would take half an hour for all of them
PEAK_SIDE = 3072  # of the square matrices whose product shows the peak
BATCH_SIZES = (1, 2, 4, 8)
IMAGE_WIDTHS = range(500, 831, 33)  # the first is the cold start, and ten are new
AGAINST = {
    "eager": "tv-eager",
    "script": "tv-script",
    "portable": "tv-onnx",
    "onnx": "tv-onnx",
}


def files() -> None:
    make_files(SHARED, NAMES)


def times() -> None:
    order = ["tv-eager", "eager", "tv-script", "script", "tv-onnx", "portable", "onnx", "int8", "openvino-int8"]

    @PROGRESS.kept
    def measure(name: str) -> dict[str, Timing]:
        sides = {which: side(SHARED, name, which) for which in order}
        return interleaved(sides, PHOTOS[: 4 if name in LITE else 1], rounds=3)

    measured = {name: {which: Timing(*each) for which, each in measure(name).items()} for name in NAMES}
    print_table("Time for an image", ["", *order], ([name, *timings.values()] for name, timings in measured.items()))
    ratios = []
    for timings in measured.values():
        spent = {which: timing.milliseconds for which, timing in timings.items()}
        quickest = min(value for which, value in spent.items() if not which.startswith("tv-"))
        ratios.append(
            [*(spent[theirs] / spent[ours] for ours, theirs in AGAINST.items()), spent["tv-eager"] / quickest]
        )
    ratios.append([geometric_mean(column) for column in zip(*ratios, strict=True)])
    rows = ([name, *(f"{r:.2f}×" for r in row)] for name, row in zip([*NAMES, "geometric mean"], ratios, strict=True))
    header = ["", *(f"{ours} against {theirs}" for ours, theirs in AGAINST.items()), "quickest against tv-eager"]
    print_table("Times as fast", header, rows)


def peak() -> None:
    """The file runs as it is written, since the optimised graph's Winograd convolutions do less arithmetic."""

    @PROGRESS.kept
    def row(name: str) -> list[object]:
        is_nano = name in NANO  # which torchvision lacks
        model = zoo.create_model(name) if is_nano else zoo.from_torchvision(their_model(SHARED, name))
        source = name if is_nano else our_file(SHARED, name, "fp32")
        predictor = every_detection(source, threads=THREADS, providers=["CPUExecutionProvider"])
        matrix = torch.rand(PEAK_SIDE, PEAK_SIDE)
        array = matrix.numpy()
        gflop = profiles.gflop(model, PHOTOS[0])
        # Which of the two libraries is faster depends on the processor's maker.
        sides = {"model": predictor, "torch": lambda _: matrix @ matrix, "numpy": lambda _: array @ array}
        own, *products = (timing.milliseconds for timing in interleaved(sides, PHOTOS[:1], rounds=3).values())
        rate = 1000 * gflop / own
        peak_rate = 2 * PEAK_SIDE**3 / 1e6 / min(products)
        return [name, f"{gflop:.1f}", f"{rate:.0f}", f"{peak_rate:.0f}", f"{rate / peak_rate:.0%}"]

    header = ["", "GFLOP", "GFLOP/s", "a large matrix product's GFLOP/s", "share"]
    print_table("Share of the processor's peak", header, map(row, [*NANO, *NAMES]))


def stages() -> None:
    @PROGRESS.kept
    def row(name: str) -> list[object]:
        theirs = their_model(SHARED, name)
        ours, their_own = (profiles.stages(model, PHOTOS[0]) for model in (zoo.from_torchvision(theirs), theirs))
        return [name, *(f"{their_own[key]:.0f} → {ours[key]:.0f}" for key in ours)]

    header = ["", "backbone", "RPN", "pooling", "heads", "rest"]
    print_table("Eager stages in ms, torchvision's → ours", header, map(row, NAMES))


def operators() -> None:
    @PROGRESS.kept
    def row(name: str, kind: str) -> list[object]:
        paths = our_file(SHARED, name, kind), our_cpu_file(SHARED, name, kind)
        before, after = (profiles.operators(path, PHOTOS[0]) for path in paths)
        return [name, kind, *(f"{before[key]:.0f} → {after[key]:.0f}" for key in before)]

    rows = (row(name, kind) for name in NAMES if name.startswith("faster") for kind in ("fp32", "int8"))
    print_table("ONNX Runtime in ms, portable → for the CPU", ["", "", *profiles.OPERATORS, "other"], rows)


def in_fresh_process(*arguments: object) -> int:
    script = Path(__file__).with_name("fresh_process.py")
    return int(subprocess.check_output([sys.executable, script, *map(str, arguments)]))


def memory() -> None:
    @PROGRESS.kept
    def row(name: str) -> list[object]:
        path = our_file(SHARED, name, "fp32")
        portable = in_fresh_process(path, PATHS[0], "CPUExecutionProvider")
        peaks = [in_fresh_process(each, PATHS[0]) for each in (our_cpu_file(SHARED, name, "fp32"), path)]
        return [name, portable, *(f"{peak}, {peak / portable:.2f}×" for peak in peaks)]

    header = ["", "portable", "for the CPU", "rewritten when opened"]
    print_table("Peak memory in MB, without torch", header, (row(name) for name in NAMES if name not in LITE))


def start() -> None:
    timings = interleaved({name: lambda path, name=name: in_fresh_process(name, path) for name in LITE}, PATHS[:1], 3)
    print_table("From starting Python to the first result", ["", "time"], map(list, timings.items()))


def shapes() -> None:
    name = "maskrcnn_resnet18_fpn_lite"

    @PROGRESS.kept
    def row(kind: str) -> list[object]:
        path = our_file(SHARED, name, kind) if kind else name
        source = path if kind else zoo.create_model(name)
        sides = {str(size): every_detection(source, batch_size=size, threads=THREADS) for size in BATCH_SIZES}
        images = PHOTOS[:1] * max(BATCH_SIZES)
        batches = [timing.milliseconds / len(images) for timing in interleaved(sides, [images], rounds=2).values()]
        predictor, stalls = every_detection(source, threads=THREADS), []
        for width in IMAGE_WIDTHS:
            image, seconds = np.array(Image.fromarray(PHOTOS[0]).resize((width, 480))), []
            for _ in range(3):
                began = time.perf_counter()
                predictor(image)
                seconds.append(time.perf_counter() - began)
            stalls.append(max(seconds) / min(seconds))
        return [
            kind or "eager",
            *(f"{each:.0f} ms" for each in batches),
            f"{max(stalls[1:]):.2f}×",
            f"{stalls[0]:.2f}×",
        ]

    header = ["", *(f"batch {size}" for size in BATCH_SIZES), "worst of ten new sizes", "first call"]
    print_table(f"{name}: time for an image, and cold against warm calls", header, map(row, ("", "script", "fp32")))


class TheirLoss(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: list, targets: list) -> torch.Tensor:
        return sum(self.model(images, targets).values())


def training() -> None:
    """Every side gets the same two images at full size, and the same optimiser."""

    @PROGRESS.kept
    def row(name: str) -> list[object]:
        theirs = their_model(SHARED, name)
        same = zoo.from_torchvision(theirs)
        spec = same._describe().spec
        theirs._metadata = same._metadata  # from which the trainer reads the input's settings
        if predictor := theirs.roi_heads.keypoint_predictor:  # its loss cannot take channels-last heatmaps
            predictor.register_forward_hook(lambda _, __, heatmaps: heatmaps.contiguous())
        records = [record for record in PEOPLE.records if len(record.labels) and not record.crowd.any()][:2]
        plain = Recipe(epochs=1000, lr=1e-6, losses="torchvision", head_regions=0, ignore_cut=False)
        batch = [Samples(records, spec, None, plain)[Key(index)] for index in range(2)]
        usual = zoo.create_model(name, None, **settings_for_data(spec, records, 0, may_resize=False))
        usual.load_state_dict(same.state_dict())
        recipes = plain, plain, recipe_for_data({"lr": 1e-6}, spec, spec, records, 1)
        cpu = Processes(torch.device("cpu"))
        trainers = [Trainer(model, recipe, cpu) for model, recipe in zip((theirs, same, usual), recipes, strict=True)]
        trainers[0].loss_module = TheirLoss(theirs)
        timings = interleaved({str(n): each.advance for n, each in enumerate(trainers)}, [batch], rounds=3).values()
        first, *others = (timing.milliseconds for timing in timings)
        return [name, *map(str, timings), *(f"{first / each:.2f}×" for each in others)]

    header = ["", "torchvision", "ours, its losses", "ours, default recipe", "its losses", "default recipe"]
    print_table("A training step of two images", header, map(row, LITE))


def accuracy() -> None:
    """Faster R-CNN's boxes are Mask R-CNN's."""

    @PROGRESS.kept
    def row(name: str, which: str) -> list[object]:
        records = PEOPLE.records if name in LITE else PEOPLE.records[:LARGE_AP_IMAGES]
        scores = evaluate(our_predictor(SHARED, name, which)._runner.engine, records, PEOPLE.labels)
        figures = [f"{scores[kind]['AP']:.3f}" if kind in scores else "" for kind in ("bbox", "segm", "keypoints")]
        return [name, which, len(records), *figures]

    names = [name for name in NAMES if not name.startswith("faster")]
    lite_sides = "openvino-int8", "bf16"
    rows = (row(name, which) for name in names for which in ("onnx", "int8", *(lite_sides if name in LITE else ())))
    print_table("AP for people", ["", "", "images", "boxes", "masks", "keypoints"], rows)


USUAL_PARTS = (files, times, peak, stages, operators, memory, start, shapes, training)
PARTS = {each.__name__: each for each in (*USUAL_PARTS, accuracy)}
if __name__ == "__main__":
    processor = torch.cpu.get_capabilities()
    features = [key for key, present in processor.items() if present and ("vnni" in key or "bf16" in key)]
    print(f"{processor.get('cpu_name')}, {THREADS} threads, with {features}; torch {torch.__version__}")
    for part in (files, times) if IS_QUICK else [PARTS[name] for name in sys.argv[2:]] or USUAL_PARTS:
        part()
    PROGRESS.clear()
