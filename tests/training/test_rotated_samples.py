"""Augmentation moves a rotated box with its object's pixels."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from support import ORIENTED

from zoo.boxes.rotated import corners_of, enclosing_boxes, rotated_iou
from zoo.data import load_dataset
from zoo.nn.sampler import JITTERED_COPIES, MAX_JITTERED, jittered
from zoo.registry.catalogue import find_spec
from zoo.training.defaults import recipe_for_data, settings_for_data
from zoo.training.placement import Placement
from zoo.training.recipe import Recipe
from zoo.training.samples import Key, Samples

SPEC = find_spec(ORIENTED).override({"min_size": 200})
WILD = Recipe(epochs=1, vertical_flip=True, quarter_turns=True, rotate=60, mosaic=0.4, colour=0, crop=160)


def drawn(boxes, size):
    image = Image.new("L", size)
    for corners in corners_of(boxes):
        ImageDraw.Draw(image).polygon((corners - 0.5).ravel().tolist(), 255)
    return np.array(image)


def records_of(folder, box):
    Image.fromarray(drawn(np.array([box]), (240, 200))).convert("RGB").save(folder / "a.png")
    (folder / "a.txt").write_text(" ".join(map(str, corners_of(np.array(box)).ravel())) + " bar 0\n")
    return load_dataset(folder).records


def test_flips_turns_crops_and_mosaics_keep_the_box_on_its_object(tmp_path):
    samples = Samples(records_of(tmp_path, [110, 90, 130, 40, 0.4]), SPEC, None, WILD)
    angles, crossing = [], 0
    for seed in range(40):
        image, target = samples[Key(0, [seed])]
        boxes = target["rotated_boxes"].numpy()
        if not len(boxes):
            continue
        painted, expected = image[0].numpy() > 0.5, np.zeros(image.shape[1:], bool)
        for box, (x1, y1, x2, y2) in zip(boxes, target["boxes"].round().int().tolist(), strict=True):
            expected[y1:y2, x1:x2] |= drawn(box[None], painted.shape[::-1])[y1:y2, x1:x2] > 0  # in a mosaic's cell
        assert (painted ^ expected).sum() < 0.12 * painted.sum() + 60, seed
        angles += boxes[:, 4].tolist()
        crossing += enclosing_boxes(boxes).min() < 0
    assert np.histogram(angles, 4, (-math.pi / 2, math.pi / 2))[0].min() > 3 and crossing > 3


def test_a_box_over_the_border_keeps_its_angle_and_size(tmp_path):
    box = [20, 100, 120, 30, 0.5]
    _, target = Samples(records_of(tmp_path, box), SPEC, None, WILD)[Key(0)]
    assert target["rotated_boxes"].tolist() == [pytest.approx(box, abs=1e-3)] and target["boxes"][0, 0] == 0


@pytest.mark.parametrize(("left", "is_ignored"), [(90, False), (110, True)])  # 68% and 50% show
def test_an_object_is_ignored_by_how_much_of_its_rotated_box_shows(tmp_path, left, is_ignored):
    box = [110, 90, 130, 20, 0.6]
    samples = Samples(records_of(tmp_path, box), SPEC, None, replace(WILD, ignore_cut=True))
    size = np.array([90, 200])
    _, target = samples._place(0, Placement(np.array([left, 0]), size, size, (90, 200)))
    assert target["iscrowd"].tolist() == [is_ignored]
    assert rotated_iou(target["rotated_boxes"].numpy(), np.array([box]) - [left, 0, 0, 0, 0]) > 0.999


@pytest.mark.parametrize("box", [[50, 60, 40, 40, 0.3], [50, 60, 100, 10, -1.0], [50, 60, 10, 100, 1.5]])
def test_jittered_copies_differ_from_their_box_and_mostly_stay_positives_however_thin_it_is(box):
    copies = jittered(torch.tensor([box] * 6), torch.Generator().manual_seed(0))
    ious = rotated_iou(copies.numpy(), np.array([box]))[:, 0]
    assert len(copies) == 6 * JITTERED_COPIES and ious.max() < 0.97 and (ious > 0.5).mean() > 0.7


@pytest.mark.parametrize(("objects", "copies"), [(0, 0), (500, MAX_JITTERED)])
def test_an_empty_or_crowded_image_bounds_the_jittered_copies(objects, copies):
    assert jittered(torch.ones(objects, 5), None).shape == (copies, 5)


def test_only_a_rotated_models_crops_are_mosaics_by_default(tmp_path):
    records = records_of(tmp_path, [110, 90, 130, 40, 0.4])
    upright = SPEC.override({"family": "faster"})
    cases = [(SPEC, {"crop": 128}), (SPEC, {"crop": 0}), (SPEC, {"crop": 128, "mosaic": 0}), (upright, {"crop": 128})]
    assert [recipe_for_data(keys, spec, spec, records, 1).mosaic for spec, keys in cases] == [0.5, 0, 0, 0]
    assert [settings_for_data(spec, records, 0, False)["rpn_fg_iou_thresh"] for spec in (SPEC, upright)] == [0.5, 0.6]
