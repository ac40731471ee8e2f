"""One call from a labelled folder to a validated ONNX file."""

import os
import shlex
import subprocess
import tempfile
import warnings
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..build.models import create_model
from ..build.user_modules import model_to_train
from ..data import Dataset, Record, hold_out, load_dataset
from ..data.check import summarise
from ..errors import ZooError, require
from ..evaluation import format_scores
from ..evaluation.page import check_page_is_free, write_page
from ..evaluation.scoring import detections_of, score_detections
from ..export.exporting import export_model
from ..files import PathLike
from ..nn.rcnn import RCNN
from ..outputs.earlier import locked
from ..registry.catalogue import list_models
from ..registry.spec import SETTINGS
from ..runtime.engines import Options
from ..runtime.images import read_image
from ..runtime.onnx_engines import open_onnx
from .choices import FEWER_SAMPLES, chosen_recipe, chosen_settings, chosen_trunk_lr
from .epochs import Callback, Epochs, validation_records
from .new_labels import with_labels_of
from .processes import Processes, join_processes
from .recipe_files import Wishes, check_recipe_is_free, read_wishes, write_recipe
from .reporting import draw_samples, log_to_tensorboard, write_progress
from .run_folder import BEST, EXPORT, RECIPE, REPORT, RunRecord, check_free, earlier_run, fingerprint
from .torch_datasets import copy_datasets
from .trainer import Trainer

MOST_FAULTS = 20
SCRATCH = "rcnn-zoo-dataset-"  # the temporary folder for a torch Dataset's pictures
TILES_TO_VALIDATE = 8


def train(
    model: Any,
    data: Any,
    output: PathLike,
    *,
    val: Any = None,
    images: PathLike | None = None,
    weights: PathLike | None = "default",
    epochs: int | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    seed: int | None = None,
    device: str = "auto",
    resume: bool = False,
    recipe: PathLike | None = None,
    callback: Callback | None = None,
    tensorboard: bool = False,
    **overrides: Any,
) -> dict[str, Any]:
    """Fine-tunes a model on labelled images, exports the best epoch, and returns `metrics.json`.

    `data` and `val` are paths, or torch Datasets in torchvision's form, whose classes `label_names` names. `model` and
    `weights` are those of `create_model`; a model that you pass is copied, not changed. Further keywords are keys of
    the recipe, such as `time="10m"`, which take precedence over the `recipe` file, or settings of the model.

    `callback` gets each epoch's figures. `resume` goes on exactly where the run in `output` stopped. Under torchrun,
    only the first process gets metrics.
    """
    folder = Path(output)
    wishes = read_wishes(recipe, {"epochs": epochs, "batch_size": batch_size, "lr": lr, "seed": seed} | overrides)
    callbacks: list[Callback] = [callback] if callback else []
    if tensorboard:
        require("Logging to TensorBoard", "tensorboard", "tensorboard")
        callbacks.insert(0, partial(log_to_tensorboard, folder))
    with tempfile.TemporaryDirectory(prefix=SCRATCH) as scratch, ExitStack() as until_the_end:
        with join_processes(device) as processes, torch.random.fork_rng(devices=[]):
            earlier = earlier_run(folder, resume, processes)
            dataset = _dataset(data, val, images, wishes, Path(scratch))
            holds_out = "val" not in dataset.splits
            if holds_out:
                dataset = _with_held_out_pictures(dataset)
            if earlier:
                run, trainer = _resume_run(*earlier, folder, dataset, wishes.recipe, processes)
            else:
                run, trainer = _begin_run(model, weights, dataset, wishes, processes)
            del earlier
            if processes.is_first:
                until_the_end.enter_context(locked(folder))
                _open_folder(folder, run, wishes, is_new=not trainer.step)
                _announce(run, trainer, dataset, holds_out)
            Epochs(trainer, run, dataset, folder).train(callbacks)
        return finish(run, dataset, folder, isinstance(data, str | os.PathLike)) if processes.is_first else {}


