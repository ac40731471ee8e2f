"""No command loses, mixes or leaks what is the user's."""

import copy
import csv
import json
import shutil
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from shapes import write_shapes
from support import (
    ASTRONAUT,
    CAMERA,
    LITE,
    MINI,
    command,
    mini,
    mini_file,
    photo,
    python,
    refusal,
    small,
)

import zoo
from zoo.files import locked
from zoo.outputs.output_folder import OutputFolder

EVERY_FILE = ["--format", "coco,csv,coco-dataset,labelme", "--crops"]
# A limit on a file's size stands in for a full disk.
WITH_LITTLE_ROOM = """
    import resource
    from zoo.cli import main
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]), int(sys.argv[1])))
    main(sys.argv[2:])
"""
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")


def predict(*arguments):
    command("predict", mini_file("mask"), *arguments)


def write_photos(folder, *names):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(names):
        Image.fromarray(photo(150 + 10 * number, 200)).save(Path(folder, f"{name}.jpg"))


def contents(folder):
    files = [path for path in Path(folder).rglob("*") if path.is_file() and not path.name.startswith(".")]
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in files
        if "earlier" not in path.relative_to(folder).parts
    }


def counted(folder="out"):
    with Path(folder, "counts.csv").open(encoding="utf-8-sig") as file:
        return [Path(row["file"]).name for row in csv.DictReader(file)]


def rows_by_file(folder):
    rows = json.loads(Path(folder, "results.json").read_text())
    return sorted((row["file_name"], row["score"], row["bbox"]) for row in rows)


def test_earlier_and_edited_results_are_kept_and_the_command_says_where(capsys):
    write_photos("day1", "a", "b")
    write_photos("day2", "b", "c")
    predict("day1", "--format", "coco,csv")
    edited = Path("out/results.csv").read_text("utf-8-sig").replace(",", ";") + "added by hand"
    Path("out/results.csv").write_text(edited)
    before = contents("out")
    predict("day2", "--format", "csv")
    assert f"kept in {Path('out/earlier/1')}" in capsys.readouterr().err and contents("out/earlier/1") == before
    assert sorted(contents("out")) == ["b.jpg", "c.jpg", "counts.csv", "results.csv"] and counted() == [
        "b.jpg",
        "c.jpg",
    ]
    predict("day1")
    assert contents("out/earlier/1") == before and counted("out/earlier/2") == ["b.jpg", "c.jpg"]


def test_no_crop_of_an_earlier_run_passes_for_a_new_one():
    predict(ASTRONAUT, CAMERA, "--crops", "--threshold", 0.1)
    predict(ASTRONAUT, "--crops", "--threshold", 0.9)
    predict(ASTRONAUT, "--crops", "--threshold", 0.9, "-o", "alone")
    assert contents("out") == contents("alone") and len(list(Path("out/earlier/1/crops/person").iterdir())) > 2


def test_a_second_run_into_one_folder_is_refused(tmp_path):
    data = write_shapes(tmp_path / "data", 4)
    with locked(Path("out")):
        assert "another run is writing there" in refusal("predict", mini_file(), ASTRONAUT)
        assert "another run is writing there" in refusal("train", MINI["faster"], "--data", data, "-o", "out")
    assert not contents("out")


def test_resuming_with_a_replaced_checkpoint_is_refused():
    model = zoo.create_model(MINI["faster"], min_size=128)
    zoo.save_model(model, "best.safetensors")
    command("predict", "best.safetensors", ASTRONAUT)
    command("predict", Path("best.safetensors").absolute(), ASTRONAUT, "--resume")
    with torch.no_grad():
        model.roi_heads.box_predictor.cls_score.bias[1] += 1
    zoo.save_model(model, "best.safetensors")
    assert "another set of weights" in refusal("predict", "best.safetensors", ASTRONAUT, CAMERA, "--resume")


