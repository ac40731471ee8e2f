"""Recipes, budgets and the other ways to steer a run."""

import itertools
import json

import pytest
import safetensors.torch
import torch
import yaml
from made_files import text
from mini_model import ARCHITECTURE
from shapes import TINY, write_shapes
from support import MINI, command, mini, photo, refusal, tensor, unfiltered
from torchvision.transforms.v2.functional import to_pil_image

import zoo
from zoo.data import load_dataset
from zoo.media.images import read_image
from zoo.nn import rpn
from zoo.nn.box_stage import _iou_aware_targets
from zoo.training import epochs
from zoo.training.processes import Processes
from zoo.training.recipe import Recipe
from zoo.training.samples import Key, Samples
from zoo.training.trainer import Trainer

FASTER = MINI["faster"]

pytestmark = pytest.mark.usefixtures("no_curves")


@pytest.fixture
def data(tmp_path):
    return write_shapes(tmp_path / "data", 5)  # two steps to an epoch


def weights(folder):
    return safetensors.torch.load_file(folder / "best.safetensors")


def test_the_saved_recipe_repeats_the_run_and_frozen_parts_stay(tmp_path, data, no_export):
    mine = {"epochs": 7, "augment": "aerial", "freeze": ["trunk"], "mosaic": 0.5, "settings": TINY}
    file = text(tmp_path / "mine.yaml", yaml.safe_dump(mine), "utf-16")
    command("train", FASTER, "--data", data, "-o", tmp_path / "a", "--recipe", file, "--epochs", 1, "--tensorboard")
    used = yaml.safe_load((tmp_path / "a/recipe.yaml").read_text())
    assert (used["epochs"], used["quarter_turns"], used["settings"]["min_size"]) == (1, True, [128])
    assert b"AP/boxes" in next((tmp_path / "a/tensorboard").iterdir()).read_bytes()
    zoo.train(FASTER, data, tmp_path / "b", recipe=tmp_path / "a/recipe.yaml", workers=1)
    first, before = weights(tmp_path / "a"), mini("faster").state_dict()
    torch.testing.assert_close(first, weights(tmp_path / "b"), atol=0, rtol=0)
    changed = {key.split(".")[1] for key in before if not first[key].equal(before[key])}
    assert "fpn" in changed and "body" not in changed


def test_a_new_run_moves_the_last_one_whole_or_deletes_what_is_unchanged_of_it(tmp_path, data, no_export):
    folder = tmp_path / "run"

    def train(**options):
        zoo.train(FASTER, data, folder, epochs=1, freeze=["trunk"], **TINY, **options)
        return {path.name: path.read_bytes() for path in folder.glob("[!.]*.*")}

    first = train()
    train(seed=1)
    assert {path.name: path.read_bytes() for path in (folder / "earlier/1").iterdir()} == first
    text(folder / "recipe.yaml", "my notes")
    train(overwrite=True)
    assert [path.read_text() for path in (folder / "earlier/2").iterdir()] == ["my notes"]
    assert "is an input" in refusal("train", folder / "best.safetensors", "--data", data, "-o", folder, "--overwrite")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("epoch: 3", "Unknown recipe key 'epoch'. Did you mean epochs"),
        ("time: soon", "time needs a unit"),
        ("zoom: 0.5", "zoom must be a number from 1 to 4"),
        ("flip: 0.5", "flip must be true or false"),
        ("seed: 99999999999999999999", "seed must be a whole number"),
        ("min_size: 300", "Put it under 'settings:'"),
        ("format_version: 9", "Upgrade"),
    ],
)
def test_a_faulty_recipe_is_named(tmp_path, line, message):
    error = refusal("train", FASTER, "--data", "x", "-o", "run", "--recipe", text(tmp_path / "mine.yaml", line))
    assert message in error and "mine.yaml" in error


def test_a_users_own_recipe_in_the_folder_stays_and_an_unknown_part_is_named(tmp_path, data):
    file = text(tmp_path / "run/recipe.yaml", "epochs: 1")
    assert "is an input" in refusal("train", FASTER, "--data", data, "-o", file.parent, "--recipe", file)
    assert "part to freeze 'mask'" in refusal("train", FASTER, "--data", data, "-o", file.parent, "--freeze", "mask")
    assert file.read_text() == "epochs: 1"


@pytest.mark.full
def test_the_schedule_fits_the_time(tmp_path, data, no_export, monkeypatch):
    class Clock:
        """A second passes whenever it is read."""

        monotonic = staticmethod(itertools.count().__next__)

    monkeypatch.setattr(epochs, "time", Clock)
    record = zoo.train(FASTER, data, tmp_path / "run", time="20s", **TINY)
    rates = [entry["lr"] for entry in record.epochs]
    assert 20 <= record.seconds <= 25 and len(rates) > 2 and rates[-1] < 0.2 * rates[0]
    assert zoo.train(FASTER, data, tmp_path / "run", time="20s", resume=True).epochs == record.epochs


