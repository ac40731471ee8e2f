"""Datasets that were refused, or read without a word on what is odd in them."""

import base64
import json

from made_files import CAT, CAT_LINE, coco, image, objects, text, voc
from support import command, refusal

from zoo.data import load_dataset
from zoo.data.check import summarise
from zoo.registry.catalogue import find_spec


def test_results_find_yolo_images_by_the_numbers_in_their_names(tmp_path):
    for name in ("000001", "000002"):
        image(tmp_path / f"data/images/{name}.jpg")
        text(tmp_path / f"data/labels/{name}.txt", CAT_LINE)
    text(tmp_path / "data/classes.txt", "cat")
    rows = [{"image_id": number, "category_id": 0, "bbox": [10, 20, 30, 40], "score": 0.9} for number in (1, 2)]
    results = text(tmp_path / "found.json", json.dumps(rows))
    command("eval", results, "--data", tmp_path / "data", "--json", tmp_path / "ap.json")
    assert json.loads((tmp_path / "ap.json").read_text())["bbox"]["AP"] > 0.99


def test_labelmes_previews_are_not_taken_for_its_images(tmp_path):
    voc(tmp_path / "Annotations/a.xml")
    for folder in ("JPEGImages", "AnnotationsVisualization", "SegmentationClassVisualization"):
        image(tmp_path / folder / "a.jpg")
    assert [record.path.parent.name for record in load_dataset(tmp_path).records] == ["JPEGImages"]


def test_a_labelme_file_that_holds_its_only_image_is_read(tmp_path):
    content = image(tmp_path / "elsewhere.jpg").read_bytes()
    shape = {"label": "cat", "shape_type": "rectangle", "points": [[10, 20], [40, 60]]}
    document = {"shapes": [shape], "imagePath": "..\\gone\\a.jpg", "imageData": base64.b64encode(content).decode()}
    text(tmp_path / "data/a.json", json.dumps(document))
    dataset = load_dataset(tmp_path / "data")
    assert objects(dataset) == {"a.jpg": CAT} and dataset.records[0].path.read_bytes() == content
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["a.json"]


def test_points_without_any_box_are_named_as_the_cause(tmp_path):
    image(tmp_path / "a.jpg")
    points = '<points label="cell" points="10,20"/>'
    text(
        tmp_path / "annotations.xml",
        f'<annotations><image name="a.jpg" width="100" height="80">{points}</image></annotations>',
    )
    assert "is a point, and the image has no box for it" in refusal("check", "--data", tmp_path)


def test_classes_that_differ_only_in_case_are_named(tmp_path):
    image(tmp_path / "a.jpg")
    box = {"name": "rect", "x": 10, "y": 20, "width": 30, "height": 40}
    regions = [{"shape_attributes": box, "region_attributes": {"class": name}} for name in ("dog", "DOG")]
    text(tmp_path / "via.json", json.dumps({"a": {"filename": "a.jpg", "regions": regions}}))
    assert [fault.cause for fault in load_dataset(tmp_path).faults] == ["has the classes 'DOG' and 'dog'"]


def test_check_says_that_the_anchors_do_not_fit_thin_bars(tmp_path):
    image(tmp_path / "a.jpg", (640, 480))
    spec, images = find_spec("fasterrcnn_resnet18_fpn_lite"), [{"file_name": "a.jpg", "width": 640, "height": 480}]
    bars = load_dataset(coco(tmp_path / "a.json", [{"bbox": [10, 20, 180, 5]}], images=images))
    assert "do not fit the shape of 100% of the boxes, whose height is about 0.028" in summarise(bars, spec)
    assert "do not fit" not in summarise(load_dataset(coco(tmp_path / "a.json", images=images)), spec)
