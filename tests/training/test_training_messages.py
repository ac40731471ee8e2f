"""A run's messages have the right plurals, and name the keyword as well as the option."""

from types import SimpleNamespace

import pytest
import torch
from made_files import coco, image
from shapes import TINY, write_shapes
from support import MINI

import zoo
from zoo.training import run
from zoo.training.recipe import Recipe
from zoo.training.reporting import epoch_line


@pytest.mark.parametrize(
    ("epochs", "batch_size", "schedule"), [(1, 4, ": 1 epoch of 1 step."), (2, 2, ": 2 epochs of 2 steps.")]
)
def test_the_schedule_has_the_right_plurals(tmp_path, no_export, monkeypatch, capsys, epochs, batch_size, schedule):
    monkeypatch.setattr(run.Epochs, "train", lambda *_: None)
    data = write_shapes(tmp_path / "data", 5)
    zoo.train(MINI["faster"], data, tmp_path / "run", epochs=epochs, batch_size=batch_size, crop=0, **TINY)
    assert schedule in capsys.readouterr().out


@pytest.mark.parametrize(("skipped", "text"), [(1, "1 step skipped"), (2, "2 steps skipped")])
def test_skipped_steps_have_the_right_plural(skipped, text):
    entry = {"epoch": 1, "skipped_steps": skipped, "seconds": 1}
    assert text in epoch_line(SimpleNamespace(epochs=[entry], best=entry, recipe=Recipe(epochs=1)))


def test_a_faulty_dataset_is_described_with_the_right_plurals(tmp_path):
    def train(labels):
        target = {"boxes": torch.tensor([[0, 0, 9, 9]]), "labels": torch.tensor(labels)}
        zoo.train(MINI["faster"], [(torch.zeros(3, 32, 32), target)], tmp_path / "run", label_names=["disc"])

    with pytest.raises(zoo.ZooError, match=r"has only 1 class\."):
        train([2])
    with pytest.raises(zoo.ZooError, match=r"for 1 box\."):
        train([1, 1])


def test_a_remedy_names_the_keyword_for_a_caller_in_python(tmp_path):
    for name in "ab":
        image(tmp_path / f"{name}.jpg", comment=name)
    labels = coco(tmp_path / "a.json", images=["a.jpg", "b.jpg"])
    with pytest.raises(zoo.ZooError, match=r"--val \(val= in Python\)"):
        zoo.train(MINI["faster"], labels, tmp_path / "run")
