"""Label images, binary masks, and folders of masks."""

import json

import numpy as np
import pytest
import tifffile
from drawn_bands import save_bands
from label_writers import save
from made_files import faults, objects, voc, voc_object
from PIL import Image
from support import command, mini_file, photo

from zoo.data import load_dataset
from zoo.errors import ZooError
from zoo.media.images import read_image

GREY = np.full((150, 200), 90, np.uint8)


def cells(count, dtype=np.int32):
    """Squares of 6 px on a grid of 10."""
    numbers = np.arange(1, 301).reshape(15, 20)
    return np.kron(np.where(numbers <= count, numbers, 0), np.pad(np.ones((6, 6), int), 2)).astype(dtype)


def data_set(top, *masks, name="masks/{}.tif"):
    for number, mask in enumerate(masks):
        save(top / f"{number}.tif", np.full(mask.shape[:2], 90, np.uint8))
        save(top / name.format(number), mask)
    return load_dataset(top)


@pytest.mark.parametrize(
    "dtype", ["uint16", "int16", "uint32", "int32", "int64", "uint64", "float32", "float64", ">f4"]
)
def test_a_label_image_of_any_type_gives_every_cell(tmp_path, dtype):
    dataset = data_set(tmp_path, cells(300, dtype))
    (record,) = dataset.records
    assert len(record.labels) == 300 and dataset.faults == []
    assert all((record.mask(index) == (cells(300) == index + 1)).all() for index in range(300))


def test_ten_thousand_cells_and_regions_in_the_corners_are_read(tmp_path):
    values = np.kron(np.arange(1, 10_001).reshape(100, 100), np.ones((2, 2), int))
    (record,) = data_set(tmp_path, values * 10**10).records
    assert len(record.labels) == 10_000
    assert record.boxes[[0, -1]].tolist() == [[0, 0, 2, 2], [198, 198, 200, 200]]


def test_a_palette_that_counts_up_to_255_loses_no_cell(tmp_path):
    save(tmp_path / "a.png", GREY)
    Image.fromarray(cells(255, np.uint8)).convert("P").save(tmp_path / "a_masks.png")
    assert len(load_dataset(tmp_path).records[0].labels) == 255


@pytest.mark.parametrize("white", [np.uint8(1), np.uint8(255), np.uint16(65535), np.float32(1), np.True_])
def test_each_separate_region_of_a_binary_mask_is_an_object(tmp_path, white):
    dataset = data_set(tmp_path, (cells(6) > 0) * white)
    assert objects(dataset) == {"0.tif": [("object", [x, 2, x + 6, 8]) for x in range(2, 62, 10)]}
    assert "objects that touch cannot be told apart" in str(*dataset.faults)


def test_among_label_images_a_lone_object_in_two_pieces_stays_one(tmp_path):
    dataset = data_set(tmp_path, cells(2).clip(0, 1), cells(3))
    assert [len(record.labels) for record in dataset.records] == [1, 3] and dataset.faults == []


