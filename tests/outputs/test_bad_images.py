"""One image whose results cannot be written does not stop the others."""

import json
from pathlib import Path

import pytest
from clips import write_clip
from PIL import Image
from support import command, mini_file, photo, refusal

from zoo.inference.result import Result

EVERY_FILE = ["--format", "coco,csv,coco-dataset,geojson,yolo", "--crops", "--threshold", 0.6]


@pytest.fixture
def predict():
    Path("in").mkdir()
    for name in "abc":
        Image.fromarray(photo(240, 320)).save(f"in/{name}.png")
    return "predict", mini_file("mask")


def names_with_results():
    return [Path(row["file_name"]).stem for row in json.loads(Path("out/results.json").read_text())]


def fail_to_draw(monkeypatch, error, is_bad):
    draw = Result.draw

    def failing(result):
        if is_bad(result):
            raise error
        return draw(result)

    monkeypatch.setattr(Result, "draw", failing)


def test_a_map_that_cannot_be_placed_is_named_and_left_for_a_resumed_run(predict, capsys):
    Path("in/b.pgw").write_text("nonsense")
    assert "1 of 3 images" in refusal(*predict, "in", *EVERY_FILE)
    assert "b.png: GDAL cannot read b.pgw" in capsys.readouterr().err
    assert names_with_results() == ["a", "c"]
    Path("in/b.pgw").unlink()
    command(*predict, "in", *EVERY_FILE, "--resume")
    assert names_with_results() == ["a", "c", "b"]


@pytest.mark.parametrize(
    ("error", "cause"), [(MemoryError(), "not enough memory"), (OSError("encoder error -2"), "encoder error -2")]
)
def test_an_image_that_cannot_be_drawn_leaves_nothing_in_any_format(predict, error, cause, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        fail_to_draw(patch, error, lambda result: result.path.stem == "b")
        assert "1 of 3 images" in refusal(*predict, "in", *EVERY_FILE)
    (line,) = (line for line in capsys.readouterr().err.splitlines() if "b.png" in line)
    assert cause in line and names_with_results() == ["a", "c"]
    assert not list(Path("out").rglob("b[._]*"))
    results = set(Path("out").rglob("*.*")) - {Path("out/.progress.jsonl")}  # which lists files that were begun
    assert not any(b"b.png" in path.read_bytes() for path in results if path.is_file())
    command(*predict, "in", *EVERY_FILE, "--resume")
    assert names_with_results() == ["a", "c", "b"] and Path("out/b.jpg").is_file()


def test_a_name_that_is_too_long_for_its_results_is_named(predict, capsys):
    Path("in/b.png").rename(f"in/{'b' * 250}.png")
    assert "1 of 3 images" in refusal(*predict, "in", *EVERY_FILE)
    assert "bbb.png: its results cannot be written" in capsys.readouterr().err
    assert names_with_results() == ["a", "c"]


@pytest.mark.parametrize("frame", [0, 2])
def test_a_video_that_cannot_be_drawn_is_named_once_and_the_rest_go_on(predict, frame, monkeypatch, capsys):
    for name in ("bad.mp4", "good.mp4"):
        write_clip(name, [number / 25 for number in range(5)])
    fail_to_draw(monkeypatch, MemoryError(), lambda result: result.path.stem == "bad" and result.frame >= frame)
    assert "1 of 3 images" in refusal(*predict, "bad.mp4", "good.mp4", "in/a.png", "--format", "csv")
    assert capsys.readouterr().err.count("bad.mp4: its results cannot be written") == 1
    files = [line.split(",")[0] for line in Path("out/counts.csv").read_text("utf-8-sig").splitlines()[1:]]
    assert files == ["bad.mp4"] * frame + ["good.mp4"] * 5 + ["in/a.png"]
