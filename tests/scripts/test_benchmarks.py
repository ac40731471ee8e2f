"""Each benchmark runs to its table, with few images, small models and short runs. The figures mean nothing."""

import concurrent.futures
import inspect
import json
import re
import shutil
import subprocess
import sys
import time
import timeit
from functools import partial
from pathlib import Path
from unittest.mock import create_autospec

import pytest
import torch
from made_files import text
from script_runs import Code, copy_script, mini_as_lite, run_script, write_data_sets, write_reference
from shapes import TINY
from support import LITE, MINI, NANO, ROOT, linux_only
from twins import torchvision_lite

import zoo
from zoo.evaluation import timing
from zoo.export import model_files
from zoo.export.export_model import export_model
from zoo.export.from_template import build_onnx_from_template, why_no_template
from zoo.registry import costs
from zoo.resolving.resolve import ResolvedModel, resolve
from zoo.training import epochs, run

pytestmark = [pytest.mark.full, linux_only, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """Return a folder of datasets and reference models, which the benchmarks only read."""
    folder = tmp_path_factory.mktemp("shared")
    write_data_sets(folder / "data")
    write_reference(folder)
    return folder


@pytest.fixture
def mini_models(stand_ins):
    """The real lite model first labels the stand-ins."""
    with mini_as_lite():
        yield


def time_once(candidates, inputs, rounds):
    """Stand in for `interleaved`, with one call of each candidate."""
    seconds = {name: timeit.timeit(partial(call, inputs[0]), number=1) for name, call in candidates.items()}
    return {name: timing.Timing(1000 * each, 0) for name, each in seconds.items()}


@pytest.fixture
def benchmark(stand_ins, tmp_path, monkeypatch, capsys, brief_validation):
    """Return a function that runs a copy of a benchmark, with other constants, and returns what it printed."""
    shutil.copytree(ROOT / "benchmarks", tmp_path / "benchmarks")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "shared").symlink_to(stand_ins)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(timing, "interleaved", create_autospec(timing.interleaved, side_effect=time_once))

    def run_benchmark(name, *arguments, **constants):
        assert run_script(copy_script(f"benchmarks/{name}", tmp_path, **constants), *arguments) == 0
        return capsys.readouterr().out

    threads = torch.get_num_threads()
    yield run_benchmark
    torch.set_num_threads(threads)


@pytest.fixture
def quick_exports(monkeypatch):
    """Exports have their own tests. Here each is an ONNX file from a template, whatever was asked for."""

    def fill(model, path, *arguments, **options):
        inspect.signature(export_model).bind(model, path, *arguments, **options)
        if isinstance(model, torch.nn.Module):
            model = ResolvedModel(model._metadata, {key: each.numpy() for key, each in model.state_dict().items()})
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        model = model if isinstance(model, ResolvedModel) else resolve(model)
        build_onnx_from_template(resolve(MINI["mask"]) if why_no_template(model) else model, path)
        return {"detections": 1, "warnings": []}

    monkeypatch.setattr(zoo, "export_model", fill)


@pytest.fixture
def quick_runs(monkeypatch):
    """Scripts that a benchmark starts run in this process, one at a time, and train one epoch with no state saved."""
    real_run, train = subprocess.run, zoo.train

    def run_here(command, **options):
        if command[0] != sys.executable:
            return real_run(command, **options)
        with monkeypatch.context() as patches:
            for module, name in ((time, "monotonic"), (epochs, "epoch_line"), (run, "finish")):
                patches.setattr(module, name, getattr(module, name))  # training_run.py replaces these
            assert run_script(*command[1:]) == 0

    monkeypatch.setattr(subprocess, "run", run_here)
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    monkeypatch.setattr(epochs.Epochs, "_save", lambda _: None)
    short = {"epochs": 1, "time": None}
    monkeypatch.setattr(zoo, "train", lambda *arguments, **options: train(*arguments, **TINY | options | short))


def test_every_benchmark_is_run_here():
    source = Path(__file__).read_text("utf-8")
    others = {"fresh_process", "training_run", "tutorial_loop", "printing", "profiles", "sides"}  # which those run
    others |= {"predictors", "progress"}  # which the others import
    others.add("serving")  # which tests/serving runs
    others.add("imported")  # which is run with the peers' scripts
    assert {path.stem for path in (ROOT / "benchmarks").glob("*.py") if f'"{path.name}"' not in source} <= others


def test_readers(benchmark):
    assert "| csv, as DeepForest |" in benchmark("readers.py", "2", TESTS=str(ROOT / "tests"))


def test_speed_and_its_files(benchmark):
    name = LITE["faster"]
    assert "detections agree" in benchmark("files.py", "shared", name)
    parts = ["files", "times", "peak", "stages", "operators", "start", "training"]
    printed = benchmark("speed.py", "shared", *parts, PEAK_SIDE=64, NANO=[NANO["faster"]])
    assert printed.count(f"| {name} |") == 8 and f"| {NANO['faster']} |" in printed
    assert f"| {name} |" in benchmark("speed.py", "shared", "memory", LITE=[])

    for kind in ("fp32.onnx", "int8.onnx", "script.pt"):  # the other parts take a Mask R-CNN's files
        shutil.copy(f"out/bench/{name}.{kind}", f"out/bench/{LITE['mask']}.{kind}")
    with mini_as_lite():
        assert "| script |" in benchmark("speed.py", "shared", "shapes", BATCH_SIZES=(2,), IMAGE_WIDTHS=(500, 533))
    printed = benchmark("speed.py", "shared", "accuracy", NAMES=[LITE["mask"]], LITE=[])
    assert re.search(r"\| int8 \| 4 \| 0\.[1-9]", printed)


