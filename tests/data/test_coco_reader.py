import math
import unicodedata

import numpy as np
import pytest
from made_files import CAT, coco, faults, image, objects, text
from PIL import Image
from pycocotools import mask as coco_mask

from zoo.data import load_dataset
from zoo.data.classes import flip_from_names
from zoo.errors import ZooError
from zoo.media.images import read_image


@pytest.fixture
def file(tmp_path):
    image(tmp_path / "a.jpg")
    return tmp_path / "labels.json"


def test_bad_boxes_are_named_and_skipped(file):
    bad = [[5, 5, 0, 9], [5, 5, -3, 9], [math.nan, 5, 9, 9], [200, 5, 9, 9], [5, 5, 9], [5, None, 9, 9]]
    dataset = load_dataset(coco(file, [{"bbox": box} for box in bad] + [{}]))
    assert objects(dataset) == {"a.jpg": CAT}
    assert faults(dataset) == [("labels.json", f"annotation {n}", "object skipped") for n in range(1, 7)]


def test_a_box_over_the_border_is_clipped_and_named_unless_by_rounding(file):
    dataset = load_dataset(coco(file, [{"bbox": [90, -5, 20, 15]}, {"bbox": [90, 0, 10.4, 10]}]))
    assert objects(dataset) == {"a.jpg": [("cat", [90, 0, 100, 10])] * 2}
    assert faults(dataset) == [("labels.json", "annotation 1", "clipped")]


def test_ids_are_the_users_and_validation_is_mapped_by_name(file):
    names = {0: "cat", 7: "dog", 90: "owl"}
    rows = [{"category_id": key, "image_id": 2**40} for key in names]
    images = [{"file_name": "a.jpg", "id": 2**40}]
    coco(file, rows, [{"id": key, "name": name} for key, name in names.items()], images)
    others = [{"id": 90, "name": "cat"}, {"id": 0, "name": "Owl"}, {"id": 7, "name": "elk"}]
    dataset = load_dataset(file, coco(file.with_name("other.json"), rows, others, images))
    assert dataset.labels.names[1:] == ("cat", "dog", "owl", "elk")
    assert dataset.labels.ids == (None, 0, 7, 90, 91)
    (train,), (val,) = dataset.splits.values()
    assert (train.image_id, train.labels.tolist(), val.labels.tolist()) == (2**40, [1, 2, 3], [3, 4, 1])


def test_validation_data_with_no_class_in_common_is_refused(file):
    with pytest.raises(ZooError, match="shares no class"):
        load_dataset(coco(file), coco(file.with_name("other.json"), categories=[{"id": 1, "name": "dog"}]))


@pytest.mark.parametrize(
    ("names", "flip"),
    [
        (["tip"], None),
        (["head", "tail"], None),
        (["left", "right"], (1, 0)),
        (["nose", "left_eye", "right_eye", "RHip", "tail", "LHip"], (0, 2, 1, 5, 4, 3)),
    ],
)
def test_any_number_of_keypoints_is_read_with_its_flip_and_skeleton(file, names, flip):
    keypoints = [[11 + index, 22, 2] for index in range(len(names))]
    category = {"id": 1, "name": "cat", "keypoints": names, "skeleton": [[1, 2], [1, 99]]}
    dataset = load_dataset(coco(file, [{"keypoints": np.ravel(keypoints).tolist()}, {}], [category]))
    assert (dataset.num_keypoints, dataset.flip) == (len(names), flip)
    assert dataset.labels.skeleton == (((0, 1),) if len(names) > 1 else ())
    assert dataset.records[0].keypoints.tolist() == [keypoints, [[0, 0, 0]] * len(names)]


@pytest.mark.parametrize("names", [["left_eye", "nose"], ["l_ear", "r_ear", "l_eye"], ["upright", "tail"]])
def test_no_flip_unless_every_side_has_its_twin(names):
    assert flip_from_names(names) is None


def test_faulty_keypoints_are_named_and_the_validation_order_is_mapped(file):
    rows = [{"keypoints": [500, 5, 2, 15, 25, 1]}, {"keypoints": [1, 2, 2]}]
    coco(file, rows, [{"id": 1, "name": "cat", "keypoints": ["head", "tail"]}])
    turned = [{"id": 1, "name": "cat", "keypoints": ["tail", "head"]}]
    dataset = load_dataset(file, coco(file.with_name("other.json"), [{"keypoints": [1, 2, 2, 3, 4, 2]}], turned))
    assert dataset.splits["train"][0].keypoints.tolist() == [[[0, 0, 0], [15, 25, 1]], [[0, 0, 0]] * 2]
    assert dataset.splits["val"][0].keypoints.tolist() == [[[3, 4, 2], [1, 2, 2]]]
    assert {"annotation 1", "annotation 2"} <= {fault.id for fault in dataset.faults}