def test_each_region_of_a_mask_of_classes_is_an_object_of_its_class(tmp_path):
    dataset = data_set(tmp_path, 3 * ((cells(12) + 5) // 6))
    assert [name for name, _ in objects(dataset)["0.tif"]] == ["class_3"] * 6 + ["class_6"] * 6
    assert "a value for each class" in str(*dataset.faults)
    assert load_dataset(tmp_path, class_names=["live", "dead"]).labels.names[1:] == ("live", "dead")


def test_one_mask_with_two_values_does_not_merge_the_objects_of_binary_ones(tmp_path):
    dataset = data_set(tmp_path, cells(6).clip(0, 1), cells(6).clip(0, 1), cells(3))
    assert [len(record.labels) for record in dataset.records] == [6, 6, 3]


def test_masks_that_each_show_one_class_keep_it(tmp_path):
    dataset = data_set(tmp_path, cells(2).clip(0, 1), 2 * cells(2).clip(0, 1))
    assert [record.labels.tolist() for record in dataset.records] == [[1, 1], [2, 2]]


@pytest.mark.parametrize("names", [["nuclei"], ["nuclei", "more"]])
def test_a_label_image_in_an_images_own_folder_gives_every_object(tmp_path, names):
    save(tmp_path / "a/images/a.png", GREY)
    for name in names:
        save(tmp_path / f"a/masks/{name}.png", cells(6, np.uint8))
    assert len(load_dataset(tmp_path).records[0].labels) == 6 * len(names)


@pytest.mark.parametrize("colour", [0, 255])
def test_what_is_transparent_is_background(tmp_path, colour):
    pixels = np.full((150, 200, 4), colour, np.uint8)
    pixels[..., 3] = 255 * (cells(6) > 0)
    assert len(data_set(tmp_path, pixels, name="masks/{}.png").records[0].labels) == 6


def test_the_value_for_no_data_is_background(tmp_path):
    save(tmp_path / "a.tif", GREY)
    save_bands(tmp_path / "a_masks.tif", np.where(cells(3), cells(3), 255).astype(np.uint8), no_data=255)
    assert len(load_dataset(tmp_path).records[0].labels) == 3


def test_a_folder_of_masks_may_be_given_with_its_images(tmp_path):
    save(tmp_path / "images/a.png", GREY)
    save(tmp_path / "masks/a.png", cells(3, np.uint8))
    assert len(load_dataset(tmp_path / "masks", images=tmp_path / "images").records[0].labels) == 3


def test_stray_pixels_do_not_make_objects_classes(tmp_path):
    values = cells(2)
    values[100, :20:2], values[102, :20:2] = 1, 2
    assert len(data_set(tmp_path, values).records[0].labels) == 2


def test_a_mask_of_0_and_1_gives_each_voc_box_its_part(tmp_path):
    save(tmp_path / "a.png", GREY)
    save(tmp_path / "masks/a.png", cells(2, np.uint8).clip(0, 1))
    voc(tmp_path / "a.xml", voc_object(box=(2, 2, 8, 8)), voc_object(box=(12, 2, 18, 8)), size=(200, 150))
    (record,) = load_dataset(tmp_path).records
    assert [record.mask(index).sum() for index in range(2)] == [36, 36]


@pytest.mark.parametrize(
    ("mask", "name", "cause"),
    [(cells(6) / 7, "masks/{}.tif", "holds fractions"), (cells(6, np.uint8), "masks/{}.jpg", "as PNG or TIFF")],
)
def test_probabilities_and_lossy_masks_are_refused_with_their_cause(tmp_path, mask, name, cause):
    with pytest.raises(ZooError, match=cause):
        data_set(tmp_path, mask, name=name)


@pytest.mark.parametrize("folder", ["", "masks/"])
@pytest.mark.parametrize(
    ("image", "mask"), [("a.tif", "a_masks.tif"), ("a.tif", "a_cp_masks.png"), ("a_img.png", "a_masks.png")]
)
def test_cellposes_names_are_read(tmp_path, folder, image, mask):
    save(tmp_path / image, GREY)
    save(tmp_path / "a_flows.tif", GREY)
    save(tmp_path / folder / mask, cells(4, np.uint16))
    dataset = load_dataset(tmp_path)
    assert [len(found) for found in objects(dataset).values()] == [4] and dataset.records[0].path.name == image
    assert dataset.faults == [] and not dataset.unlabelled


def test_peoples_masks_come_before_cellposes_predictions(tmp_path):
    save(tmp_path / "0_cp_masks.png", cells(9, np.uint16))
    dataset = data_set(tmp_path, cells(4), name="{}_masks.tif")
    assert len(dataset.records[0].labels) == 4 and faults(dataset) == [("0_cp_masks.png", "", "not read")]


def test_a_file_for_each_object_keeps_objects_that_touch_or_are_in_pieces(tmp_path):
    masks = [np.isin(cells(3), (1, 3)), np.roll(cells(1) > 0, 6, axis=1)]
    save(tmp_path / "id1/images/id1.png", GREY)
    for number, mask in enumerate(masks):
        save(tmp_path / f"id1/masks/{number}f.png", 255 * mask.astype(np.uint8))
    (record,) = load_dataset(tmp_path).records
    np.testing.assert_array_equal([record.mask(0), record.mask(1)], masks)


def test_a_stack_of_masks_labels_each_page_of_its_stack(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([GREY, GREY + 1]), photometric="minisblack")
    tifffile.imwrite(tmp_path / "a_masks.tif", np.stack([cells(2), cells(5)]), photometric="minisblack")
    records = load_dataset(tmp_path).records
    assert [(read_image(record.source).max(), len(record.labels)) for record in records] == [(90, 2), (91, 5)]


@pytest.mark.parametrize("mask", ["masks/a.png", "images/a_cp_masks.png", "masks/a/1.png", "masks/a.jpg"])
def test_predict_leaves_a_data_sets_masks_out_but_not_photos_that_are_named_like_them(tmp_path, capsys, mask):
    for name in ("a.png", "a_mask.png"):
        save(tmp_path / "data/images" / name, photo())
    save(tmp_path / "data" / mask, 255 * (cells(50) > 0).astype(np.uint8))
    command("predict", mini_file(), "data", "--format", "coco,csv", "--no-pictures")
    assert f"{mask} is left out" in capsys.readouterr().err
    rows = json.loads((tmp_path / "out/results.json").read_text())
    assert {row["file_name"] for row in rows} == {"data/images/a.png", "data/images/a_mask.png"}
    assert len((tmp_path / "out/counts.csv").read_text().splitlines()) == 3