def test_a_stopped_benchmark_goes_on_and_a_finished_one_measures_anew(benchmark, monkeypatch):
    names = [LITE["faster"], LITE["mask"]]
    models = [zoo.load_model(MINI["faster"]) for _ in range(4)]
    convert = create_autospec(zoo.from_torchvision, side_effect=[models[0], KeyboardInterrupt, *models[1:]])
    monkeypatch.setattr(zoo, "from_torchvision", convert)
    with pytest.raises(KeyboardInterrupt):
        benchmark("speed.py", "shared", "stages", NAMES=names)
    for calls_so_far in (3, 5):
        printed = benchmark("speed.py", "shared", "stages", NAMES=names)
        assert all(f"| {name} |" in printed for name in names) and convert.call_count == calls_so_far


@pytest.mark.parametrize(
    ("part", "row"),
    [("onnx", "| opencv, edge |"), ("tflite", "LiteRT on 4 images"), ("resnet50", "Peak memory of the edge file")],
)
def test_runtimes(benchmark, mini_models, quick_exports, part, row, monkeypatch):
    monkeypatch.setattr(model_files, "write_model_file", lambda model, path, *_, **__: zoo.export_model(model, path))
    assert row in benchmark("runtimes.py", "shared", part, LITE_SETTINGS={"box_detections_per_img": 5})


def test_nano(benchmark, mini_models, quick_exports):
    constants = {"SIZES": {"lite": (160,), "nano": (128, 160)}, "OWN_SIZE": 160, "PHOTO_SIZE": (240, 264)}
    printed = benchmark("nano.py", "shared", MINI["maskkeypoint"], **constants)
    assert re.search(r"\| nano \| 160 \| int8 \| 0\.[1-9].* 100% ", printed)
    assert Path("out/bench/nano.png").exists()


def test_compatibility(benchmark, mini_models, quick_exports, monkeypatch):
    monkeypatch.setattr(concurrent.futures, "ProcessPoolExecutor", lambda *_: concurrent.futures.ThreadPoolExecutor(1))
    page = text(Path("docs/compatibility.md"), (ROOT / "docs/compatibility.md").read_text("utf-8"))
    benchmark("compatibility.py", MODELS=[LITE["faster"]], PRESETS=("dynamic",))
    assert page.read_text("utf-8").splitlines()[-1].count("✓") == 4


def test_costs(benchmark, mini_models, monkeypatch):
    monkeypatch.setattr(zoo, "list_models", lambda: [LITE["faster"], "fasterrcnn_mobilenet_v3_large_320_fpn"])
    monkeypatch.setattr(costs, "COSTS", Path("costs.json"))
    benchmark("costs.py", ENOUGH_SECONDS=1e-9)
    assert [each["megabytes"] for each in json.loads(Path("costs.json").read_text()).values()] == [78, 0]


def test_edge_bounds(benchmark):
    assert f"| {LITE['faster']} | 5 |" in benchmark("edge_bounds.py", "shared", MODELS={LITE["faster"]: 4})


def test_gpu_on_a_cpu(benchmark, monkeypatch):
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "No GPU")
    monkeypatch.setattr("twins.torchvision_lite", partial(torchvision_lite, min_size=64, rpn_post_nms_top_n_test=5))
    constants = {
        "(DEVICE, PROVIDER, ROUNDS, CALLS)": ("cpu", "CPUExecutionProvider", 1, 1),
        "(FAMILIES, BACKBONES)": (["mask"], ["resnet18_fpn_lite"]),
    }
    printed = benchmark("gpu.py", BUNDLED=[NANO["faster"]], BATCH_SIZES=[2], **constants)
    assert "| Times faster |" in printed and f"| {NANO['faster']} |" in printed


def test_large_image(benchmark):
    assert re.search(r"\| 1024 \| [1-9]", benchmark("large_image.py", 1024))


@pytest.mark.further_environment
def test_tiles(benchmark, mini_models):
    assert re.search(r"SAHI, with NMS \| [01]\.", benchmark("tiles.py", "shared", 0, SIDE=2))


def test_video(benchmark, mini_models):
    assert re.search(r"\| [\d.]+ \| [\d.]+ \| \d+% \|", benchmark("video.py", 2, SIZE=(120, 160)))


def test_tracking(benchmark, mini_models):
    assert "| Every fifth frame |" in benchmark("tracking.py", "shared", FRAMES=6)


def test_training(benchmark, mini_models, quick_runs):
    tasks = re.findall(r"\| (\w+) \| 3 \|", benchmark("training.py", "shared", 3))
    assert tasks == ["facades", "bccd", "bccd_nano", "tubes"]


@pytest.fixture
def random_timm(monkeypatch):
    """ImageNet weights would be downloaded."""
    timm = pytest.importorskip("timm")
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **options: create(name, False, **options))


def test_large_models(benchmark, quick_runs):
    start = "resnet50_as_in_detectron2"  # which is made from resnet50
    printed = benchmark("large_models.py", "shared", SECONDS=0, STARTS=Code(f"[{start}]"))
    assert re.search(rf"\| {start} \| 0\.\d+ \| 0\.", printed)


def test_int8_backbones(benchmark, quick_runs, quick_exports, random_timm):
    assert re.search(r"\| swin \| 0\.\d+ → 0\.", benchmark("int8_backbones.py", "shared", "swin"))
