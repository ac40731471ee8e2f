"""Which labels belong to which image, and which format is read."""

import json

import numpy as np
import pytest
import shapely
from label_writers import UTM, feature, geojson, on_map, save, save_map
from made_files import CAT, CAT_LINE, coco, faults, image, objects, text, voc
from support import command, mini_file, photo, refusal

from zoo.cli.options import DataFormat
from zoo.data import load_dataset
from zoo.data.readers import FORMAT_NAMES
from zoo.errors import ZooError

GREY = np.full((80, 100, 3), 128, np.uint8)
BOX = (10, 20, 40, 60)
A_CAT = [feature(shapely.box(*BOX), label="cat")]


@pytest.mark.parametrize(
    ("image_name", "stem"),
    [("{}.ome.tif", "{}"), ("{}.ome.tif", "{}.ome"), ("{}.ome.tif", "{}.ome.tif"), ("{}.svs", "{}")],
)
def test_qupaths_files_are_paired_by_its_own_naming(tmp_path, image_name, stem):
    for name in ("well1", "well2"):
        save(tmp_path / "a.tif", GREY).rename(tmp_path / image_name.format(name))
        geojson(tmp_path / f"{stem.format(name)}.geojson", [feature(shapely.box(*BOX), label=name)])
    expected = {image_name.format(name): [(name, list(BOX))] for name in ("well1", "well2")}
    assert objects(load_dataset(tmp_path)) == expected


