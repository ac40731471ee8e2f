"""One call from a labelled folder to a validated ONNX file."""

import os
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ..build.models import create_model
from ..build.user_modules import model_to_train
from ..data import Dataset, hold_out, load_dataset
from ..data.check import summarise
from ..errors import ZooError
from ..evaluation import evaluate, format_scores
from ..export.exporting import export_model
from ..files import PathLike
from ..nn.rcnn import RCNN
from ..runtime.engines import Options
from ..runtime.onnx_engines import open_onnx
from .epochs import run_epochs
from .new_labels import with_labels_of
from .processes import Processes, join_processes
from .recipe import Recipe
from .reporting import draw_samples, write_progress
from .run_folder import BEST, EXPORT, RunRecord, earlier_run, fingerprint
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
    folder = Path(output)
    asked = {"epochs": epochs, "batch_size": batch_size, "lr": lr, "seed": seed}
    given = {key: value for key, value in asked.items() if value is not None}
    with join_processes(device) as processes, torch.random.fork_rng(devices=[]):
        earlier = earlier_run(folder, resume, processes)
        dataset = load_dataset(data, val, images)
        holds_out = "val" not in dataset.splits
        if holds_out:
            kept, held_out = hold_out(dataset.splits["train"])
            others = {split: records for split, records in dataset.splits.items() if split != "train"}
            dataset = replace(dataset, splits={"train": kept, "val": held_out, **others})
        if earlier:
            run, trainer = _resume_run(*earlier, folder, dataset, given, processes)
        else:
            torch.manual_seed(seed or 0)
            model = with_labels_of(_starting_model(model, weights, overrides), dataset, overrides)
            run, trainer = _begin_run(model, dataset, given, processes)
        del earlier
        if processes.is_first:
            _announce(run, trainer, dataset, holds_out)
            folder.mkdir(parents=True, exist_ok=True)
        run_epochs(trainer, run, dataset, folder)
    return finish(run, dataset, folder) if processes.is_first else {}


def _starting_model(model: Any, weights: PathLike | None, overrides: dict[str, Any]) -> RCNN:
    if isinstance(model, str | os.PathLike):
        return create_model(model, weights, **overrides)
    if overrides or weights != "default":
        raise ZooError("weights and overrides go with a model's name. Pass them to create_model instead.")
    return model_to_train(model)


def _begin_run(model: RCNN, dataset: Dataset, given: dict[str, Any], processes: Processes) -> tuple[RunRecord, Trainer]:
    for split in ("train", "val"):
        if not any((~record.crowd).any() for record in dataset.splits[split]):
            raise ZooError(f"The {split} split holds no objects. Label more pictures, or give --val.")
    card = model._card
    recipe = Recipe.choose(given, card.spec, len(dataset.splits["train"]), processes.count)
    trainer = Trainer(model, recipe, processes)
    return RunRecord(card, recipe, fingerprint(dataset), trainer.frozen), trainer


def _resume_run(
    run: RunRecord,
    tensors: dict[str, torch.Tensor],
    folder: Path,
    dataset: Dataset,
    given: dict[str, Any],
    processes: Processes,
) -> tuple[RunRecord, Trainer]:
    advice = "To train on with other settings or data, start a new run"
    advice += f" from {folder / BEST}." if run.epochs else " in another folder."
    if run.data != fingerprint(dataset):
        raise ZooError(f"{folder}: this run began on other pictures or labels. {advice}")
    for key, value in (given | {"processes": processes.count}).items():
        before = getattr(run.recipe, key)
        if value != before:
            raise ZooError(f"{folder}: this run began with {key} = {before}, not {value}. {advice}")
    trainer = Trainer(RCNN(run.card), run.recipe, processes, run.frozen)
    trainer.restore(tensors)
    return run, trainer


def _announce(run: RunRecord, trainer: Trainer, dataset: Dataset, holds_out: bool) -> None:
    spec = run.card.spec
    anchor_sizes = [size for level in spec.anchor_sizes for size in level]
    print(summarise(dataset, anchor_sizes, spec.min_size[-1], spec.max_size, MOST_FAULTS), end="\n\n")
    if holds_out:
        print(f"The data has no validation split, so a seeded fifth ({len(dataset.splits['val'])}) is held out.")
    precision = str(trainer.half or torch.float32).removeprefix("torch.")
    length = f"{run.recipe.epochs} epochs of {run.recipe.steps_per_epoch} steps"
    if trainer.step:
        length += f", from step {trainer.step}"
    print(f"Training {run.card.name} on {trainer.processes.device} in {precision}: {length}.")


def finish(run: RunRecord, dataset: Dataset, folder: Path) -> dict[str, Any]:
    """Exports the best epoch, and measures that file."""
    print(f"Exporting and validating epoch {run.best['epoch']}.", flush=True)
    samples = [record.path for record in dataset.splits["val"] if len(record.labels)]
    report = export_model(folder / BEST, folder / EXPORT, samples=samples)
    engine = open_onnx(folder / EXPORT, Options())
    scores = {}
    for split in ("val", "test"):
        if split not in dataset.splits:
            continue
        scores[split] = evaluate(engine, dataset.splits[split], dataset.labels)
        print(f"\n{folder / EXPORT} on the {split} split:\n{format_scores(scores[split])}")
    draw_samples(engine, dataset.splits["val"], folder)
    metrics = write_progress(run, folder, validation=report, **scores)
    quoted = subprocess.list2cmdline if os.name == "nt" else shlex.join
    command = quoted(["rcnn-zoo", "predict", str(folder / EXPORT), str(samples[0]), "-o", "out"])
    print(f"\nThe run is in {folder}. Next:\n  {command}")
    return metrics
