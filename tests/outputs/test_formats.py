import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image
from support import ASTRONAUT, CAMERA, MINI, command, mini_file, photo, refusal

import zoo
from zoo.data import load_dataset


@pytest.fixture
def photos():
    """Two of one name, one that is turned by its tag, and one of nothing."""
    for name, source in (("in/a/x.jpg", ASTRONAUT), ("in/b/x.jpg", CAMERA)):
        Path(name).parent.mkdir(parents=True)
        shutil.copy(source, name)
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(photo())).save("in/turned é.png", exif=tags)
    Image.new("RGB", (64, 48), "grey").save("in/empty.bmp")
    return {"x": "in/a/x.jpg", "x_2": "in/b/x.jpg", "turned é": "in/turned é.png", "empty": "in/empty.bmp"}


@pytest.mark.parametrize(
    ("model", "sets"),
    [
        ("faster", {"coco-dataset": "b", "yolo": "b", "labelme": "b"}),
        ("keypoint", {"coco-dataset": "bj", "yolo": "bj", "labelme": "bj"}),
        (
            "maskkeypoint",
            {"coco-dataset": "bmj", "yolo": "b", "yolo-seg": "m", "yolo-pose": "bj", "labelme": "bmj"},
        ),
    ],
)
@pytest.mark.full
def test_prelabels_are_read_back_with_the_same_boxes_masks_and_keypoints(photos, model, sets):
    command(
        "predict", mini_file(model), "in", "--format", "coco-dataset,yolo", "--format", "labelme", "--threshold", 0.3
    )
    predictor = zoo.Predictor(mini_file(model), score_threshold=0.3)
    for folder, holds in sets.items():
        assert Path("out", folder, "README.txt").read_text().startswith("Model-labelled")
        dataset = load_dataset(Path("out", folder))
        assert [fault for fault in dataset.faults if "same split" not in fault.cause] == []
        assert dataset.labels.names == ("__background__", "person") and len(dataset.records) == 4
        assert sum(len(record.labels) for record in dataset.records) >= 3
        for record in dataset.records:
            result = predictor(photos[record.path.stem])
            assert (len(record.labels), (record.height, record.width)) == (len(result), result.image_size)
            if "b" in holds:
                np.testing.assert_allclose(record.boxes, result.boxes, atol=0.01)
            for index, mask in enumerate(result.pasted_masks() if "m" in holds else ()):
                assert (record.mask(index) != mask).sum() <= 0.002 * mask.sum()
            if "j" in holds:
                assert dataset.labels.keypoint_names[:2] == ("nose", "left_eye")
                np.testing.assert_allclose(record.keypoints[..., :2], result.keypoints[..., :2], atol=0.01)
                assert (record.keypoints[..., 2] == 1 + (result.keypoints[..., 2] >= 0.2)).all()
    command("check", "--data", "out/labelme")


def test_corrected_labels_are_never_replaced(photos):
    arguments = ["predict", mini_file(), "in", "--format", "coco-dataset"]
    command(*arguments)
    path = Path("out/coco-dataset/annotations/instances_default.json")
    path.write_text("corrected")
    assert "was edited since" in refusal(*arguments, "--resume")
    command(*arguments, "--overwrite")
    assert Path("out/earlier/1", path.relative_to("out")).read_text() == "corrected" != path.read_text()


def test_spreadsheets_and_crops(photos):
    Path(photos["x"]).rename("=1+1.jpg")
    options = ["--set", "label_names=['@SUM(A1)/..']", "--format", "csv", "--crops", "--no-pictures"]
    command("predict", MINI["mask"], "=1+1.jpg", photos["empty"], *options)
    objects, counts = (
        list(csv.DictReader(Path("out", name).read_text("utf-8-sig").splitlines()))
        for name in ("results.csv", "counts.csv")
    )
    result = zoo.Predictor(mini_file("mask"))(ASTRONAUT).above(0.6)
    assert [(row["file"], row["name"]) for row in objects] == [("'=1+1.jpg", "'@SUM(A1)/..")] * len(result) != []
    assert [float(objects[0][key]) for key in ("x1", "y1", "x2", "y2")] == pytest.approx(result.boxes[0], abs=0.01)
    assert int(objects[0]["mask_area"]) == result.pasted_masks()[0].sum()
    assert [(row["total"], row["'@SUM(A1)/.."]) for row in counts] == [(str(len(result)),) * 2, ("0", "0")]

    crops = sorted(Path("out").rglob("*.jpg"))
    assert crops[0] == Path("out/crops/_SUM_A1____/=1+1_1.jpg") and len(crops) == len(result)
    assert Image.open(crops[0]).size == result.crops()[0].size and not Path("out/results.json").exists()


def test_a_misspelt_format_is_named():
    assert "Did you mean labelme" in refusal("predict", mini_file(), ASTRONAUT, "--format", "label-me")


def test_our_outputs_among_the_photos_are_not_read_as_photos(photos):
    command("predict", mini_file(), "in", "-o", "in", "--crops", "--format", "coco,yolo")
    before = Path("in/results.json").read_text()
    command("predict", mini_file(), "in/**/*", "-o", "in", "--crops")
    assert Path("in/results.json").read_text() == before
