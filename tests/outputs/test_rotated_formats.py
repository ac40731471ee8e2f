"""Rotated boxes in `predict`'s files."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import rasterio
from hand_results import LABELS, rotated_result_of
from PIL import Image
from support import ASTRONAUT, command, mini_file, turned_photo

import zoo
from zoo.boxes.rotated import corner_distance, from_corners
from zoo.data import load_dataset
from zoo.earlier import FileGuard
from zoo.outputs.formats import OutputOptions
from zoo.outputs.output_folder import OutputFolder
from zoo.registry.catalogue import find_spec
from zoo.registry.metadata import Metadata

NAMES = replace(LABELS, names=("__background__", "cargo ship", "../a", "__/A"))
BOXES = [[40, 30, 50, 10, 30], [8, 50, 40, 12, -55]]  # the second reaches over the border


def write(result, *formats):
    """Write one hand-made result, as an oriented model's run would."""
    metadata = Metadata("ships", find_spec("orientedrcnn_resnet18_fpn_lite").override({"num_classes": 4}), NAMES, 0.5)
    options = OutputOptions(formats, drawings=False, crops=False, classes=None)
    folder = OutputFolder(FileGuard(Path("out"), False, []), [result.path], metadata, options, {})
    folder.write(replace(result, _labels=NAMES))
    folder.close()


def fields_of(path):
    return [line.split(" ") for line in Path(path).read_text("utf-8").splitlines()]


@pytest.fixture
def image():
    Image.new("RGB", (80, 60), "grey").save("the port.png")
    return Path("the port.png")


@pytest.mark.parametrize("format", ["dota", "labelme", "coco-dataset", "voc", "geojson"])
def test_prelabels_are_read_back_with_their_classes_and_rotated_boxes(image, format):
    result = rotated_result_of(BOXES, source=image)
    write(result, format)
    dataset = load_dataset(Path("out", format))
    (record,) = dataset.records
    assert [dataset.labels.names[label] for label in record.labels] == ["cargo ship"] * 2
    for read, written in zip(record.rotated_boxes(), result.rotated_boxes, strict=True):
        assert corner_distance(read, written) < 0.02


def test_yolo_obb_stays_inside_the_image_and_keeps_each_angle(image):
    result = rotated_result_of(BOXES, source=image)
    write(result, "yolo")
    rows = np.array(fields_of("out/yolo-obb/labels/the port.txt"), float)
    assert rows.shape == (2, 9) and rows.min() == 0 and rows.max() <= 1
    (record,) = load_dataset("out/yolo-obb").records
    inside, cut = record.rotated_boxes()
    assert corner_distance(inside, result.rotated_boxes[0]) < 0.01
    assert cut[4] == pytest.approx(np.radians(-55), abs=1e-3) and 15 < cut[2] < 40


def test_dota_has_ten_fields_and_task_1_every_detection_in_its_classs_file(image):
    boxes = [[40, 30, 20, 10, 0], [20, 20, 10, 20, 0]]
    write(rotated_result_of(boxes, [1, 2], [0.9, 0.1], source=image), "dota", "dota-task1")
    corners = ["30.00", "25.00", "50.00", "25.00", "50.00", "35.00", "30.00", "35.00"]
    assert fields_of("out/dota/labelTxt/the port.txt") == [[*corners, "cargo-ship", "0"]]
    files = {path.name: fields_of(path) for path in Path("out/dota-task1").glob("Task1_*")}
    assert files.pop("Task1_cargo-ship.txt") == [["the-port", "0.900000", *corners]]
    assert files.pop("Task1____a.txt")[0][:2] == ["the-port", "0.100000"]
    assert files == {"Task1____A_3.txt": []}


@pytest.mark.parametrize(
    ("crs", "transform", "across", "down"),
    [
        ("EPSG:32611", rasterio.Affine(0.5, 0, 435_000, 0, -2, 3_778_000), 0.5, 2),
        ("EPSG:4326", rasterio.Affine(1e-5, 0, 10, 0, -1e-5, 60), 0.558, 1.114),
    ],
)
def test_a_rotated_box_is_placed_and_measured_on_the_map(crs, transform, across, down):
    with rasterio.open("a.tif", "w", "GTiff", 80, 60, 3, crs, transform, "uint8") as file:
        file.write(np.zeros((3, 60, 80), np.uint8))
    result = rotated_result_of([40, 30, 50, 10, np.degrees(np.arctan2(3, 4))], source=Path("a.tif"))
    write(result, "geojson", "csv")
    (feature,) = json.loads(Path("out/geojson/a.geojson").read_text())["features"]
    ring = np.array([~transform @ tuple(point) for point in feature["geometry"]["coordinates"][0]])
    assert len(ring) == 5 and corner_distance(from_corners(ring[:4]), result.rotated_boxes[0]) < 0.01
    (row,) = csv.DictReader(Path("out/results.csv").read_text("utf-8-sig").splitlines())
    measured = [float(row[f"{name}_in_units"]) for name in ("width", "height", "box_area")]
    wanted = np.hypot(40 * across, 30 * down), np.hypot(6 * across, 8 * down), 500 * across * down
    assert measured == pytest.approx(wanted, rel=2e-3) and list(row) == list(result.to_pandas())


def test_a_mask_model_writes_each_masks_smallest_rectangle():
    command("predict", mini_file("mask"), ASTRONAUT, "--format", "dota,yolo-obb", "--no-pictures")
    corners = zoo.Predictor(mini_file("mask"))(ASTRONAUT).corners()
    rows = fields_of(f"out/dota/labelTxt/{ASTRONAUT.stem}.txt")
    np.testing.assert_allclose(np.float32([row[:8] for row in rows]), corners.reshape(-1, 8), atol=0.01)
    assert len(fields_of(f"out/yolo-obb/labels/{ASTRONAUT.stem}.txt")) == len(rows) > 0


def test_a_resumed_run_of_an_oriented_model_writes_what_one_run_does():
    Path("in").mkdir()
    options = [
        mini_file("oriented"),
        "in",
        "--crops",
        "--format",
        "coco,csv,dota,dota-task1,yolo,yolo-obb,coco-dataset",
    ]
    Image.fromarray(turned_photo(30)).save("in/a.png")
    command("predict", *options, "-o", "parts")
    Image.fromarray(turned_photo(-50)).save("in/b.png")
    command("predict", *options, "-o", "parts", "--resume")
    command("predict", *options, "-o", "whole")
    names = [path.relative_to("whole") for path in Path("whole").rglob("[!.]*.*")]
    for name in names:
        assert Path("parts", name).read_bytes() == Path("whole", name).read_bytes(), name
    rows = json.loads(Path("parts/results.json").read_text())
    assert len(rows) == len(fields_of("parts/dota-task1/Task1_person.txt")) and len(rows[0]["rotated_box"]) == 5
    assert Path("crops/person/b_1.jpg") in names

    command("predict", *options[:2], "-o", "whole", "--overwrite")
    assert sorted(path.name for path in Path("whole").glob("[!.]*")) == ["a.jpg", "b.jpg", "results.json"]
