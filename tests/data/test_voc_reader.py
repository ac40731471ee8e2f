import numpy as np
import pytest
from made_files import CAT, faults, image, objects, text, voc, voc_object
from PIL import Image

from zoo.data import load_dataset
from zoo.errors import ZooError


@pytest.fixture
def top(tmp_path):
    for name in "abc":
        image(tmp_path / "JPEGImages" / f"{name}.jpg")
        voc(tmp_path / "Annotations" / f"{name}.xml")
    return tmp_path


def test_lists_give_the_splits_and_one_list_loads_alone(top):
    text(top / "ImageSets/Main/trainval.txt", "a\nb\n")
    text(top / "ImageSets/Main/val.txt", "b\nlost\n")
    text(top / "ImageSets/Main/cat_test.txt", "a  1\nc -1\n")
    held = text(top / "ImageSets/Main/test.txt", "c\n")
    dataset = load_dataset(top)
    assert {split: [r.image_id for r in rs] for split, rs in dataset.splits.items()} == {
        "train": ["a"],
        "val": ["b"],
        "test": ["c"],
    }
    assert faults(dataset) == [("val.txt", "line 2", "image skipped")]
    assert objects(load_dataset(held)) == {"c.jpg": CAT}
    assert list(objects(load_dataset(held.with_name("cat_test.txt")))) == ["a.jpg", "c.jpg"]


@pytest.mark.parametrize(
    ("annotations", "images"),
    [("", ""), ("Annotations", "images"), ("Annotations/day 1", "JPEGImages/day 1"), ("saved", "photos")],
    ids=["labelImg", "Label Studio", "CVAT", "labelImg with a save folder"],
)
def test_each_folder_layout_is_read(tmp_path, annotations, images):
    image(tmp_path / images / "a.jpg")
    image(tmp_path / images / "not labelled.jpg")
    voc(tmp_path / annotations / "a.xml", filename="renamed since.png")
    text(tmp_path / "ImageSets/Main/default.txt", "a\n")
    dataset = load_dataset(tmp_path)
    assert (objects(dataset), dataset.faults) == ({"a.jpg": CAT}, [])


def test_roboflows_folders_and_polygons(tmp_path):
    corners = [(10, 20), (40, 20), (40, 60), (10, 60)]
    polygon = "".join(f"<x{n}>{x}</x{n}><y{n}>{y}</y{n}>" for n, (x, y) in enumerate(corners, 1))
    for split, name in (("train", "dog"), ("valid", "cat")):
        image(tmp_path / split / "a.jpg")
        voc(tmp_path / split / "a.xml", voc_object(name, more=f"<polygon>{polygon}</polygon>"))
    dataset = load_dataset(tmp_path)
    assert (dataset.labels.names[1:], dataset.labels.ids[1:]) == (("cat", "dog"), (1, 2))
    assert [(r.path.parent.name, r.labels.tolist()) for r in dataset.records] == [("train", [2]), ("valid", [1])]
    assert dataset.records[0].mask(0)[20:60, 10:40].sum() == dataset.records[0].mask(0).sum() == 1200


def test_bad_boxes_are_named_and_difficult_ones_are_ignored(top):
    part = voc_object("head").replace("object>", "part>")
    bad = [voc_object(box=box) for box in [(5, 5, 5, 5), (9, 5, 5, 9), ("nan", 1, 5, 5), (1, 1, "1,234", 5)]]
    voc(top / "Annotations/a.xml", *bad, voc_object(more=part), voc_object(more="<difficult>1</difficult>"))
    dataset = load_dataset(top)
    assert objects(dataset)["a.jpg"] == CAT * 2
    assert dataset.records[0].crowd.tolist() == [False, True]
    assert faults(dataset) == [("a.xml", f"object {n}", "object skipped") for n in range(1, 5)]


def test_a_size_that_contradicts_the_image_is_named_but_zero_is_no_size(top):
    voc(top / "Annotations/a.xml", size=(80, 100))
    voc(top / "Annotations/b.xml", size=(0, 0))
    dataset = load_dataset(top)
    assert list(objects(dataset)) == ["b.jpg", "c.jpg"]
    assert faults(dataset) == [("a.xml", "", "image skipped")]


def test_files_are_read_as_windows_saves_them(tmp_path):
    image(tmp_path / "JPEGImages/Zoë at 1.5 m.JPG")
    thing = voc_object(" café\u00a0au lait\r\n", ("10.5", "20,25", " 40.0 ", "6e1"))
    voc(tmp_path / "Annotations/Zoë at 1.5 m.XML", thing, filename="D:\\new\\x.JPG", start="\ufeff")
    for line in ("Zoë at 1.5 m", "JPEGImages\\zoë at 1.5 m.jpg"):
        text(tmp_path / "ImageSets/Main/train.txt", f"\ufeff{line} \r\n\r\n")
        dataset = load_dataset(tmp_path)
        assert objects(dataset) == {"Zoë at 1.5 m.JPG": [("café au lait", [10.5, 20.25, 40, 60])]}
        assert dataset.faults == []


@pytest.mark.parametrize("form", ["palette", "grey", "colours", "0 and 255", "white", "one bit"])
def test_each_region_of_a_mask_file_goes_to_the_object_it_fits(top, form):
    voc(top / "Annotations/a.xml", voc_object(), voc_object("dog", (50, 10, 90, 30)), voc_object("owl", (0, 70, 9, 79)))
    regions = np.zeros((80, 100), np.uint8)
    regions[25:60, 10:40], regions[10:30, 55:90] = 2, 1
    palette = Image.fromarray(np.where(np.arange(80)[:, None] == 65, np.uint8(255), regions))
    palette.putpalette(bytes(range(256)) * 3)
    black_and_white = Image.fromarray(np.uint8(255) * (regions > 0))
    image = {
        "palette": palette,
        "grey": Image.fromarray(np.uint8([0, 128, 255])[regions]),
        "colours": Image.fromarray(np.uint8([[0, 0, 0], [128, 0, 0], [0, 128, 0]])[regions]),
        "0 and 255": black_and_white,
        "white": black_and_white.convert("RGB"),
        "one bit": black_and_white.convert("1"),
    }[form]
    (top / "SegmentationObject").mkdir()
    image.save(top / "SegmentationObject/a.png")
    dataset = load_dataset(top)
    record = dataset.records[0]
    assert (record.path.name, record.has_mask.tolist(), dataset.faults) == ("a.jpg", [True, True, False], [])
    np.testing.assert_array_equal([record.mask(0), record.mask(1)], [regions == 2, regions == 1])


def test_a_mask_of_another_size_is_named(top):
    image(top / "SegmentationObject/a.png", (50, 40))
    dataset = load_dataset(top)
    assert (dataset.has_masks, faults(dataset)) == (False, [("a.png", "", "masks dropped")])


def test_entities_are_refused_and_broken_files_named(top):
    file = voc(top / "Annotations/a.xml", voc_object("&n;"), start='<!DOCTYPE annotation [<!ENTITY n "cat">]>')
    text(top / "Annotations/b.xml", "<annotation><object>")
    dataset = load_dataset(top)
    assert objects(dataset) == {"c.jpg": CAT}
    assert faults(dataset) == [("a.xml", "", "image skipped"), ("b.xml", "", "image skipped")]
    with pytest.raises(ZooError, match=r"a\.xml: declares an XML entity"):
        load_dataset(file)
