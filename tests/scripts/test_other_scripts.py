"""The scripts for the examples, the manual, the bundled weights, the releases and the peers."""

import json
import lzma
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
import rasterio
import torch
from made_files import text
from PIL import Image
from recordings import RECORDED, config_text, write_checkpoint
from script_runs import copy_script, mini_as_lite, run_script, write_data_sets, write_people, write_reference
from shapes import TINY
from support import BOTH, LITE, ROOT, SMALL, command, linux_only, mini

import zoo
from zoo import cli
from zoo.data import load_dataset
from zoo.export.from_template import build_onnx_from_template
from zoo.resolving.resolve import resolve
from zoo.training import epochs, run

full = pytest.mark.full


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_script_is_named_by_a_test():
    tests = "".join(path.read_text("utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    patterns = ["examples/*.py", "examples/*.sh", "examples/*/*.py", "docs/*.py", "weights/**/*.py"]
    scripts = [path for pattern in patterns for path in ROOT.glob(pattern)]
    unnamed = [path.name for path in scripts if path.name not in tests]
    assert len(scripts) > 10 and unnamed == []


@full
@linux_only
@pytest.mark.parametrize("script", ["bccd.sh", "facades.sh", "tubes.sh"])
def test_an_example_trains_and_scores_both_files(script, tmp_path, monkeypatch):
    """The shell notes its commands, which then run in this process. The last export has tests of its own."""
    write_data_sets(Path("data"))
    text(Path("bin/rcnn-zoo"), '#!/bin/sh\necho "$@" >> commands\n').chmod(0o755)
    text(Path("bin/python"), f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n').chmod(0o755)  # for split_coco.py
    env = os.environ | {"PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["sh", ROOT / "examples" / script, f"data/{Path(script).stem}", "run", "1"], env=env, check=True)

    monkeypatch.setattr(
        run, "finish", lambda *_: build_onnx_from_template(resolve("run/best.safetensors"), Path("run/best.onnx"))
    )
    train, *others = map(str.split, Path("commands").read_text().splitlines())
    with mini_as_lite():
        command(*train, *(f"--set={key}={value}" for key, value in TINY.items()))
    for arguments in others:
        command(*arguments)
    assert ["bbox" in json.loads(path.read_text()) for path in Path("run").glob("test.*.json")] == [True, True]


def test_the_trees_of_the_aerial_example_become_squares_on_their_maps():
    place = {"crs": "EPSG:26911", "transform": rasterio.Affine(0.5, 0, 400_000, 0, -0.5, 3_700_000)}
    tree = {"type": "Feature", "properties": {}, "geometry": {"type": "Point", "coordinates": [400_010, 3_699_990]}}
    crs = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::26911"}}
    Path("clone/images").mkdir(parents=True)
    for seed, split in enumerate(("train", "val", "test")):
        text(Path(f"clone/{split}.txt"), f"map{seed}\n")
        text(
            Path(f"clone/json/map{seed}.json"),
            json.dumps({"type": "FeatureCollection", "crs": crs, "features": [tree]}),
        )
        with rasterio.open(f"clone/images/map{seed}.tif", "w", "GTiff", 64, 64, 4, dtype="uint8", **place) as file:
            file.write(np.random.default_rng(seed).integers(1, 255, (4, 64, 64), np.uint8))
    assert run_script(ROOT / "examples/urban_trees.py", "clone", "trees", 5) == 0
    (record,) = load_dataset("trees").splits["val"]
    assert record.boxes.tolist() == [pytest.approx([12, 12, 28, 28])]


def test_the_tutorials_shapes_are_a_data_set():
    assert run_script(ROOT / "examples/draw_shapes.py", "shapes") == 0
    assert {name: len(records) for name, records in load_dataset("shapes").splits.items()} == {"train": 16, "val": 6}


def test_the_drawn_bars_are_a_data_set_of_rotated_boxes():
    assert run_script(ROOT / "examples/draw_bars.py", "bars") == 0
    dataset = load_dataset("bars")
    assert {name: len(records) for name, records in dataset.splits.items()} == {"train": 24, "val": 6}
    assert dataset.has_orientations


@full
def test_the_readmes_images_are_drawn(tmp_path):
    with mini_as_lite():
        assert run_script(copy_script("docs/output.py", tmp_path, HEIGHT=120)) == 0
    assert [Image.open(f"docs/{name}.jpg").size for name in ("output", "jobs")] == [(1536, 512), (360, 120)]


def test_the_generated_pages_are_written(tmp_path):
    assert run_script(copy_script("docs/reference.py", tmp_path)) == 0
    assert BOTH in Path("docs/models.md").read_text("utf-8")


@full
def test_the_recipe_of_the_bundled_weights_runs_with_its_readmes_options(monkeypatch):
    files = [Path(f"coco/annotations/person_keypoints_{split}2017.json") for split in ("train", "val")]
    write_people(Path("coco/train2017"), files[0], count=3)
    text(files[1], json.dumps(json.loads(files[0].read_text()) | {"images": [], "annotations": []}))
    text(Path("ids.txt"), "1\n2\n")
    monkeypatch.setattr(zoo, "train", partial(zoo.train, **TINY, epochs=1, crop=128))
    monkeypatch.setattr(epochs.Epochs, "_save", lambda _: None)
    monkeypatch.setattr(run, "finish", lambda *_: {})
    start = ROOT / "weights/resnet18_fpn_lite.safetensors"
    options = ["--images", "coco", "--start", start, "--output", "out/weights", "--ids", "ids.txt"]
    assert run_script(ROOT / "weights/recipe/make.py", *files, *options) == 0
    assert Path("out/weights", start.name).stat().st_size == start.stat().st_size


@pytest.mark.usefixtures("brief_validation")
@full
def test_a_graph_template_is_built(tmp_path, monkeypatch):
    """The stored template stands in for a new capture, which has tests of its own."""
    stored = lzma.decompress((ROOT / "weights/graphs/resnet18_fpn_lite.onnx.xz").read_bytes())
    monkeypatch.setattr("zoo.export.templates.capture_template", lambda _: onnx.load_model_from_string(stored))
    create_model = zoo.create_model
    monkeypatch.setattr(zoo, "create_model", lambda *arguments, **options: create_model(*arguments, **options | SMALL))
    monkeypatch.setattr(zoo, "list_models", lambda: [LITE["faster"]])
    script = copy_script("weights/graphs/build.py", tmp_path)
    script.write_text(script.read_text("utf-8").replace("GRAPHS /", "Path() /"), "utf-8")
    assert script.read_text("utf-8").count("GRAPHS") == 1  # only its import, so the real templates stay
    assert run_script(script, "resnet18_fpn_lite") == 0
    assert json.loads(Path("resnet18_fpn_lite.json").read_text())["validated"]["faster"]["validation"]["passed"]


@full
def test_a_release_is_recorded(tmp_path, monkeypatch):
    """An earlier record's files stand in for those that take minutes to train and export."""
    earlier = tmp_path / "earlier"
    with tarfile.open(ROOT / "tests/release/de05e7e/files.tar.xz") as archive:
        archive.extractall(earlier, filter="data")
    monkeypatch.syspath_prepend(ROOT / "tests/release")
    real_main = cli.main

    def main(arguments):
        cli.app.parse_args(arguments, exit_on_error=False)
        verb, model, output = *arguments[:2], arguments[arguments.index("-o") + 1]
        if verb == "train":
            Path(output).mkdir()
            shutil.copy(earlier / Path(model).with_suffix(".safetensors"), f"{output}/best.safetensors")
            shutil.copy(earlier / "faster.onnx", f"{output}/best.onnx")
        elif verb == "predict":
            real_main(arguments)
        else:
            (shutil.copytree if verb == "publish" else shutil.copy)(earlier / output, output)

    monkeypatch.setattr(cli, "main", main)
    monkeypatch.setattr(zoo, "list_models", lambda _: [BOTH])
    monkeypatch.setattr(run, "finish", lambda *_: {})
    monkeypatch.setattr(torch.cpu, "get_capabilities", torch.cpu.get_capabilities)  # the script replaces it
    exports = {"faster.onnx": "", "mask.preset.onnx": "--preset preset.yaml"}  # a .pt2 takes long to load
    assert run_script(copy_script("tests/release/record.py", tmp_path, EXPORTS=exports), "recorded") == 0
    with tarfile.open("recorded/files.tar.xz") as archive:
        assert {"./results.npz", "./half_run/resume.state", "./predicted_onnx/results.json"} <= set(archive.getnames())
    assert json.loads(Path("recorded/examples.json").read_text())["tutorial"]


@pytest.fixture
def peers(tmp_path):
    """Return environments whose Python answers a job with the folder of that name, in place of running detectron2."""
    write_reference(tmp_path / "shared")
    answer = f'#!/bin/sh\nmkdir -p "$4" && cp -r {shlex.quote(str(tmp_path))}/"$5" "$4"\n'
    text(tmp_path / "peers/detectron2/bin/python", answer).chmod(0o755)
    return tmp_path / "peers"


@full
@linux_only
def test_a_peers_results_are_compared(peers, capsys):
    write_checkpoint("detectron2/cascade", Path("cascade"))
    shutil.copy(RECORDED / "detectron2/cascade/results.npz", "cascade")
    assert run_script(ROOT / "tests/peers/compare.py", peers, "shared", "detectron2/cascade") == 0
    assert re.search(r"detectron2/cascade +lite +[1-9]", capsys.readouterr().out)


@full
@linux_only
def test_a_peer_is_timed(peers, tmp_path, capsys):
    text(Path("time-mask/seconds.json"), "[1, 2, 2]")
    zoo.save_model(mini("mask"), "time-mask/model.pth")
    copy_script("benchmarks/printing.py", tmp_path)
    script = copy_script("benchmarks/imported.py", tmp_path, CASES=[("detectron2", "mask")])
    assert run_script(script, peers, "shared") == 0
    assert "| detectron2 | mask | 2000 → " in capsys.readouterr().out


@full
def test_the_check_of_the_oldest_torch_runs_in_this_one(capsys):
    assert run_script(ROOT / "tests/hub/oldest_torch.py") == 0
    assert "Both variants agree" in capsys.readouterr().out


def test_the_accepted_configurations_are_counted(capsys):
    site = "lib/python3.12/site-packages"
    text(Path(f"peers/detectron2/{site}/detectron2/model_zoo/configs/a.yaml"), config_text("detectron2/cascade"))
    text(Path(f"peers/mmdetection/{site}/mmdet/.mim/configs/a.py"), config_text("mmdetection/mask"))
    for environment, project in (("mmdetection", "mmrotate"), ("mmrotate0", "mmrotate0")):
        text(Path(f"peers/{environment}/{site}/mmrotate/.mim/configs/a.py"), config_text(f"{project}/oriented"))
    assert run_script(ROOT / "tests/peers/accepted_configs.py", "peers") == 0
    assert capsys.readouterr().out == "detectron2: 1 of 1\nmmdetection: 1 of 1\nmmrotate: 1 of 1\nmmrotate0: 1 of 1\n"
