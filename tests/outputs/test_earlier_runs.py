"""What `predict` does with the files that are in its folder."""

import shutil
from pathlib import Path

import pytest
from PIL import Image
from support import ASTRONAUT, CAMERA, command, mini_file, refusal

from zoo.data import load_dataset
from zoo.data.file_search import images_in
from zoo.outputs.journal import Journal

EVERY_FILE = ["--format", "coco,csv,geojson,coco-dataset,voc,yolo,labelme", "--crops"]


def predict(*arguments):
    command("predict", mini_file("mask"), *arguments)


def contents(folder):
    """The visible files, without those in the folder's own `earlier`."""
    files = {path.relative_to(folder).as_posix(): path for path in Path(folder).rglob("[!.]*") if path.is_file()}
    return {name: path.read_bytes() for name, path in files.items() if not name.startswith("earlier/")}


def test_three_thresholds_need_no_tidying_and_overwrite_deletes_only_the_last_run():
    runs = []
    for threshold in (0.06, 0.5, 0.9):
        predict(ASTRONAUT, *EVERY_FILE, "--threshold", threshold)
        runs.append(contents("out"))
    assert [contents(f"out/earlier/{number}") for number in (1, 2)] == runs[:2] and len(runs[0]) > len(runs[2])
    assert len(load_dataset("out", data_format="voc").records) == 1
    assert b"rcnn-zoo" not in runs[0]["astronaut.jpg"]

    Path("out/notes.txt").write_text("mine")
    predict(CAMERA, "--overwrite")
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == [
        "camera.jpg",
        "earlier",
        "notes.txt",
        "results.json",
    ]
    assert [contents(folder) for folder in sorted(Path("out/earlier").iterdir())] == runs[:2]


def test_overwrite_keeps_what_people_made_and_corrected_labels_stay_a_whole_set():
    predict(ASTRONAUT, "--format", "coco,yolo,voc")
    Path("out/yolo/labels/astronaut.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    Path("out/voc/notes.txt").write_text("mine")
    Image.open("out/astronaut.jpg").rotate(90).save("out/astronaut.jpg")
    shutil.copy(CAMERA, "out/camera.jpg")
    Path("out/counts.csv").write_text("another program's")
    before = contents("out")
    predict(ASTRONAUT, CAMERA, "--format", "csv,yolo", "--overwrite")
    untouched = ("results.json", "yolo-seg/")
    assert contents("out/earlier/1") == {name: data for name, data in before.items() if not name.startswith(untouched)}
    assert len(load_dataset("out/earlier/1/yolo").records) == 1 and len(load_dataset("out/yolo").records) == 2


@pytest.mark.full
@pytest.mark.parametrize("options", [[], ["--overwrite"]])
def test_runs_into_the_folder_of_the_images_move_no_input_and_take_no_output_for_one(options):
    Path("in").mkdir()
    source = Path(shutil.copy(ASTRONAUT, "in/a.jpg"))
    predict("in", "-o", "in", *EVERY_FILE)
    first = contents("in")
    Image.open("in/a.detections.jpg").rotate(90).save("in/a.detections.jpg")
    for _ in range(2):
        predict("in", "-o", "in", *EVERY_FILE, *options)
        assert contents("in") == first
    assert images_in(Path("in")) == [source] and not list(Path("in/earlier").rglob("*/[0-9]/a.jpg"))
    predict("in")
    assert Path("out/results.json").read_bytes() == first["results.json"]


@pytest.mark.full
@pytest.mark.parametrize("images", ["in", "in/**/*.jpg", "in/day/*.jpg"])
def test_the_outputs_of_runs_into_other_folders_are_no_inputs(images):
    Path("in/day").mkdir(parents=True)
    shutil.copy(ASTRONAUT, "in/day/a.jpg")
    for folder in ("in/day", "in/first"):
        predict("in/day/a.jpg", "-o", folder, "--crops", "--format", "yolo")
    predict(images)
    assert sorted(contents("out")) == ["a.jpg", "results.json"]
    predict("in/first/crops/*/a_1.jpg")
    assert sorted(contents("out")) == ["a_1.jpg", "results.json"]


def test_images_of_one_name_are_numbered_past_the_names_that_are_taken():
    for name in ("1/a", "2/a", "3/a_3", "4/a", "5/a"):
        Path("in", name).parent.mkdir(parents=True)
        Image.new("RGB", (32, 32)).save(f"in/{name}.png")
    predict("in")
    assert sorted(contents("out")) == ["a.jpg", "a_2.jpg", "a_3.jpg", "a_4.jpg", "a_5.jpg", "results.json"]


def test_a_photo_that_has_replaced_a_drawing_is_an_input():
    predict(ASTRONAUT)
    shutil.copy(CAMERA, "out/astronaut.jpg")
    predict("out", "--overwrite")
    assert Path("out/astronaut.jpg").read_bytes() == CAMERA.read_bytes()
    assert Path("out/astronaut.detections.jpg").is_file()


def test_a_folder_of_labels_with_an_input_in_it_stays():
    predict(ASTRONAUT, "--format", "labelme")
    before = contents("out/labelme")
    arguments = ["predict", mini_file(), "out/labelme/astronaut.jpg", "--overwrite"]
    assert "holds an input" in refusal(*arguments, "--format", "labelme")
    command(*arguments)
    assert contents("out/labelme") == before


@pytest.mark.parametrize("option", ["--resume", "--overwrite"])
def test_the_files_of_an_image_that_a_stop_cut_short_are_known_as_outputs(option, monkeypatch):
    add = Journal.add

    def stops_before_the_line(journal, line):
        if line.get("id") == 2:
            raise OSError(28, "No space left on device")
        add(journal, line)

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "add", stops_before_the_line)
        refusal("predict", mini_file("mask"), ASTRONAUT, CAMERA, "--crops")
    assert list(Path("out/crops").rglob("camera*")) and images_in(Path("out")) == []
    predict(ASTRONAUT, "--crops", option)
    assert not list(Path("out").rglob("camera*")) and not Path("out/earlier").exists()