def test_a_rotated_jpeg_is_annotated_as_displayed(tmp_path):
    shown = np.zeros((80, 100, 3), np.uint8)
    shown[20:60, 10:40] = 255
    exif = Image.Exif()
    exif[274] = 6
    for name in ("a.jpg", "b.jpg"):
        Image.fromarray(np.rot90(shown)).save(tmp_path / name, exif=exif, quality=95)
    dataset = load_dataset(
        coco(tmp_path / "x.json", images=["a.jpg", {"file_name": "b.jpg", "width": 80, "height": 100}])
    )
    (record,) = dataset.records
    x1, y1, x2, y2 = record.boxes[0].astype(int)
    assert (record.height, record.width) == (80, 100)
    assert read_image(record.path)[y1:y2, x1:x2].min() > 200
    assert faults(dataset) == [("x.json", "image 2", "image skipped")]
    assert "b.jpg is displayed at 100×80, not 80×100" in dataset.faults[0].cause


def test_every_form_of_polygon_and_run_lengths_gives_the_same_mask(file):
    expected = np.zeros((80, 100), np.uint8)
    expected[20:60, 10:40] = 1
    square = [10, 20, 40, 20, 40, 60, 10, 60]
    plain = {"size": [80, 100], "counts": [820, *[40] * 59, 4820]}
    packed = {"size": [80, 100], "counts": coco_mask.encode(np.asfortranarray(expected))["counts"].decode()}
    forms = [[square], square, np.reshape(square, (4, 2)).tolist(), plain, packed, [[1, 2, 3, 4], square]]
    rows = [{"segmentation": form, "bbox": None} for form in forms]
    dataset = load_dataset(
        coco(file, [*rows, {"segmentation": plain, "iscrowd": 1}, {"segmentation": [[1, 2, 3, 4]]}, {}])
    )
    (record,) = dataset.records
    for index in range(7):
        assert record.mask(index).dtype == np.uint8
        np.testing.assert_array_equal(record.mask(index), expected)
    assert objects(dataset) == {"a.jpg": CAT * 9}
    assert record.has_mask.tolist() == [True] * 7 + [False] * 2
    assert np.flatnonzero(record.crowd).tolist() == [6]
    assert not record.mask(8).any()
    assert faults(dataset) == [("labels.json", f"annotation {n}", "polygon dropped") for n in (6, 8)]


def test_cvats_brush_masks_are_not_crowds(file):
    brushed = {"segmentation": {"size": [80, 100], "counts": [820, 40, 7140]}, "iscrowd": 1}
    rows = [{**brushed, "attributes": {"occluded": False, **more}} for more in ({}, {"is_crowd": True})]
    dataset = load_dataset(coco(file, rows))
    assert dataset.records[0].crowd.tolist() == [False, True]
    assert faults(dataset) == [("labels.json", "", "taken as objects")]


@pytest.mark.filterwarnings("error")
def test_compressed_runs_of_any_length_decode_to_their_mask(file):
    masks = [np.random.default_rng(0).random((80, 100)) < share for share in (0.001, 0.5, 0.999, 1)]
    counts = [coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode() for mask in masks]
    (record,) = load_dataset(coco(file, [{"segmentation": {"size": [80, 100], "counts": c}} for c in counts])).records
    np.testing.assert_array_equal([record.mask(index) for index in range(4)], masks)


@pytest.mark.parametrize(
    "segmentation",
    [
        {"size": [80, 100], "counts": [5, 5]},
        {"size": [100, 80], "counts": [5, 7995]},
        {"size": [80, 100], "counts": [-5, 8005]},
        {"size": [80, 100], "counts": "cut o"},
        {"size": [80, 100], "counts": ""},
        {"size": [80, 100], "counts": "55"},  # 5 and 5, which stop short
        {"size": [80, 100], "counts": "5Xi8"},  # 5 and 9000, which run over
        {"size": [80, 100], "counts": "5ki7o"},  # 5 and 7995, then a number that is cut off
        {"size": [80, 100]},
        [[0, 0, 1e12, 0, 5, 5]],
        [[0, 0, 9, 0, 5, 5, 1]],
        "none",
    ],
)
def test_a_broken_mask_leaves_the_box(file, segmentation):
    dataset = load_dataset(coco(file, [{"segmentation": segmentation}]))
    assert objects(dataset) == {"a.jpg": CAT}
    assert not dataset.has_masks
    assert [fault.id for fault in dataset.faults] == ["annotation 1"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "name",
    [
        "my photos\\café 1.jpg",
        "C:\\Users\\Zoë\\my photos\\café 1.JPG",
        "/data/upload/3/caf%C3%A9%201.JPG",
        "café 1.jpg",
    ],
)
def test_images_are_found_by_paths_from_another_machine(tmp_path, name, encoding):
    path = image(tmp_path / "my photos" / unicodedata.normalize("NFD", "café 1.JPG"))
    row = {"image_id": "1", "category_id": 1.0, "bbox": ["10", "20", "30.0", "40"], "iscrowd": "0"}
    dataset = load_dataset(coco(tmp_path / "x.json", [row], images=[name], encoding=encoding))
    assert (objects(dataset), dataset.faults) == ({path.name: CAT}, [])
    assert not dataset.records[0].crowd.any()


