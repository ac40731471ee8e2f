"""Datasets that come in several rounds."""

import shutil
from itertools import product

import numpy as np
import pytest
from drawn_bands import save_bands
from label_writers import save
from made_files import CAT, coco, objects, voc, voc_object
from PIL import Image
from support import command, mini_file, photo

import zoo
from zoo.data import load_dataset
from zoo.data.image_hashes import image_hashes


def test_later_rounds_add_images_and_classes_and_correct_earlier_labels(tmp_path, capsys):
    first, second = tmp_path / "first", tmp_path / "second"
    image = photo(80, 100)
    for name, pixels in {"a": image, "b": image[::-1], "c": image[:, ::-1]}.items():
        save(first / f"{name}.png", pixels)
    save(first / "d.png", 255 - image)
    coco(first / "train.json", [{"image_id": number} for number in (1, 2, 3)], images=["a.png", "b.png", "c.png"])
    coco(first / "val.json", images=["d.png"])

    save(second / "a.jpg", image)  # saved again by a labelling tool
    save(second / "b.jpg", image[::-1, ::-1])  # another image that the camera gave the same name
    shutil.copy(first / "d.png", second / "renamed.png")
    for name in ("a", "b", "renamed"):
        voc(second / f"{name}.xml", voc_object("Cat", (1, 2, 30, 40)), voc_object("dog"))

    dataset = load_dataset([first, second])
    corrected = [("cat", [1, 2, 30, 40]), ("dog", [10, 20, 40, 60])]
    assert objects(dataset) == {"a.jpg": corrected, "b.png": CAT, "c.png": CAT, "b.jpg": corrected}
    assert objects(dataset, "val") == {"d.png": corrected}
    command("check", "--data", first, "--data", second, "-o", tmp_path / "sheet.jpg")
    assert "has 2 of the earlier images again; its labels replace theirs" in capsys.readouterr().out


def fixed_camera(day, frame):
    pixels = photo(240, 320)
    x, y = 30 + 40 * frame, 40 + 100 * day
    pixels[y : y + 10, x : x + 10] += 30
    return pixels, (x, y, x + 10, y + 10)


def with_border_of_no_data(day, frame):
    pixels, box = fixed_camera(day, frame)
    pixels = pixels[..., 0].astype(np.float32)
    pixels[:20] = -9999
    return pixels, box


def bright_well(day, frame):
    _, (x, y, *_) = fixed_camera(day, frame)
    pixels = np.pad(np.full((200, 280), 60_000, np.uint16), 20)
    pixels[y : y + 3, x : x + 3] -= 50
    return pixels, (x, y, x + 3, y + 3)


def three_empty_bands(day, frame):
    pixels, box = fixed_camera(day, frame)
    return np.concatenate([np.zeros_like(pixels), pixels[..., :2]], 2).astype(np.uint16), box


@pytest.mark.parametrize(
    ("draw", "suffix"),
    [
        (fixed_camera, ".png"),
        (fixed_camera, ".jpg"),
        (with_border_of_no_data, ".tif"),
        (bright_well, ".tif"),
        (three_empty_bands, ".tif"),
    ],
)
def test_namesakes_that_differ_in_one_small_object_each_keep_their_labels(tmp_path, draw, suffix):
    expected = {}
    for day, frame in product(range(2), range(3)):
        pixels, box = draw(day, frame)
        path = tmp_path / f"day{day}/frame_{frame}{suffix}"
        voc(path.with_suffix(".xml"), voc_object("ball", box), size=(320, 240))
        save_bands(path, pixels) if pixels.shape[-1] == 5 else save(path, pixels)
        expected[path] = [list(box)]
    dataset = load_dataset([tmp_path / "day0", tmp_path / "day1"])
    assert {record.path: record.boxes.tolist() for record in dataset.records} == expected
    assert len({record.image_id for record in dataset.records}) == 6


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_a_copy_in_another_format_stays_known_to_the_model_that_trained_on_the_original(tmp_path, suffix):
    voc(save(tmp_path / "first/a.png", photo(80, 100)).with_suffix(".xml"))
    voc(save(tmp_path / f"second/a{suffix}", photo(80, 100)).with_suffix(".xml"), voc_object("cat", (1, 2, 30, 40)))
    (record,) = load_dataset([tmp_path / "first", tmp_path / "second"]).records
    assert record.path == tmp_path / f"second/a{suffix}"
    assert image_hashes([record]) > image_hashes(load_dataset(tmp_path / "first").records)


def test_the_upright_copy_that_predict_makes_of_a_turned_photo_replaces_it(tmp_path):
    tags = Image.Exif()
    tags[274] = 6
    voc(tmp_path / "first/a.xml", voc_object("person"), size=(512, 375))
    Image.fromarray(np.rot90(photo())).save(tmp_path / "first/a.jpg", exif=tags)
    command("predict", mini_file(), tmp_path / "first", "--format", "voc", "--threshold", 0.2, "-o", tmp_path / "out")
    (record,) = load_dataset([tmp_path / "first", tmp_path / "out/voc"]).records
    assert record.path == tmp_path / "out/voc/JPEGImages/a.jpg" and record.boxes[0, 2] > 100


def test_an_empty_list_of_rounds_is_named():
    with pytest.raises(zoo.ZooError, match="empty list"):
        load_dataset([])
