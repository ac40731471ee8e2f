"""Faults that show only inside an image or an object are read or named."""

import numpy as np
import pytest
from made_files import coco, faults, image, objects, voc, voc_object
from PIL import Image

from zoo.data import load_dataset


@pytest.mark.parametrize("name", ["b.png", "b.jpg", "b.tif"])
def test_an_image_that_is_damaged_in_the_middle_is_named_and_skipped(tmp_path, name):
    image(tmp_path / "a.jpg")
    noise = np.random.default_rng(0).integers(0, 9, (80, 100, 3), np.uint8)
    Image.fromarray(noise).save(tmp_path / name, compression="tiff_adobe_deflate", progressive=True)
    content = bytearray((tmp_path / name).read_bytes())
    middle = len(content) // 2
    content[middle : middle + 40] = b"\xff\xc4" * 20
    (tmp_path / name).write_bytes(content)
    dataset = load_dataset(coco(tmp_path / "labels.json", images=["a.jpg", name]))
    assert list(objects(dataset)) == ["a.jpg"]
    assert [name in fault.cause and fault.action for fault in dataset.faults] == ["image skipped"]


def test_each_box_of_a_voc_object_is_read_but_not_its_parts(tmp_path):
    second = "<bndbox><xmin>50</xmin><ymin>5</ymin><xmax>90</xmax><ymax>30</ymax></bndbox>"
    image(tmp_path / "a.jpg")
    voc(tmp_path / "a.xml", voc_object(more=f"{second}<part><name>head</name>{second}</part>"))
    assert objects(load_dataset(tmp_path)) == {"a.jpg": [("cat", [10, 20, 40, 60]), ("cat", [50, 5, 90, 30])]}


@pytest.mark.parametrize("third", [0.7, 3, -1])
def test_a_keypoints_third_value_that_is_no_visibility_is_named(tmp_path, third):
    image(tmp_path / "a.jpg")
    categories = [{"id": 1, "name": "cat", "keypoints": ["nose"]}]
    dataset = load_dataset(coco(tmp_path / "labels.json", [{"keypoints": [20, 30, third]}], categories))
    assert faults(dataset) == [("labels.json", "annotation 1", "taken as labelled if above 0")]
