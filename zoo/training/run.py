"""One call from a labelled folder to a validated ONNX file."""

import os
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ..data import Dataset, hold_out, load_dataset
from ..data.check import summarise
from ..errors import ZooError
from ..evaluation import evaluate, format_scores
from ..export.exporting import export_model
from ..files import PathLike
from ..nn.rcnn import RCNN
from ..registry.building import create_model, described_copy, load_model
from ..runtime.predictor import Predictor
from .adapting import adapted
from .epochs import run_epochs
from .folder import BEST, EXPORT, Journal, earlier_state, fingerprint
from .recipe import Recipe
from .reporting import draw_samples, write_progress
from .team import Team, joined
from .trainer import Trainer

MOST_FAULTS = 20


def train(
    model: Any,
    data: PathLike,
    output: PathLike,
    *,
    val: PathLike | None = None,
    images: PathLike | None = None,
    weights: PathLike | None = "default",
    epochs: int | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    seed: int | None = None,
    device: str = "auto",
    resume: bool = False,
    **overrides: Any,
) -> dict[str, Any]:
    """Fine-tunes a model on COCO, Pascal VOC or YOLO data, exports the best epoch, and returns `metrics.json`.

    `model`, `weights` and the overrides are those of `create_model`; a model that you pass is copied, not changed.
    `resume` goes on exactly where the run in `output` stopped. Under torchrun, only the first process gets metrics.
    """
    folder, asked = Path(output), {"epochs": epochs, "batch_size": batch_size, "lr": lr, "seed": seed}
    given = {key: value for key, value in asked.items() if value is not None}
    with joined(device) as team, torch.random.fork_rng(devices=[]):
        state = team.share(earlier_state(folder, resume) if team.leads else b"")
        dataset = load_dataset(data, val, images)
        if held := "val" not in dataset.splits:
            kept, held_out = hold_out(dataset.splits["train"])
            dataset = replace(dataset, splits={"train": [], "val": held_out} | dataset.splits | {"train": kept})
        if state:
            journal, trainer = _resumed(state, folder, dataset, given, team)
        else:
            torch.manual_seed(seed or 0)
            model = adapted(_starting_model(model, weights, overrides), dataset, overrides)
            journal, trainer = _begun(model, dataset, given, team)
        del state
        if team.leads:
            _announce(journal, trainer, dataset, held)
            folder.mkdir(parents=True, exist_ok=True)
        run_epochs(trainer, journal, dataset, folder)
    return finish(journal, dataset, folder) if team.leads else {}


def _starting_model(model: Any, weights: PathLike | None, overrides: dict[str, Any]) -> RCNN:
    if isinstance(model, str | os.PathLike):
        return create_model(model, weights, **overrides)
    if overrides or weights != "default":
        raise ZooError("weights and overrides go with a model's name. Pass them to create_model instead.")
    return described_copy(model)


def _begun(model: RCNN, dataset: Dataset, given: dict[str, Any], team: Team) -> tuple[Journal, Trainer]:
    for split in ("train", "val"):
        if not any((~record.crowd).any() for record in dataset.splits[split]):
            raise ZooError(f"The {split} split holds no objects. Label more pictures, or give --val.")
    card = model._describe()
    recipe = Recipe.choose(given, card.spec, len(dataset.splits["train"]), team.size)
    trainer = Trainer(model, recipe, team)
    return Journal(card, recipe, fingerprint(dataset), trainer.frozen), trainer


def _resumed(
    state: bytes, folder: Path, dataset: Dataset, given: dict[str, Any], team: Team
) -> tuple[Journal, Trainer]:
    journal, tensors = Journal.load(state, folder)
    advice = "To train on with other settings or data, start a new run"
    advice += f" from {folder / BEST}." if journal.epochs else " in another folder."
    if journal.data != fingerprint(dataset):
        raise ZooError(f"{folder}: this run began on other pictures or labels. {advice}")
    for key, value in (given | {"processes": team.size}).items():
        if value != (before := getattr(journal.recipe, key)):
            raise ZooError(f"{folder}: this run began with {key} = {before}, not {value}. {advice}")
    trainer = Trainer(RCNN(journal.card), journal.recipe, team, journal.frozen)
    trainer.restore(tensors)
    return journal, trainer


def _announce(journal: Journal, trainer: Trainer, dataset: Dataset, held: bool) -> None:
    spec, recipe = journal.card.spec, journal.recipe
    print(summarise(dataset, sum(spec.anchor_sizes, ()), spec.min_size[-1], spec.max_size, MOST_FAULTS), end="\n\n")
    if held:
        print(f"The data has no validation split, so a seeded fifth ({len(dataset.splits['val'])}) is held out.")
    where = f"on {trainer.team.device} in {str(trainer.half or torch.float32).removeprefix('torch.')}"
    length = f"{recipe.epochs} epochs of {recipe.steps_per_epoch} steps"
    print(f"Training {journal.card.name} {where}: {length}" + f", from step {trainer.step}" * bool(trainer.step) + ".")


def finish(journal: Journal, dataset: Dataset, folder: Path) -> dict[str, Any]:
    """Exports the best epoch, and measures that file."""
    print(f"Exporting and validating epoch {journal.best['epoch']}.", flush=True)
    samples = [record.path for record in dataset.splits["val"] if len(record.labels)]
    report = export_model(load_model(folder / BEST), folder / EXPORT, samples=samples)
    predictor, scores = Predictor(folder / EXPORT), {}
    for split in (split for split in ("val", "test") if split in dataset.splits):
        scores[split] = evaluate(predictor, dataset.splits[split], dataset.labels)
        print(f"\n{folder / EXPORT} on the {split} split:\n{format_scores(scores[split])}")
    draw_samples(predictor, dataset.splits["val"], folder)
    metrics = write_progress(journal, folder, validation=report, **scores)
    quoted = subprocess.list2cmdline if os.name == "nt" else shlex.join
    command = quoted(["rcnn-zoo", "predict", str(folder / EXPORT), str(samples[0]), "-o", "out"])
    print(f"\nThe run is in {folder}. Next:\n  {command}")
    return metrics
