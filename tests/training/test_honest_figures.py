"""No image is both trained on and scored, and a run has one beginning."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from mini_model import ARCHITECTURE
from PIL import Image
from shapes import TINY, write_shapes
from support import MINI, command, refusal

import zoo
from zoo.checkpoints.headers import read_checkpoint_metadata
from zoo.data import load_dataset
from zoo.data.image_hashes import image_hashes
from zoo.data.seen_images import splits_to_train
from zoo.training import run

NAME = MINI["faster"]
OPTIONS = [part for key, value in TINY.items() for part in ("--set", f"{key}={value}")]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The folder of a short run on `data`, which has no splits. `more` is that data with as many images again."""
    folder = tmp_path_factory.mktemp("trained")
    write_shapes(folder / "more", 20)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "finish", lambda *_: {})
        zoo.train(NAME, write_shapes(folder / "data", 10), folder / "run", epochs=1, **TINY)
    return folder


@pytest.fixture(autouse=True)
def in_its_folder(trained, monkeypatch):
    monkeypatch.chdir(trained)
    monkeypatch.setattr(run, "finish", lambda *_: {})


pytestmark = [pytest.mark.xdist_group("honest figures"), pytest.mark.usefixtures("no_curves")]


def names(records):
    return {record.path.name for record in records}


@pytest.mark.parametrize(("split", "count"), [([], 2), (["--split", "val"], 2), (["--split", "train"], 8)])
def test_eval_scores_the_fifth_that_the_run_set_aside(capsys, split, count):
    command("eval", "run/best.safetensors", "--data", "data", *split)
    printed = capsys.readouterr().out
    assert printed.startswith(f"Read as COCO JSON.\n{count} images of the")
    assert ("was trained on these" in printed) == (count == 8)


def test_a_later_run_validates_on_no_earlier_training_image(tmp_path):
    first = read_checkpoint_metadata("run/best.safetensors")
    zoo.train("run/best.safetensors", "more", tmp_path / "later", epochs=1)
    later = read_checkpoint_metadata(tmp_path / "later/best.safetensors")
    assert [len(each) for each in (first.trained_on, first.held_out, later.trained_on, later.held_out)] == [
        16,
        4,
        32,
        8,
    ]
    assert first.trained_on < later.trained_on and first.held_out < later.held_out
    assert not later.trained_on & later.held_out and ".png" not in json.dumps(later.to_dict())


def test_images_that_were_saved_again_are_still_known(tmp_path, capsys):
    for path in shutil.copytree("data", tmp_path / "again").glob("*.png"):
        Image.open(path).copy().save(path, compress_level=1)
    command("eval", "run/best.safetensors", "--data", tmp_path / "again")
    assert capsys.readouterr().out.startswith("Read as COCO JSON.\n2 images of the val split")


def test_a_validation_split_loses_the_images_that_were_trained_on(tmp_path):
    metadata = read_checkpoint_metadata("run/best.safetensors")
    shutil.copytree("data", tmp_path / "copy")
    dataset = splits_to_train(load_dataset("more", val=tmp_path / "copy"), metadata)
    assert not image_hashes(dataset.splits["val"]) & (metadata.trained_on | image_hashes(dataset.splits["train"]))
    dataset = splits_to_train(load_dataset("data", val="more"), replace(metadata, trained_on=frozenset()))
    assert names(dataset.splits["val"]) == {f"{number}.png" for number in range(10, 20)}
    with pytest.raises(zoo.ZooError, match="trained on every image"):
        splits_to_train(load_dataset("data"), replace(metadata, trained_on=metadata.trained_on | metadata.held_out))


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (MINI["mask"], OPTIONS, "began with heads"),
        (ARCHITECTURE, [*OPTIONS, "--set", "heads=[]", "--weights", "missing.pth"], "missing.pth: No such file"),
        (ARCHITECTURE, [*OPTIONS, "--set", "heads=[]", "--weights", "other.pth"], "began with other weights"),
        (NAME, [*OPTIONS, "--set", "min_size=150"], "began with min_size = [128], not [150]"),
    ],
)
def test_resuming_with_another_model_or_setting_is_refused(model, options, cause):
    if "other.pth" in options:
        torch.save({key: values * 2 for key, values in zoo.create_model(NAME).state_dict().items()}, "other.pth")
    assert cause in refusal("train", model, *options, "--data", "data", "-o", "run", "--resume")


@pytest.mark.parametrize("arguments", [[NAME, *OPTIONS], [NAME], ["run/best.safetensors"]])
def test_a_run_resumes_with_the_same_model_or_its_own_checkpoint(arguments, capsys):
    command("train", *arguments, "--data", "data", "-o", "run", "--resume")
    assert "from step" in capsys.readouterr().out
