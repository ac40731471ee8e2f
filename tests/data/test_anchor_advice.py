"""The box sizes are shown only where the anchors miss them, with a setting that mends that."""

import re

import pytest
import yaml
from made_files import coco, image

from zoo.data import load_dataset
from zoo.data.check import summarise
from zoo.registry.catalogue import find_spec

SPEC = find_spec("fasterrcnn_resnet50_fpn").override({"min_size": 480, "max_size": 640})


def dataset_of(folder, boxes, size=(640, 480), **entry):
    """One image with boxes of these widths and heights."""
    image(folder / "a.jpg", size)
    images = [{"file_name": "a.jpg", "width": size[0], "height": size[1]}]
    return load_dataset(coco(folder / "a.json", [{"bbox": [0, 0, *box], **entry} for box in boxes], images=images))


def squares(*sides):
    return [(side, side) for side in sides]


def suggested(summary):
    return {key: yaml.safe_load(value) for key, value in re.findall(r'--set "(\w+)=(\S+)"', summary)}


@pytest.mark.parametrize("boxes", [squares(30, 100, 400), squares(5, *[100] * 9)], ids=["all fit", "a tenth do not"])
def test_boxes_that_fit_get_no_histogram(tmp_path, boxes):
    dataset = dataset_of(tmp_path, boxes)
    assert summarise(dataset, SPEC) == summarise(dataset, None)


def test_crowds_get_no_advice(tmp_path):
    dataset = dataset_of(tmp_path, squares(5), iscrowd=1)
    assert summarise(dataset, SPEC) == summarise(dataset, None)


def test_small_boxes_get_the_histogram_and_anchor_sizes(tmp_path):
    summary = summarise(dataset_of(tmp_path, squares(16, 16, 40, 60)), SPEC)
    assert "near anchor 32" in summary and "50% of the boxes are too small for the smallest anchor." in summary
    assert '--set "anchor_sizes=[[16],[32],[64],[128],[256]]"' in summary


@pytest.mark.parametrize(
    ("boxes", "settings", "keys"),
    [
        (squares(8, 8, 470, 470), {}, ["anchor_sizes"]),
        (squares(300, 400), {"min_size": 1440, "max_size": 1920}, ["anchor_sizes"]),
        (squares(5, 5, 400, 400), {"min_size": 1440, "max_size": 1920}, ["anchor_sizes"]),
        (squares(32, 32), {"skipped_levels": 1}, ["anchor_sizes"]),
        (squares(40, 60), {"min_size": 180, "max_size": 240}, ["min_size", "max_size"]),
        (squares(40, 60), {"fixed_size": [240, 180]}, ["fixed_size"]),
        ([(300, 10)], {}, ["aspect_ratios"]),
        (
            [(300, 10)],
            {"aspect_ratios_by_level": [[0.5, 1, 2]] * 4 + [[1, 2, 3]]},
            ["aspect_ratios", "aspect_ratios_by_level"],
        ),
    ],
)
def test_following_the_advice_ends_it(tmp_path, boxes, settings, keys):
    dataset, spec = dataset_of(tmp_path, boxes), SPEC.override(settings)
    advice = suggested(summarise(dataset, spec))
    assert list(advice) == keys
    assert summarise(dataset, spec.override(advice)) == summarise(dataset, None)


def test_small_objects_in_a_large_image_get_tiles(tmp_path):
    summary = summarise(dataset_of(tmp_path, squares(30, 40), (2560, 1920)), SPEC)
    assert "shrunk to 25% of their size" in summary and "--tile 640 (tile=640 in Python)" in summary
