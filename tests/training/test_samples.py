from dataclasses import replace

import numpy as np
import pytest
import torch
from made_files import coco, image
from PIL import ExifTags, Image, ImageDraw
from shapes import write_shapes
from support import LITE, linux_only, lite, python

import zoo
from zoo.data import load_dataset
from zoo.data.masks import from_pixels
from zoo.live_models.user_models import model_to_train
from zoo.training.defaults import bounds_for_data, recipe_for_data, settings_for_data
from zoo.training.new_labels import build_for_data
from zoo.training.recipe import Recipe
from zoo.training.samples import Key, Samples, epoch_batches

SPEC = lite("mask")._describe().spec.override({"min_size": 200})
PLAIN = Recipe(epochs=1, ignore_cut=True)
WILD = replace(
    PLAIN, vertical_flip=True, quarter_turns=True, rotate=30, mosaic=0.5, colour=0, start_scale=0.6, crop=192
)


def extent(inside):
    rows, columns = inside.nonzero().T
    return [int(each) for each in (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)]


@pytest.mark.parametrize("seed", [None, *range(8)])
def test_box_and_mask_cover_the_object_in_a_turned_photo(tmp_path, seed):
    pixels, exif = np.zeros((80, 100, 3), np.uint8), Image.Exif()
    pixels[20:60, 10:40, 0], exif[ExifTags.Base.Orientation] = 255, 6
    Image.fromarray(np.rot90(pixels)).save(tmp_path / "a.jpg", exif=exif, quality=100, subsampling=0)
    records = load_dataset(coco(tmp_path / "a.json", [{"segmentation": [[10, 20, 40, 20, 40, 60, 10, 60]]}])).records
    image, target = Samples(records, SPEC, None, PLAIN)[Key(0, None if seed is None else [seed])]
    for inside in (image[0] > 0.4, target["masks"][0]):
        assert target["boxes"][0].tolist() == pytest.approx(extent(inside), abs=2)


@pytest.mark.parametrize("names", [("left_tip", "right_tip"), ("head", "tail")])
def test_flips_swap_left_and_right_and_need_pairs(tmp_path, names):
    image(tmp_path / "a.jpg")
    categories = [{"id": 1, "name": "cat", "keypoints": names}]
    dataset = load_dataset(coco(tmp_path / "a.json", [{"keypoints": [20, 30, 2, 35, 50, 1]}], categories))
    samples = Samples(dataset.records, SPEC.override({"family": "keypoint", "num_keypoints": 2}), dataset.flip, PLAIN)
    keypoints = torch.cat([samples[Key(0, [seed])][1]["keypoints"] for seed in range(20)])
    assert (keypoints[:, 0, 0] < keypoints[:, 1, 0]).all()
    mirrored = keypoints[:, 0, 1] > keypoints[:, 1, 1]
    assert mirrored.any() == (names[0] == "left_tip") and not mirrored.all()
    assert (keypoints[mirrored, 1, 2] != 1).all()


def test_processes_share_out_every_image_in_a_new_order_each_epoch(tmp_path):
    records = load_dataset(write_shapes(tmp_path / "data", 11)).records
    recipe = recipe_for_data({"crop": 0}, SPEC, SPEC, records, processes=2)
    epochs = [
        [[i for batch in epoch_batches(records, recipe, epoch, rank) for i, *_ in batch] for rank in (0, 1)]
        for epoch in (0, 1)
    ]
    assert epochs[0] != epochs[1] and all(len(a) == len(b) == 6 and {*a, *b} == set(range(11)) for a, b in epochs)
    rates = [recipe.rate(step) for step in range(recipe.steps)]
    assert (
        rates[0] < 0.2 * max(rates) and rates[-1] < 0.05 * max(rates) and max(rates) == pytest.approx(recipe.lr, 0.05)
    )


def test_a_known_class_keeps_its_predictor_and_a_full_image_raises_the_cap(tmp_path):
    image(tmp_path / "a.jpg")
    dataset = load_dataset(coco(tmp_path / "a.json", [{}] * 150, [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]))
    old = zoo.create_model(LITE["faster"], label_names=["dog", "fox"])
    new = build_for_data(model_to_train(old), dataset, {}, bounds_for_data(old._metadata.spec, dataset.records, 0))
    assert new.roi_heads.box_predictor.cls_score.weight[2].equal(old.roi_heads.box_predictor.cls_score.weight[1])
    assert new.roi_heads.detections_per_img == 200 and new.label_names[1:] == ["cat", "dog"]


def test_images_are_read_only_when_a_step_needs_them(tmp_path):
    records = load_dataset(write_shapes(tmp_path / "data", 2)).records
    samples = Samples([replace(records[0], path=tmp_path / "absent.png"), records[1]], SPEC, None, PLAIN)
    assert len(samples[Key(1)][1]["boxes"]) == 2
    with pytest.raises(zoo.ZooError, match=r"absent\.png"):
        samples[Key(0)]


@linux_only
@pytest.mark.full
def test_a_step_on_a_thousand_masks_takes_under_4_gb(tmp_path):
    image(tmp_path / "a.jpg", (1600, 1200))
    corners = [(40 * i, 48 * j) for i in range(40) for j in range(25)]
    objects = [{"bbox": [x, y, 36, 40], "segmentation": [[x, y, x + 36, y, x, y + 40]]} for x, y in corners]
    file = coco(tmp_path / "a.json", objects, images=[{"file_name": "a.jpg", "width": 1600, "height": 1200}])
    code = f"""
        import re, sys, torch, zoo
        from zoo.data import load_dataset
        from zoo.training import recipe, samples, processes, trainer
        model = zoo.create_model({LITE["mask"]!r})
        spec = model._describe().spec
        usual = recipe.Recipe(1, losses="fit")
        sample = samples.Samples(load_dataset(sys.argv[1]).records, spec, None, usual)[samples.Key(0)]
        assert len(sample[1]["masks"]) == 1000
        settings = usual, processes.Processes(torch.device("cpu"))
        assert trainer.Trainer(model, *settings).advance([sample])
        print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
    """
    assert int(python(code, file)) < 4_000_000