@pytest.mark.parametrize(
    ("labels", "name"), [("well1", "well2"), ("left", "right"), ("well12", "well1"), ("labels2", "a")]
)
def test_a_lone_file_is_not_paired_with_a_lone_image_of_another_name(tmp_path, labels, name):
    save(tmp_path / f"{name}.tif", GREY)
    geojson(tmp_path / f"{labels}.geojson", A_CAT)
    with pytest.raises(ZooError, match=rf"{labels}\.geojson: it is not named after {name}\.tif"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("labels", ["labels", "cats", "well1_annotations"])
def test_a_file_with_a_general_name_is_for_the_only_image_of_its_split(tmp_path, labels):
    for split in ("train", "val"):
        save(tmp_path / split / "well1.tif", GREY)
        geojson(tmp_path / split / f"{labels}.geojson", [feature(shapely.box(*BOX), label=f"{split} cat")])
    dataset = load_dataset(tmp_path)
    for split in ("train", "val"):
        assert objects(dataset, split) == {"well1.tif": [(f"{split} cat", list(BOX))]}
        assert dataset.splits[split][0].path.parent.name == split


@pytest.mark.parametrize("has_property", [True, False])
def test_a_file_for_each_class_labels_one_map(tmp_path, has_property):
    save_map(tmp_path / "scene.tif", GREY)
    for name, box in (("cars", BOX), ("trees", (50, 10, 70, 30))):
        geojson(tmp_path / f"{name}.geojson", [feature(on_map(box), **{"class": name} if has_property else {})], UTM)
    assert objects(load_dataset(tmp_path)) == {"scene.tif": [("cars", list(BOX)), ("trees", [50, 10, 70, 30])]}


@pytest.mark.parametrize("pattern", ["{}", "ortho_{}_cars", "cars{}"])
def test_the_labels_of_a_year_go_to_that_years_map_alone(tmp_path, pattern):
    for year in (2019, 2020, 2021):
        save_map(tmp_path / f"ortho_{year}.tif", GREY)
    for year in (2019, 2020):
        geojson(tmp_path / f"{pattern.format(year)}.geojson", [feature(on_map(BOX), label=year)], UTM)
    assert objects(load_dataset(tmp_path)) == {f"ortho_{year}.tif": [(str(year), list(BOX))] for year in (2019, 2020)}


@pytest.mark.parametrize(
    ("labels", "name"),
    [("slide1_v2", "slide1"), ("tumor", "slide1"), ("annotations (1)", "slide"), ("CMU-1.svs - Series 1", "CMU-1")],
)
def test_a_lone_file_whose_name_is_no_other_images_is_for_the_lone_image(tmp_path, labels, name):
    save(tmp_path / f"{name}.png", GREY)
    geojson(tmp_path / f"{labels}.geojson", A_CAT)
    assert objects(load_dataset(tmp_path)) == {f"{name}.png": CAT}


@pytest.mark.parametrize(
    ("second", "shift", "cause"), [("trees_v2", 0.5, "could each be"), ("trees_val", 40, "different splits")]
)
def test_two_versions_or_two_splits_of_one_maps_labels_are_not_merged(tmp_path, second, shift, cause):
    save_map(tmp_path / "o.tif", GREY)
    geojson(tmp_path / "trees_train.geojson", [feature(on_map(BOX))], UTM)
    moved = feature(on_map(np.add(BOX, (shift, 0, shift, 0))))
    geojson(tmp_path / f"{second}.geojson", [moved], UTM)
    with pytest.raises(ZooError, match=cause):
        load_dataset(tmp_path)


@pytest.mark.parametrize("data_format", ["coco", "csv", "voc", "geojson", "masks"])
def test_labels_for_a_missing_image_do_not_move_to_another_folders_unlabelled_namesake(tmp_path, data_format):
    for name in ("day1/b.png", "day2/a.png"):
        image(tmp_path / name)
    coco(tmp_path / "x.json", [{"image_id": 1}, {"image_id": 2}], images=["day1/a.png", "day1/b.png"])
    text(tmp_path / "x.csv", "day1/a.png,10,20,40,60,cat\nday1/b.png,10,20,40,60,cat")
    for stem in "ab":
        voc(tmp_path / f"day1/{stem}.xml")
        geojson(tmp_path / f"day1/{stem}.geojson", A_CAT)
        save(tmp_path / f"day1/masks/{stem}.png", np.pad(np.ones((40, 30), np.uint8), ((20, 20), (10, 60))))
    dataset = load_dataset(tmp_path, data_format=data_format)
    assert list(objects(dataset)) == ["b.png"] and "was not found" in str(dataset.faults[0])


def test_two_files_that_could_each_be_for_either_map_of_one_place_are_refused(tmp_path):
    for year, name in ((2019, "before"), (2020, "after")):
        save_map(tmp_path / f"ortho_{year}.tif", GREY)
        geojson(tmp_path / f"{name}.geojson", [feature(on_map(BOX), label="car")], UTM)
    with pytest.raises(ZooError, match=r"could be for ortho_2019\.tif or ortho_2020\.tif"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("data_format", ["geojson", "voc", "labelme", "yolo"])
def test_labels_whose_image_is_gone_do_not_move_to_its_namesake(tmp_path, data_format):
    for day, name in (("day1", "dog"), ("day2", "cat")):
        shapes = [{"label": name, "shape_type": "rectangle", "points": [BOX[:2], BOX[2:]]}]
        {
            "geojson": lambda stem, name=name: geojson(
                stem.with_suffix(".geojson"), [feature(shapely.box(*BOX), label=name)]
            ),
            "voc": lambda stem: voc(stem.with_suffix(".xml")),
            "labelme": lambda stem, shapes=shapes: text(
                stem.with_suffix(".json"), json.dumps({"shapes": shapes, "imagePath": "a.jpg"})
            ),
            "yolo": lambda stem: text(stem.with_suffix(".txt"), CAT_LINE),
        }[data_format](tmp_path / day / "a")
    text(tmp_path / "classes.txt", "cat")
    image(tmp_path / "day2/a.jpg")
    dataset = load_dataset(tmp_path)
    assert len(dataset.records) == 1 and objects(dataset) == {"a.jpg": CAT}
    assert [fault.file.parent.name for fault in dataset.faults] == ["day1"]


@pytest.mark.parametrize("written", ["geojson", "coco-dataset", "yolo", "voc", "labelme"])
def test_predictions_beside_peoples_labels_are_read_only_if_their_folder_is_named(tmp_path, written):
    data = tmp_path / "data"
    source = save(data / "images/a.png", photo())
    geojson(data / "a.geojson", A_CAT)
    for _ in range(2):  # the first run's files move to `earlier`
        command("predict", mini_file("faster"), source, "--format", f"{written},csv", "--threshold", 0.2, "-o", data)
    dataset = load_dataset(data)
    assert [record.path for record in dataset.records] == [source] and objects(dataset) == {"a.png": CAT}
    assert faults(dataset) == [(written, "", "not read")]
    (record,) = load_dataset([data, data / written]).records
    assert record.path == source and len(record.labels) and 1 not in record.labels


def test_a_labelled_photo_is_read_though_it_is_named_like_a_mask(tmp_path):
    for name in ("a", "a_mask"):
        image(tmp_path / f"images/{name}.jpg")
        text(tmp_path / f"labels/{name}.txt", CAT_LINE)
    text(tmp_path / "classes.txt", "cat")
    assert objects(load_dataset(tmp_path)) == {"a.jpg": CAT, "a_mask.jpg": CAT}


def test_a_folder_that_holds_only_predictions_is_read(tmp_path):
    command("predict", mini_file(), save(tmp_path / "a.png", photo()), "--format", "voc", "-o", tmp_path / "out")
    assert load_dataset(tmp_path / "out").labels.names[1:] == ("person",)


@pytest.mark.parametrize(
    "files",
    [
        {"d.json": '{"objects": []}', "e.json": '{"objects": []}'},
        {"d.jpg.json": "{}", "e.jpg.json": "{}"},
        {"d.txt": "Car 0.0 0 1.5 10 20 40 60", "e.txt": "Car 0.0 0 1.5 10 20 40 60"},
        {"d.txt": CAT_LINE, "e.txt": CAT_LINE},
        {"d_seg.npy": "", "e_seg.npy": ""},
        {"more.csv": "picture,cx,cy\nd.jpg,1,2"},
    ],
)
def test_label_files_and_images_that_are_left_out_are_named(tmp_path, capsys, files):
    for name in "abcde":
        image(tmp_path / f"data/{name}.jpg")
    for name in "abc":
        voc(tmp_path / f"data/{name}.xml")
    for name, content in (files | {"README.txt": "Cats"}).items():
        text(tmp_path / "data" / name, content)
    command("check", "--data", tmp_path / "data", "-o", tmp_path / "sheet.jpg")
    output = capsys.readouterr().out
    assert "Read as Pascal VOC." in output and "d.jpg and 1 more have no labels" in output
    assert "1 fault:" in output and "not read" in output and all(name in output for name in files)


def test_an_image_with_labels_of_another_kind_is_no_background_for_yolo(tmp_path):
    for name in ("a", "empty", "other"):
        image(tmp_path / f"{name}.jpg")
    for name, content in {"a.txt": CAT_LINE, "classes.txt": "cat", "other.json": "{}"}.items():
        text(tmp_path / name, content)
    dataset = load_dataset(tmp_path)
    assert objects(dataset) == {"a.jpg": CAT, "empty.jpg": []} and faults(dataset) == [("other.json", "", "not read")]


def test_data_format_chooses_among_a_folders_formats(tmp_path, capsys):
    image(tmp_path / "data/a.jpg")
    coco(tmp_path / "data/labels.json", categories=[{"id": 1, "name": "dog"}])
    voc(tmp_path / "data/a.xml")
    dataset = load_dataset(tmp_path / "data")
    assert dataset.labels.names[1:] == ("dog",) and "--data-format voc" in str(*dataset.faults)
    command("check", "--data", tmp_path / "data", "--data-format", "voc", "-o", tmp_path / "sheet.jpg")
    output = capsys.readouterr().out
    assert "Read as Pascal VOC." in output and "  cat" in output and "labels.json: is in another format" in output
    assert "no labels as csv, only as coco and voc" in refusal("check", "--data", "data", "--data-format", "csv")
    assert "Did you mean coco" in refusal("check", "--data", "data", "--data-format", "cocco")


def test_the_help_lists_every_format():
    assert all(name in DataFormat.__metadata__[0].help for name in FORMAT_NAMES)
