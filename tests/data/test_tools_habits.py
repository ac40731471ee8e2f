"""COCO, Pascal VOC and YOLO files as tools and people really write them."""

import json

import numpy as np
import pytest
from made_files import CAT, CAT_LINE, coco, faults, image, objects, text, voc, voc_object
from PIL import ExifTags, Image
from support import LITE, command, refusal

from zoo import ZooError
from zoo.data import load_dataset

RLE = {"size": [80, 100], "counts": [820, 40, 7140]}


def from_label_studio(file):
    return text(file, json.dumps(json.loads(file.read_text()) | {"info": {"contributor": "Label Studio"}}))


def causes(dataset):
    return " ".join(map(str, dataset.faults))


def test_a_set_without_a_train_split_says_so(tmp_path):
    for split in ("val", "test"):
        voc(image(tmp_path / split / "a.jpg").with_suffix(".xml"))
    assert "has no train split, only val and test" in refusal("train", LITE["faster"], "--data", tmp_path, "-o", "run")


def test_label_studios_coco_export_of_a_turned_photo(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image(tmp_path / "a.jpg", (80, 100), exif=exif)
    polygon = {"segmentation": [[8, 25, 32, 25, 32, 75]], "bbox": [8, 25, 24, 50]}  # it scales these by the stored size
    file = coco(tmp_path / "result.json", [{}, polygon], images=[{"file_name": "a.jpg", "width": 80, "height": 100}])
    dataset = load_dataset(from_label_studio(file))
    assert (objects(dataset), dataset.faults) == ({"a.jpg": CAT + CAT}, [])


def test_label_studios_keypoints_go_to_their_object(tmp_path):
    image(tmp_path / "a.jpg")
    default = {"id": 2, "name": "default", "supercategory": "default", "keypoints": ["nose", "tail"]}
    pose = {"category_id": 2, "keypoints": [15, 25, 2, 30, 50, 2], "bbox": [15, 25, 15, 25]}
    file = coco(tmp_path / "result.json", [{"bbox": [60, 0, 9, 9]}, {}, pose], [{"id": 1, "name": "cat"}, default])
    dataset = load_dataset(file)
    assert dataset.labels.names[1:] == ("cat",) and dataset.labels.keypoint_names == ("nose", "tail")
    assert dataset.records[0].keypoints.reshape(2, 6).tolist() == [[0] * 6, pose["keypoints"]]


def test_label_studios_yolo_classes_are_numbered_by_its_notes(tmp_path):
    image(tmp_path / "images/a.jpg")
    text(tmp_path / "labels/a.txt", CAT_LINE)
    text(tmp_path / "classes.txt", "dog\ncat\n")
    text(tmp_path / "notes.json", json.dumps({"categories": [{"id": 1, "name": "dog"}, {"id": 0, "name": "cat"}]}))
    assert objects(load_dataset(tmp_path)) == {"a.jpg": CAT}


def test_cvats_subsets_of_any_name_are_read_or_named(tmp_path):
    for subset in ("day", "night"):
        image(tmp_path / f"images/{subset}/a.jpg")
        coco(tmp_path / f"annotations/instances_{subset}.json")
    assert [record.path.parent.name for record in load_dataset(tmp_path).records] == ["day", "night"]
    image(tmp_path / "images/train/a.jpg")
    coco(tmp_path / "annotations/instances_train.json")
    assert [name for name, *_ in faults(load_dataset(tmp_path))] == ["instances_day.json", "instances_night.json"]


def test_a_box_that_cvat_turned_gives_the_upright_one_around_it(tmp_path):
    image(tmp_path / "a.jpg")
    dataset = load_dataset(coco(tmp_path / "a.json", [{"bbox": [40, 30, 20, 20], "attributes": {"rotation": 45}}]))
    np.testing.assert_allclose(dataset.records[0].boxes[0], [35.858, 25.858, 64.142, 54.142], atol=1e-3)


@pytest.mark.parametrize(
    "crowd",
    [
        {"iscrowd": 1, "segmentation": RLE, "attributes": {"occluded": False}},  # its exporter drops `is_crowd`
        {"iscrowd": 0, "attributes": {"occluded": False, "iscrowd": True}},
    ],
)
def test_a_crowd_marked_in_cvat_stays_one(tmp_path, crowd):
    image(tmp_path / "a.jpg")
    assert load_dataset(coco(tmp_path / "a.json", [{}, crowd])).records[0].crowd.tolist() == [False, True]


def test_iscrowd_on_every_mask_is_named(tmp_path, capsys):
    for name in "ab":
        image(tmp_path / f"{name}.jpg", comment=name)
    rows = [{"iscrowd": 1, "segmentation": RLE, "image_id": number} for number in (1, 2)]
    file = coco(tmp_path / "a.json", rows, images=["a.jpg", "b.jpg"])
    command("check", "--data", file, "-o", tmp_path / "sheet.jpg")
    assert "iscrowd is set on 2 of its 2 objects" in capsys.readouterr().out
    assert "iscrowd" in refusal("train", LITE["mask"], "--data", file, "-o", "run")


def test_other_json_files_do_not_stop_a_set(tmp_path):
    image(tmp_path / "coco/train2017/a.jpg")
    coco(tmp_path / "coco/annotations/instances_train2017.json")
    text(tmp_path / "coco/annotations/image_info_test2017.json", '{"images": [], "categories": []}')
    text(image(tmp_path / "yolo/a.jpg").with_suffix(".txt"), CAT_LINE)
    text(tmp_path / "yolo/classes.txt", "cat")
    text(tmp_path / "yolo/log.json", '{"images": [1]}\n{"images": [2]}\n')
    text(tmp_path / "yolo/empty.json", "")
    for dataset in (load_dataset(tmp_path / "coco"), load_dataset(tmp_path / "yolo")):
        assert (objects(dataset), dataset.faults) == ({"a.jpg": CAT}, [])
    text(tmp_path / "coco/annotations/val.json", '{"images": [{"id"')
    with pytest.raises(ZooError, match=r"val\.json: not valid JSON"):
        load_dataset(tmp_path / "coco")


def test_a_word_in_a_name_does_not_hide_a_file(tmp_path):
    for name in ("masks/license_plate_1", "no_masks/license_plate_1"):
        image(tmp_path / f"images/{name}.png")
        text(tmp_path / f"labels/{name}.txt", CAT_LINE)
    text(tmp_path / "labels/LICENSE.txt", "Free to use.")
    text(tmp_path / "classes.txt", "cat")
    dataset = load_dataset(tmp_path)
    assert ([len(record.labels) for record in dataset.records], dataset.faults) == ([1, 1], [])


def test_an_exact_name_wins(tmp_path):
    text(tmp_path / "classes.txt", "cat\ndog")
    for label, name in enumerate(("a b", "a  b")):
        text(image(tmp_path / f"{name}.jpg").with_suffix(".txt"), f"{label}{CAT_LINE[1:]}")
    found = objects(load_dataset(tmp_path))
    assert (found["a b.jpg"][0][0], found["a  b.jpg"][0][0]) == ("cat", "dog")


@pytest.mark.parametrize("form", ["coco", "voc", "list"])
def test_an_image_is_never_borrowed_from_another_split(tmp_path, form):
    for name in ("train/1", "train/2", "train/3", "val/1"):
        image(tmp_path / f"{name}.jpg")
    for split in ("train", "val"):
        names = [f"{number}.jpg" for number in (1, 2, 3)]
        if form == "coco":
            coco(tmp_path / f"annotations/{split}.json", images=names)
        for name in names if form == "voc" else ():
            voc((tmp_path / split / name).with_suffix(".xml"))
        if form == "list":
            text(tmp_path / f"{split}.txt", "".join(f"{split}/{name}\n" for name in names))
            text(tmp_path / split / "1.txt", CAT_LINE)
    dataset = load_dataset(tmp_path)
    assert [record.path for record in dataset.splits["val"]] == [tmp_path / "val/1.jpg"]
    assert causes(dataset).count("was not found") == 2


def test_another_projects_yaml_is_not_adopted(tmp_path):
    text(tmp_path / "data.yaml", "names: [car]\ntrain: cars/images")
    image(tmp_path / "birds/images/a.jpg")
    text(tmp_path / "birds/labels/a.txt", CAT_LINE)
    assert load_dataset(tmp_path / "birds").labels.names[1:] == ("class_0",)
    text(tmp_path / "data.yaml", "names: [bird]\ntrain: birds/images")
    assert load_dataset(tmp_path / "birds").labels.names[1:] == ("bird",)


def test_boxes_in_another_convention_are_read_right_or_named(tmp_path):
    image(tmp_path / "a.jpg")
    corners = {"bbox": [10, 20, 40, 60]}
    for more in ({"bbox_mode": 0}, {"segmentation": [[10, 20, 40, 20, 40, 60]]}):
        assert objects(load_dataset(coco(tmp_path / "a.json", [corners | more]))) == {"a.jpg": CAT}
    assert "seem to be x1, y1" in causes(load_dataset(coco(tmp_path / "a.json", [{"bbox": [50, 50, 90, 70]}] * 2)))
    with pytest.raises(ZooError, match="in fractions of the image"):
        load_dataset(coco(tmp_path / "a.json", [{"bbox": [0.1, 0.2, 0.3, 0.4]}]))


def test_nothing_that_a_file_holds_is_dropped_in_silence(tmp_path):
    for name in "ab":
        voc(image(tmp_path / f"voc/{name}.jpg").with_suffix(".xml"), f"<objects>{voc_object()}</objects>")
        text(image(tmp_path / f"yolo/{name}.jpg").with_suffix(".txt"), CAT_LINE)
    text(tmp_path / "voc/ImageSets/Main/train.txt", "a")
    text(tmp_path / "yolo/train.txt", "a.jpg")
    text(tmp_path / "yolo/data.yaml", "train: train.txt\nnames:\n  0: cat")
    for form, unlisted in (("voc", "b.xml"), ("yolo", "b.txt")):
        dataset = load_dataset(tmp_path / form)
        assert objects(dataset) == {"a.jpg": CAT} and f"{unlisted} is in no split" in causes(dataset)
    text(tmp_path / "yolo/data.yaml", "names:\n  0: cat\n  0: dog")
    with pytest.raises(ZooError, match="line 3: class 0 is named twice"):
        load_dataset(tmp_path / "yolo")


def test_voc_in_the_encoding_that_it_declares(tmp_path):
    image(tmp_path / "a.jpg")
    file = voc(tmp_path / "a.xml", voc_object("猫"), start='<?xml version="1.0" encoding="GBK"?>')
    text(file, file.read_text("utf-8"), "gbk")
    assert load_dataset(tmp_path).labels.names[1:] == ("猫",)


def test_a_row_that_could_be_a_pose_or_a_polygon_says_how_it_was_read(tmp_path):
    text(image(tmp_path / "a.jpg").with_suffix(".txt"), "0 0.25 0.5 0.3 0.5 0.2 0.4 0.3 0.6")
    assert "kpt_shape: [2, 2] into data.yaml); read as polygons" in causes(load_dataset(tmp_path))


@pytest.mark.parametrize(
    ("row", "settings"),
    [("0 0.1 0.25 0.4 0.25 0.4 0.75 0.93", ""), ("0 0.25 0.5 0.3 0.5 0.2 0.4 0.88 0.93", "kpt_shape: [1, 3]")],
)
def test_any_row_may_end_in_a_score(tmp_path, row, settings):
    text(image(tmp_path / "a.jpg").with_suffix(".txt"), row)
    text(tmp_path / "data.yaml", f"names: [cat]\n{settings}")
    assert objects(load_dataset(tmp_path)) == {"a.jpg": CAT}


def test_a_predicted_pose_is_not_taken_for_a_polygon_with_a_score(tmp_path):
    text(image(tmp_path / "a.jpg").with_suffix(".txt"), "0 0.5 0.5 0.2 0.4" + " 0.45 0.4 0.97" * 17)
    with pytest.raises(ZooError, match=r"kpt_shape: \[17, 3\]"):
        load_dataset(tmp_path)


def test_backups_masks_and_another_machines_folders_do_not_hide_a_set(tmp_path):
    image(tmp_path / "training_images/a.jpg")
    image(tmp_path / "masks/a.jpg")
    for name in ("instances", "instances_old"):
        coco(tmp_path / f"{name}.json", images=["C:/lab/test_rig/cam1/a.jpg"])
    dataset = load_dataset(tmp_path)
    assert objects(dataset) == {"a.jpg": CAT} and faults(dataset) == [("instances_old.json", "", "not read")]