@pytest.mark.parametrize(
    ("old", "new", "images", "output"),
    [
        ("project", "renamed", "renamed/in", "renamed/out"),
        ("project/in", "project/photos", "project/photos", "project/out"),
        ("project/out", "moved", "project/in", "moved"),
    ],
)
def test_nothing_is_counted_twice_after_a_folder_is_renamed(old, new, images, output):
    write_photos("project/in", "a", "b")
    predict("project/in", "-o", "project/out", "--format", "csv")
    Path(old).rename(new)
    shutil.copy(Path(images, "a.jpg"), Path(images, "copy.jpg"))
    predict(images, "-o", output, "--format", "csv", "--resume")
    assert counted(output) == ["a.jpg", "b.jpg", "copy.jpg"]
    assert str(Path.cwd()) not in Path(output, ".progress.jsonl").read_text()


@pytest.mark.full
@pytest.mark.parametrize("name", ["a", "b"])
def test_a_replaced_image_is_run_again_and_its_corrected_labels_are_kept(name):
    write_photos("in", "a", "b", "c")
    predict("in", *EVERY_FILE)
    before = rows_by_file("out")
    Path(f"out/labelme/{name}.json").write_text("corrected")
    shutil.copy(CAMERA, f"in/{name}.jpg")
    predict("in", *EVERY_FILE, "--resume")
    predict("in", *EVERY_FILE, "-o", "fresh")
    assert rows_by_file("out") == rows_by_file("fresh") and sorted(counted()) == ["a.jpg", "b.jpg", "c.jpg"]
    assert sorted(contents("out")) == sorted(contents("fresh"))
    assert contents("out")[f"{name}.jpg"] == contents("fresh")[f"{name}.jpg"]
    assert len(json.loads(contents("out")["coco-dataset/annotations/instances_default.json"])["images"]) == 3
    assert Path(f"out/earlier/1/labelme/{name}.json").read_text() == "corrected"
    assert rows_by_file("out/earlier/1") == before


def test_an_edit_after_a_kill_is_refused_or_kept(monkeypatch):
    write_photos("in", "a", "b")
    with monkeypatch.context() as patch:
        patch.setattr(OutputFolder, "close", lambda self: None)
        predict("in/a.jpg", "--format", "csv")
    written = Path("out/results.csv").read_bytes()
    Path("out/results.csv").write_bytes(written.replace(b"person", b"people"))
    assert "was edited" in refusal("predict", mini_file("mask"), "in", "--format", "csv", "--resume")
    Path("out/results.csv").write_bytes(written + b"added by hand")
    predict("in", "--format", "csv", "--resume")
    assert Path("out/earlier/1/results.csv").read_bytes().endswith(b"by hand") and counted() == ["a.jpg", "b.jpg"]


def test_each_page_is_drawn_and_counted_and_a_stack_resumes(monkeypatch):
    pages = [Image.fromarray(photo(150, 200 + 10 * number)) for number in range(3)]
    pages[0].save("stack.tif", save_all=True, append_images=pages[1:])
    predict("stack.tif", "--format", "coco,csv", "-o", "whole")
    write = OutputFolder.write
    with monkeypatch.context() as patch:
        patch.setattr(
            OutputFolder, "write", lambda self, each: write(self, each) if each.frame < 2 else Path("no/such").touch()
        )
        refusal("predict", mini_file("mask"), "stack.tif", "--format", "coco,csv")
    predict("stack.tif", "--format", "coco,csv", "--resume")
    assert contents("out") == contents("whole") and len(counted()) == 3 and Path("out/stack_000002.jpg").exists()


@pytest.mark.parametrize("name", ["holiday.jpg", "holiday.png", "holiday.webp"])
def test_check_keeps_a_photo_that_has_the_sheets_name(tmp_path, name):
    data = write_shapes(tmp_path / "data", 2)
    Image.fromarray(photo()).save(name)
    content = Path(name).read_bytes()
    for _ in range(2):
        command("check", "--data", data, "-o", name, "--overwrite")
    assert contents("earlier/1") == {name: content} and len(list(Path("earlier").iterdir())) == 1
    assert Path(name).read_bytes() != content and np.asarray(Image.open(name)).any()
    assert "is an input" in refusal("check", "--data", data, "-o", data / "0.png")


