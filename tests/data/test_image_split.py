"""A dataset of one image, which is cut in two for validation."""

import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
from label_writers import feature, geojson, save
from support import LITE, MINI, command

import zoo
from zoo.data import load_dataset
from zoo.data.image_hashes import image_hashes
from zoo.data.image_split import cut_for_training
from zoo.data.seen_images import splits_to_score, splits_to_train
from zoo.media.images import read_image
from zoo.registry.catalogue import find_spec
from zoo.registry.metadata import Metadata

NEW = Metadata.unlabelled("new", find_spec(LITE["mask"]))


def one_image(top, data_format, seed=0, name="slide"):
    """Bright squares on a dark ground."""
    random = np.random.default_rng(seed)
    values = np.zeros((320, 480), np.uint16)
    boxes = []
    for number, (row, column) in enumerate(np.ndindex(5, 8), 1):
        x, y = (60 * np.array([column, row]) + random.integers(2, 34, 2)).tolist()
        values[y : y + 24, x : x + 24] = number
        boxes.append(shapely.box(x, y, x + 24, y + 24))
    save(top / f"{name}.png", np.where(values, 220, 30).astype(np.uint8))
    if data_format == "masks":
        save(top / f"{name}_masks.png", values)
    else:
        geojson(top / f"{name}.geojson", [feature(box, label="cell") for box in boxes])
    return top


def trained(labelled, metadata=NEW):
    labelled, metadata = cut_for_training(labelled, metadata)
    splits = splits_to_train(labelled, metadata).splits
    metadata = replace(
        metadata, trained_on=metadata.trained_on | image_hashes(splits["train"]), held_out=image_hashes(splits["val"])
    )
    return splits, metadata


@pytest.mark.parametrize("data_format", ["masks", "geojson"])
def test_the_parts_share_no_pixel_and_their_labels_lie_on_their_objects(tmp_path, data_format):
    splits, _ = trained(load_dataset(one_image(tmp_path, data_format)))
    (train,), (val,) = splits.values()
    assert shapely.box(*train.region).intersection(shapely.box(*val.region)).area == 0
    assert train.height * train.width + val.height * val.width == 320 * 480
    assert [int((~record.crowd).sum()) for record in (train, val)] == [32, 8]
    for record in (train, val):
        masks = sum(record.mask(index) for index in range(len(record.labels)))
        np.testing.assert_array_equal(masks, read_image(record.source)[..., 0] == 220)


def test_eval_and_later_runs_keep_to_the_part_that_was_held_out(tmp_path):
    splits, metadata = trained(load_dataset(one_image(tmp_path, "geojson")))
    region = splits["val"][0].region
    document = json.loads((tmp_path / "slide.geojson").read_text())
    geojson(tmp_path / "slide.geojson", document["features"][3:])  # corrected labels do not move the cut
    assert [record.region for record in splits_to_score(load_dataset(tmp_path), metadata).splits["val"]] == [region]
    later, _ = trained(load_dataset(one_image(tmp_path, "geojson", seed=1, name="other")), metadata)
    assert [record.region for record in later["val"]] == [region] and len(later["train"]) == 2


@pytest.mark.full
def test_a_run_on_one_image_with_masks_learns_the_class_that_it_is_told(tmp_path, capsys):
    data = one_image(tmp_path / "data", "masks")
    (tmp_path / "names.txt").write_text("nucleus\n")
    options = ["--data", data, "--labels", "names.txt", "--tile", 128, "--epochs", 4, "--lr", 0.003, "-o", "run"]
    command("train", MINI["faster"], *options)
    assert "slide.png is cut in two" in capsys.readouterr().out
    assert zoo.Predictor("run/best.onnx").label_names[1:] == ["nucleus"]
    command("eval", "run/best.onnx", "--data", data, "--json", "ap.json")
    assert "scored as nucleus" in capsys.readouterr().err
    figures = json.loads((tmp_path / "run/metrics.json").read_text())["val"]["bbox"]
    assert json.loads((tmp_path / "ap.json").read_text())["bbox"]["AP"] == pytest.approx(figures["AP"], abs=0.01)
    assert figures["AP50"] > 0.1
    command("train", MINI["faster"], *options, "--resume")


def test_one_name_joins_a_round_of_masks_with_a_round_that_has_that_class(tmp_path):
    rounds = one_image(tmp_path / "first", "masks"), one_image(tmp_path / "second", "geojson", seed=1)
    assert load_dataset(rounds, class_names=["cell"]).labels.names[1:] == ("cell",)
