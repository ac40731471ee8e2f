"""Boxes in tables, as programs write them and as spreadsheets save them."""

import pytest
from made_files import CAT, faults, image, objects, text

from zoo.data import load_dataset
from zoo.errors import ZooError

HEADER = "image_path,xmin,ymin,xmax,ymax,label\n"
ROW = "a.jpg,10,20,40,60,cat\n"


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffimage_path;xmin;ymin;xmax;ymax;label\r\na.jpg;10,0;20,00;40;60;cat\r\n;;;;;\r\n",
        "sep=,\nTrees, of 2024\n\n" + HEADER + "\n" + ROW + HEADER,
        "\tFile Name\tX Min\tY Min\tX Max\tY Max\tClass\t\n0\tC:\\data\\a.jpg\t10\t20\t40\t60\tcat\t\n",
        '"filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax"\r'
        '"a.jpg", 100, 80, "cat", 10, 20, 40, 60',
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,30,40,cat,10,20,40,60\n",
        ROW,
    ],
)
def test_a_table_gives_the_same_boxes_however_it_was_saved(tmp_path, content):
    image(tmp_path / "a.jpg")
    for path in (text(tmp_path / "labels.csv", content), tmp_path):
        dataset = load_dataset(path)
        assert objects(dataset) == {"a.jpg": CAT} and dataset.faults == []


def test_rows_without_a_box_mark_background_and_faulty_rows_are_named(tmp_path):
    for name in "abcd":
        image(tmp_path / f"{name}.jpg")
    rows = 'b.jpg,0,0,0,0,cat\nc.jpg,,,,,\na.jpg,40,20,10,60,cat\na.jpg,"1,234",2,3,4,cat\nlost.jpg,1,2,3,4,cat\n'
    dataset = load_dataset(text(tmp_path / "labels.csv", HEADER + ROW + rows).parent)
    assert objects(dataset) == {"a.jpg": CAT, "b.jpg": [], "c.jpg": []}
    assert [fault[1] for fault in faults(dataset)] == ["a.jpg, line 5", "a.jpg, line 6", "lost.jpg"]
    assert dataset.unlabelled == (tmp_path / "d.jpg",)


def test_rows_that_spell_one_image_differently_are_joined(tmp_path):
    image(tmp_path / "my a.jpg")
    text(tmp_path / "labels.csv", f"{HEADER}my {ROW}./my\u00a0{ROW}")
    assert [len(record.labels) for record in load_dataset(tmp_path).records] == [2]


def test_four_corners_give_the_box_around_them_and_a_missing_class_is_named(tmp_path):
    image(tmp_path / "a.jpg")
    text(tmp_path / "labels.csv", "filename,x1,y1,x2,y2,x3,y3,x4,y4,sort\na.jpg,10,10,50,14,46,54,6,50,cat")
    dataset = load_dataset(tmp_path)
    assert objects(dataset) == {"a.jpg": [("object", [6, 10, 50, 54])]} and "no column" in str(*dataset.faults)


def test_a_column_may_name_the_split(tmp_path):
    image(tmp_path / "a.jpg"), image(tmp_path / "b.jpg")
    text(tmp_path / "all.csv", f"split,{HEADER}train,{ROW}valid,{ROW.replace('a.jpg', 'b.jpg')}")
    assert objects(load_dataset(tmp_path), "val") == {"b.jpg": CAT}


def test_two_tables_are_joined_only_if_they_hold_other_classes(tmp_path):
    image(tmp_path / "a.jpg")
    text(tmp_path / "cats.csv", HEADER + ROW)
    text(tmp_path / "dogs.csv", HEADER + ROW.replace("cat", "dog"))
    assert [name for name, _ in objects(load_dataset(tmp_path))["a.jpg"]] == ["cat", "dog"]
    text(tmp_path / "dogs.csv", HEADER + ROW)
    with pytest.raises(ZooError, match="could each be"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("content", "encoding", "cause"),
    [
        (HEADER + ROW.replace("cat", "chêne"), "cp1252", "save it as UTF-8"),
        (HEADER + ROW, "utf-16", "save it as UTF-8"),
        ("filename,x,y,w,h\na.jpg,1,2,3,4", "utf-8", "xmin, ymin, xmax and ymax"),
        ("filename,width,height,xmin,ymin,xmax,ymax\na.jpg,640,480,1,2,30,40", "utf-8", "100×80, not 640×480"),
    ],
)
def test_a_table_that_cannot_be_read_is_named_with_its_cause(tmp_path, content, encoding, cause):
    image(tmp_path / "a.jpg")
    text(tmp_path / "notes.txt", "Labelled in May")
    text(tmp_path / "labels.csv", content, encoding)
    with pytest.raises(ZooError, match=rf"labels\.csv.*{cause}"):
        load_dataset(tmp_path)