@pytest.mark.full
def test_a_model_file_replaces_no_other_file_and_never_its_source():
    for name in ("theirs.onnx", "theirs.safetensors"):
        Path(name).write_bytes(b"\x08\x07 another program's")
    for family in ("mask", "faster"):
        zoo.save_model(small(family), "theirs.safetensors", overwrite=True)
    command("convert", "theirs.safetensors", "-o", "theirs.onnx", "--overwrite")
    assert [path.read_bytes() for path in Path("earlier").rglob("*.*")] == [b"\x08\x07 another program's"] * 2
    assert "is an input" in refusal("convert", "theirs.safetensors", "-o", "theirs.safetensors")
    torch.save(small("faster").state_dict(), "weights.pt")
    assert "is an input" in refusal("export", LITE["faster"], "--weights", "weights.pt", "-o", "weights.pt")


def test_a_loop_replaces_its_own_checkpoint_and_keeps_any_other():
    path = Path("last.safetensors")
    zoo.save_model(mini("faster"), path)
    of_another_model = path.read_bytes()
    model = copy.deepcopy(mini("faster"))
    for threshold in (0.1, 0.2):
        model.roi_heads.score_thresh = threshold
        zoo.save_model(model, path)
    assert zoo.load_model(path).roi_heads.score_thresh == 0.2
    path.write_bytes(b"mine")
    zoo.save_model(model, path)
    assert [each.read_bytes() for each in sorted(Path("earlier").glob("*/*"))] == [of_another_model, b"mine"]


def test_an_export_of_other_weights_and_earlier_figures_are_kept(tmp_path):
    for family in ("faster", "faster", "mask"):
        zoo.save_model(mini(family), "a.safetensors", overwrite=True)
        command("convert", "a.safetensors", "-o", "a.onnx")
    assert [zoo.Predictor(path)(ASTRONAUT).masks for path in Path("earlier").rglob("*.onnx")] == [None]

    data = write_shapes(tmp_path / "data", 2)
    for score in (0.5, 0.5, 0.9):
        first = json.loads((data / "labels.json").read_text())["annotations"][0]
        Path("results.json").write_text(json.dumps([first | {"score": score}]))
        command("eval", "results.json", "--data", data, "--json", "scores/a.json", "--report", "scores")
    assert Counter(path.name for path in Path("scores").rglob("[!.]*.*")) == {"a.json": 2, "report.html": 2}
    for name in ("results.json", data / "labels.json"):
        assert "is an input" in refusal("eval", "results.json", "--data", data, "--json", name)


def test_each_yolo_row_of_a_mask_model_is_its_objects_box():
    predict(ASTRONAUT, "--format", "yolo", "--threshold", 0.6)
    ((_, x, y, width, height),) = np.loadtxt("out/yolo/labels/astronaut.txt", ndmin=2) * 512
    box = zoo.Predictor(mini_file("mask"))(ASTRONAUT).boxes[0]
    assert [x - width / 2, y - height / 2, x + width / 2, y + height / 2] == pytest.approx(box, abs=0.01)


@pytest.mark.full
@posix_only
def test_a_full_disk_leaves_valid_results_that_resume():
    write_photos("in", *"abcdefgh")
    arguments = ["predict", mini_file("mask"), "in", "--no-pictures"]
    command(*arguments, "-o", "whole")
    done = python(WITH_LITTLE_ROOM, Path("whole/results.json").stat().st_size // 2, *arguments, check=False)
    assert done.stderr.strip() == f"error: {Path('out/results.json')}: File too large."
    assert 0 < len(rows_by_file("out")) < len(rows_by_file("whole"))
    command(*arguments, "--resume")
    assert rows_by_file("out") == rows_by_file("whole")


@posix_only
@pytest.mark.full
@pytest.mark.parametrize("name", ["a.pt", "a.onnx"])
def test_a_full_disk_during_an_export_is_named(name):
    arguments = ["export", MINI["faster"], "-o", name]
    done = python(WITH_LITTLE_ROOM, 100_000, *arguments, check=False)
    assert (done.returncode, done.stderr.strip()) == (1, f"error: {name}: File too large.")
    assert not list(Path().iterdir())