def _dataset(data: Any, val: Any, images: PathLike | None, wishes: Wishes, scratch: Path) -> Dataset:
    splits = {"train": data} if val is None else {"train": data, "val": val}
    are_paths = [isinstance(source, str | os.PathLike) for source in splits.values()]
    if all(are_paths):
        dataset = load_dataset(data, val, images)
        if "train" not in dataset.splits:
            raise ZooError(f"{data}: has no train split, only {' and '.join(dataset.splits)}. Name one as the data.")
        return dataset
    if any(are_paths):
        raise ZooError("data and val must both be paths, or both be Datasets.")
    return copy_datasets(splits, wishes.settings.pop("label_names", None), scratch)


def _with_held_out_pictures(dataset: Dataset) -> Dataset:
    kept, held_out = hold_out(dataset.splits["train"])
    others = {split: records for split, records in dataset.splits.items() if split != "train"}
    return replace(dataset, splits={"train": kept, "val": held_out, **others})


def _starting_model(model: Any, weights: PathLike | None, settings: dict[str, Any]) -> RCNN:
    if isinstance(model, str | os.PathLike):
        return create_model(model, weights, **settings)
    if settings or weights != "default":
        raise ZooError("weights and overrides go with a model's name. Pass them to create_model instead.")
    return model_to_train(model)


def _begin_run(
    source: Any, weights: PathLike | None, dataset: Dataset, wishes: Wishes, processes: Processes
) -> tuple[RunRecord, Trainer]:
    torch.manual_seed(wishes.recipe.get("seed", 0))
    model = _starting_model(source, weights, wishes.settings)
    own = model._card.spec
    model = with_labels_of(model, dataset, wishes.settings, _chosen_settings(source, model, dataset, wishes))
    for split in ("train", "val"):
        if not _has_objects(dataset.splits[split]):
            raise ZooError(f"The {split} split holds no objects{_crowd_hint(dataset.splits[split])}")
    given = {"trunk_lr": chosen_trunk_lr(model.backbone.body)} | wishes.recipe
    recipe = chosen_recipe(given, own, model._card.spec, dataset.splits["train"], processes.count)
    trainer = Trainer(model, recipe, processes)
    return RunRecord(model._card, recipe, fingerprint(dataset), trainer.frozen), trainer


def _chosen_settings(source: Any, model: RCNN, dataset: Dataset, wishes: Wishes) -> dict[str, Any]:
    """Only a catalogue model's size was not its user's choice."""
    records = dataset.splits["train"]
    is_name = isinstance(source, str) and source in list_models()
    may_resize = is_name and not {"min_size", "max_size"} & set(wishes.settings) and _has_objects(records)
    settings = chosen_settings(model._card.spec, records, wishes.recipe.get("tile", 0), may_resize)
    if "min_size" in wishes.settings and wishes.recipe.get("tile"):  # tiles are then shown at that size
        settings["max_size"] = model._card.spec.min_size[-1]
    return settings


def _has_objects(records: list[Record]) -> bool:
    return any((~record.crowd).any() for record in records)


def _crowd_hint(records: list[Record]) -> str:
    if any(record.crowd.any() for record in records):
        return ", since all have iscrowd or difficult set. Set that to 0 for single objects."
    return ". Label more images, or give --val."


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
        if not _may_be_read_differently(run, dataset):
            raise ZooError(f"{folder}: this run began on other images or labels. {advice}")
        note = "Either they were edited, or the release that began it misread some. It goes on with today's."
        warnings.warn(f"{folder}: the labels are not quite those that this run began on. {note}", stacklevel=3)
    if run.recipe.tile and not given.get("crop"):  # tiles are always crops
        given = given | {"crop": run.recipe.crop}
    run.recipe = replace(run.recipe, workers=given.get("workers", run.recipe.workers))  # they change no result
    for key, value in (given | {"processes": processes.count}).items():
        before = getattr(run.recipe, key)
        if value != before:
            raise ZooError(f"{folder}: this run began with {key} = {before}, not {value}. {advice}")
    trainer = Trainer(RCNN(run.card), run.recipe, processes, run.frozen)
    trainer.restore(tensors)
    return run, trainer