@pytest.mark.parametrize("as_run_lengths", [False, True])
def test_masks_boxes_and_keypoints_follow_the_pixels_and_a_mirror_swaps_the_sides(tmp_path, as_run_lengths):
    """A green triangle, with a yellow left eye and a cyan right one."""
    drawing, outline = Image.new("RGB", (300, 200)), [100, 40, 220, 40, 120, 180]
    ImageDraw.Draw(drawing).polygon(outline, (0, 255, 0))
    for centre, colour in (((170, 70), (255, 255, 0)), ((130, 70), (0, 255, 255))):
        ImageDraw.Draw(drawing).circle(centre, 9, colour)
    drawing.save(tmp_path / "a.png")
    person = {"bbox": [100, 40, 120, 140], "segmentation": [outline], "keypoints": [170, 70, 2, 130, 70, 1]}
    categories = [{"id": 1, "name": "person", "keypoints": ["left_eye", "right_eye"]}]
    images = [{"file_name": "a.png", "width": 300, "height": 200}]
    dataset = load_dataset(coco(tmp_path / "a.json", [person], categories, images))
    records = [replace(r, shapes=(from_pixels(r.mask(0)),)) if as_run_lengths else r for r in dataset.records]
    spec = SPEC.override({"heads": ["mask", "keypoint"], "num_keypoints": 2})
    seen, counts = set(), set()
    for seed in range(40):
        image, target = Samples(records, spec, dataset.flip, WILD)[Key(0, [seed], seed / 40)]
        green = image[1] > 0.5
        assert (target["masks"].any(0).bool() ^ green).sum() < 0.06 * green.sum() + 30
        counts.add(len(target["boxes"]))
        for box, keypoints in zip(target["boxes"], target["keypoints"], strict=True):
            for place, (x, y, visibility) in enumerate(keypoints.long().tolist()):
                if visibility and min(x - box[0], y - box[1], box[2] - x, box[3] - y) > 1:
                    assert image[0 if visibility == 2 else 2, y, x] > 0.9
                    seen.add((place, visibility))
    assert len(seen) == 4 and max(counts) > 2


def test_what_is_left_of_a_cut_object_is_ignored_and_not_background(tmp_path):
    image(tmp_path / "a.jpg")
    records = load_dataset(coco(tmp_path / "a.json", [{"bbox": [0, 0, 12, 80]}, {"bbox": [88, 0, 12, 80]}])).records
    flags = {}
    for ignores in (False, True):
        samples = Samples(records, SPEC, None, replace(PLAIN, ignore_cut=ignores, zoom=2))
        flags[ignores] = torch.cat([samples[Key(0, [seed])][1]["iscrowd"] for seed in range(40)])
    assert flags[True].any() and len(flags[False]) == (~flags[True]).sum() and not flags[False].any()


@pytest.mark.parametrize(
    ("image_side", "side", "min_size", "crop"),
    [(2000, 40, 640, 256), (480, 10, 480, 256), (480, 50, 480, 256), (480, 400, 288, 0)],
)
def test_resolution_and_crops_follow_the_objects_sizes(tmp_path, image_side, side, min_size, crop):
    image(tmp_path / "a.jpg", (image_side, image_side))
    images = [{"file_name": "a.jpg", "width": image_side, "height": image_side}]
    records = load_dataset(coco(tmp_path / "a.json", [{"bbox": [0, 0, side, side]}], images=images)).records
    own = lite("mask")._metadata.spec
    spec = own.override(settings_for_data(own, records, 0, may_resize=True))
    assert (spec.transform.min_size[-1], recipe_for_data({}, own, spec, records, 1).crop) == (min_size, crop)
    assert "min_size" not in settings_for_data(own, records, 0, may_resize=False)


@pytest.mark.parametrize(("objects", "crop", "batch_size"), [(2, 256, 2), (16, 0, 1)])
def test_crowded_images_are_not_cropped(tmp_path, objects, crop, batch_size):
    image(tmp_path / "a.jpg", (480, 480))
    images = [{"file_name": "a.jpg", "width": 480, "height": 480}]
    boxes = [{"bbox": [120 * (number % 4), 120 * (number // 4), 90, 90]} for number in range(objects)]
    records = load_dataset(coco(tmp_path / "a.json", boxes, images=images)).records
    spec = lite("mask")._metadata.spec
    recipe = recipe_for_data({}, spec, spec, records, 1)
    assert (recipe.crop, recipe.batch_size) == (crop, batch_size)


@pytest.mark.full
def test_a_box_on_a_mosaics_seam_keeps_an_area(tmp_path):
    image(tmp_path / "a.jpg")
    boxes = [{"bbox": [x, y, 10, 10]} for x in range(0, 100, 10) for y in range(0, 80, 10)]
    samples = Samples(load_dataset(coco(tmp_path / "a.json", boxes)).records, SPEC, None, replace(PLAIN, mosaic=1))
    placed = torch.cat([samples[Key(0, [seed])][1]["boxes"] for seed in range(30)])
    assert (placed[:, 2:] > placed[:, :2]).all()