@pytest.mark.full
def test_patience_ends_a_run_and_the_callback_gets_each_epoch(tmp_path, data, no_export, monkeypatch):
    figures, summary, seen = iter([0.1, 0.3, 0.2, 0.2, 0.9]), epochs.Epochs._summary, []
    monkeypatch.setattr(epochs.Epochs, "_summary", lambda self: summary(self) | {"AP": next(figures)})
    zoo.train(FASTER, data, tmp_path / "run", epochs=9, patience=2, callback=seen.append, **TINY)
    assert [entry["epoch"] for entry in seen] == [1, 2, 3, 4]
    assert json.loads((tmp_path / "run/metrics.json").read_text())["best_epoch"] == 2


def test_accumulation_averages_the_batches_gradients(data):
    model = zoo.create_model(FASTER, num_classes=3, **TINY)
    recipe = Recipe(1, batch_size=1, accumulate=2, losses="fit")
    trainer = Trainer(model, recipe, Processes(torch.device("cpu")))
    samples = [
        Samples(load_dataset(data).records, model._metadata.spec, None, recipe)[Key(index)] for index in range(2)
    ]

    def gradient(*groups):
        torch.manual_seed(0)
        model.zero_grad()
        for group in groups:
            trainer._add_gradients(group)
        return model.rpn.head.cls_logits.weight.grad.clone()

    torch.testing.assert_close(gradient(samples), gradient(samples[:1], samples[1:]) / 2)


class TheirDataset(torch.utils.data.Dataset):
    def __init__(self, data, change=lambda image: image):
        self.records, self.change = load_dataset(data).records, change

    def __len__(self):
        return len(self.records)

    def __getitem__(self, index):
        record = self.records[index]
        target = {"boxes": torch.tensor(record.boxes), "labels": torch.tensor(record.labels), "image_id": index}
        target["masks"] = torch.stack([torch.tensor(record.mask(row)) for row in range(len(record.labels))])
        return self.change(tensor(read_image(record.path))), target


@pytest.mark.full
def test_a_torch_dataset_trains_as_its_files_do(tmp_path, data, no_export):
    options = {"epochs": 1, **TINY}
    val = write_shapes(tmp_path / "val", 2, seed=1)
    zoo.train(FASTER, data, tmp_path / "files", val=val, **options)
    theirs = {"val": TheirDataset(val, to_pil_image), "label_names": ["__background__", "disc", "box"]}
    record = zoo.train(FASTER, TheirDataset(data), tmp_path / "theirs", **theirs, **options)
    torch.testing.assert_close(weights(tmp_path / "theirs"), weights(tmp_path / "files"), atol=0, rtol=0)
    assert record.metadata.labels.names[1:] == ("disc", "box")
    assert "segm" in zoo.train(MINI["mask"], TheirDataset(data), tmp_path / "masks", **options).epochs[0]
    with pytest.raises(zoo.ZooError, match=r"Item 0 of the train Dataset: .*Normalize"):
        zoo.train(FASTER, TheirDataset(data, lambda image: image * 4 - 2), tmp_path / "bad")


@pytest.mark.full
def test_a_run_on_tiles_ends_with_a_file_that_finds_the_objects_in_tiles(tmp_path):
    settings = {key: value for key, value in TINY.items() if not key.endswith("_size")}
    data = write_shapes(tmp_path / "data")
    metrics = zoo.train(FASTER, data, tmp_path / "run", tile=96, epochs=8, lr=0.003, val_pictures=2, **settings)
    assert metrics["recipe"]["crop"] == 96 and metrics["val"]["bbox"]["AP50"] > 0.8
    image = tmp_path / "data/0.png"
    by_default, tiled, whole = (unfiltered(tmp_path / "run/best.onnx", tile=each)(image) for each in (None, 96, 0))
    assert by_default.scores.tolist() == tiled.scores.tolist() != whole.scores.tolist()


@pytest.mark.parametrize("depth", [1, 2])
def test_the_rpns_loss_on_patches_has_the_gradients_of_the_whole_maps(monkeypatch, depth):
    torch.manual_seed(0)
    model = zoo.create_model(
        ARCHITECTURE, None, heads=[], rpn_convs=depth, min_size=96, rpn_batch_size_per_image=2000
    ).train()
    images = [tensor(photo(96, 128)), tensor(photo(96, 100))]
    targets = [{"boxes": torch.tensor([[0.0, 0, 40, 50], [20, 5, 99, 96]]), "labels": torch.tensor([1, 1])}] * 2
    assert rpn.works_in_patches(model.rpn.head)
    gradients = []
    for in_patches in (True, False):
        monkeypatch.setattr(rpn, "works_in_patches", lambda _, answer=in_patches: answer)
        torch.manual_seed(0)
        losses = model(images, targets)
        wanted = [*model.rpn.parameters(), *model.backbone.fpn.parameters()]
        gradients.append(torch.autograd.grad(losses["loss_objectness"] + losses["loss_rpn_box_reg"], wanted))
    for first, second in zip(*gradients, strict=True):
        assert second.any() and (first - second).abs().max() < 1e-3 * second.abs().max()


def test_a_score_learns_how_well_its_box_fits():
    scores = _iou_aware_targets(torch.zeros(4, 3), torch.tensor([2, 0, 1, 1]), torch.tensor([0.525, 0.95, 0.1]))
    torch.testing.assert_close(scores, torch.tensor([[0.5, 0, 0.5], [1, 0, 0], [0.01, 0.99, 0], [1, 0, 0]]))