def _may_be_read_differently(run: RunRecord, dataset: Dataset) -> bool:
    """The readers have been corrected since format version 1, so such a run needs only the same classes and joints."""
    labels = run.card.labels
    has_same_joints = not run.card.spec.joints or labels.keypoint_names == dataset.labels.keypoint_names
    return run.recipe.format_version == 1 and labels.names == dataset.labels.names and has_same_joints


def _open_folder(folder: Path, run: RunRecord, wishes: Wishes, is_new: bool) -> None:
    check_page_is_free(folder / REPORT)
    if is_new:
        check_free(folder)  # again, now that no other run can start
        check_recipe_is_free(folder / RECIPE)
        keys = [key for key in SETTINGS if key in (*wishes.settings, *FEWER_SAMPLES, "min_size", "max_size")]
        write_recipe(folder / RECIPE, run.recipe, {key: getattr(run.card.spec, key) for key in keys})


def _announce(run: RunRecord, trainer: Trainer, dataset: Dataset, holds_out: bool) -> None:
    spec = run.card.spec
    recipe = run.recipe
    anchor_sizes = [size for level in spec.anchor_sizes for size in level]
    if recipe.tile:  # box sizes in a picture that is shrunk whole would mislead
        anchor_sizes = []
    print(summarise(dataset, anchor_sizes, spec.min_size[-1], spec.max_size, MOST_FAULTS), end="\n\n")
    if holds_out:
        print(f"The data has no validation split, so a seeded fifth ({len(dataset.splits['val'])}) is held out.")
    precision = str(trainer.half or torch.float32).removeprefix("torch.")
    length = f"{recipe.epochs} epochs" if recipe.epochs else "epochs"
    length += f" of {recipe.steps_per_epoch} steps"
    if recipe.time:
        length += f", for up to {recipe.time:g} s"
    if recipe.crop:
        length += f", on crops of {recipe.crop} px"
    if trainer.step:
        length += f", from step {trainer.step}"
    print(f"Training {run.card.name} on {trainer.processes.device} in {precision}: {length}.")


def finish(run: RunRecord, dataset: Dataset, folder: Path, keeps_pictures: bool) -> dict[str, Any]:
    """Exports the best epoch, and measures that file. A torch Dataset's pictures are not kept after the run."""
    print(f"Exporting and validating epoch {run.best['epoch']}.", flush=True)
    tile = run.recipe.tile or None
    shown = [record for record in dataset.splits["val"] if len(record.labels)]
    samples: list[Any] = [record.path for record in shown]
    if tile:
        samples = [_tile_of_an_object(record, tile) for record in validation_records(shown, TILES_TO_VALIDATE)]
    report = export_model(folder / BEST, folder / EXPORT, samples=samples)
    engine = open_onnx(folder / EXPORT, Options())
    scores = {}
    for split in ("val", "test"):
        if split not in dataset.splits:
            continue
        detections = detections_of(engine, dataset.splits[split], dataset.labels, tile)
        scores[split] = score_detections(detections)
        print(f"\n{folder / EXPORT} on the {split} split:\n{format_scores(scores[split])}")
        if split == "val":
            write_page(folder / REPORT, f"{run.card.name} on the validation images", detections, scores[split])
    draw_samples(engine, dataset.splits["val"], folder, tile)
    metrics = write_progress(run, folder, validation=report, **scores)

    example = str(shown[0].path) if keeps_pictures else "photo.jpg"
    words = ["rcnn-zoo", "predict", str(folder / EXPORT), example, "-o", "out"]
    quoted = subprocess.list2cmdline if os.name == "nt" else shlex.join
    command = quoted([*words, "--tile", str(tile)] if tile else words)
    print(f"\nThe run is in {folder}, and {REPORT} there shows its errors. Next:\n  {command}")
    return metrics


def _tile_of_an_object(record: Record, tile: int) -> np.ndarray:
    centre = (record.boxes[0, :2] + record.boxes[0, 2:]) / 2
    last = np.maximum([record.width - tile, record.height - tile], 0)
    x, y = (centre - tile / 2).clip(0, last).astype(int)
    return read_image(record.path)[y : y + tile, x : x + tile].copy()