def test_two_categories_of_one_name_stay_apart_and_roboflows_parent_goes(file):
    categories = [{"id": 0, "name": "cat", "supercategory": "none"}]
    categories += [{"id": key, "name": "cat", "supercategory": "cat"} for key in (1, 2)]
    coco(file, [{"category_id": 2}, {}], categories)
    dataset = load_dataset(file, coco(file.with_name("other.json"), [{"category_id": 2}], categories[::-1]))
    assert dataset.labels.ids == (None, 1, 2)
    assert [record.labels.tolist() for record in dataset.records] == [[2, 1], [2]]


@pytest.mark.parametrize(
    ("annotations", "images"),
    [
        ("{}/_annotations.coco.json", "{}"),  # Roboflow
        ("annotations/instances_{}.json", "images/{}"),  # CVAT
        ("annotations/instances_{}2017.json", "{}2017"),
        ("{}.json", "{}"),
    ],
)
def test_splits_that_name_their_images_alike(tmp_path, annotations, images):
    top = tmp_path / "unpacked" / "set"
    paths = {split: image(top / images.format(split) / "a.jpg") for split in ("Train", "valid", "test")}
    for split in paths:
        coco(top / annotations.format(split))
    dataset = load_dataset(tmp_path)
    assert [record.path for record in dataset.records] == list(paths.values())
    assert (list(dataset.splits), dataset.faults) == (["train", "val", "test"], [])
    assert [record.path for record in load_dataset(top / annotations.format("valid")).records] == [paths["valid"]]


def test_a_missing_image_is_not_taken_from_another_folder(tmp_path):
    for name in ("images/train/c.jpg", "images/val/a.jpg", "images/val/b.jpg", "images/val/y/d.jpg"):
        image(tmp_path / name)
    names = ["a.jpg", "b.jpg", "c.jpg", "x/d.jpg", "y/d.jpg"]
    dataset = load_dataset(coco(tmp_path / "annotations/val.json", images=names))
    assert [record.image_id for record in dataset.records] == [1, 2, 5]
    assert [fault.id for fault in dataset.faults] == ["image 3", "image 4"]


def test_images_says_where_the_images_are(tmp_path):
    paths = [image(tmp_path / "set" / day / "a.jpg") for day in ("monday", "tuesday")]
    file = coco(tmp_path / "set/result.json")
    with pytest.raises(ZooError, match=r"could be .*--images"):
        load_dataset(file)
    assert load_dataset(file, images=paths[1].parent).records[0].path == paths[1]


def test_two_candidate_files_are_not_guessed_between(file):
    coco(file)
    coco(file.with_name("corrected.json"))
    with pytest.raises(ZooError, match=r"corrected\.json and .*labels\.json"):
        load_dataset(file.parent)


def test_annotations_of_unknown_images_and_categories_are_named(file):
    dataset = load_dataset(coco(file, [{"image_id": 9}, {"category_id": 9}, {}]))
    assert objects(dataset) == {"a.jpg": CAT}
    assert [fault.cause for fault in dataset.faults] == ["there is no image 9", "there is no category 9"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"images": [', "not valid JSON.*line 1"),
        ("[]", "not COCO JSON"),
        ('{"images": {}, "categories": []}', "'images' must be a list"),
        ('{"images": [{"id": 1}], "annotations": [], "categories": []}', "needs an 'id' and a 'file_name'"),
        ('{"images": "é"}', "Save it as UTF-8"),
    ],
)
def test_a_file_that_cannot_be_read_is_named(file, content, message):
    with pytest.raises(ZooError, match=rf"labels\.json: .*{message}"):
        load_dataset(text(file, content, "cp1252"))
