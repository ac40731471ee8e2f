"""One call from a labelled folder to a validated ONNX file."""

import os
import tempfile
import warnings
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ..data import Dataset, Record, load_dataset
from ..data.check import summarise
from ..data.image_hashes import fingerprint
from ..data.image_split import cut_for_training, with_earlier_cuts
from ..data.loading import data_name
from ..data.seen_images import holds_out, splits_to_train, with_held_out, with_split, without_seen
from ..earlier import FileGuard
from ..errors import ZooError, require
from ..export.sidecars import sidecars_of
from ..files import PathLike, locked
from ..nn.rcnn import RCNN
from ..registry.card import Card
from ..registry.catalogue import list_models
from ..registry.listing import bands_line
from ..registry.own_modules import Modules
from ..registry.spec import Spec
from ..resolving.resolve import ResolvedModel
from .defaults import FEWER_SAMPLES, chosen_backbone_factor, chosen_recipe, chosen_settings, room_for_objects
from .epochs import Callback, Epochs
from .final_export import finish
from .migration import with_recovered_split
from .new_bands import fit_to_bands
from .new_labels import build_for_data
from .processes import Processes, join_processes
from .recipe import Recipe
from .recipe_files import TrainingOptions, read_options, write_recipe
from .reporting import log_to_tensorboard
from .run_folder import EXPORT, READERS_VERSION, RECIPE, REWRITTEN, RUN_FILES, RunRecord, earlier_run
from .starting_model import another_run, check_same_start, starting_model
from .torch_datasets import copy_datasets
from .trainer import Trainer

MAX_FAULTS = 20
SCRATCH = "rcnn-zoo-dataset-"  # the temporary folder for a torch Dataset's images


def train(
    model: Any,
    data: Any,
    output: PathLike,
    *,
    val: Any = None,
    images: PathLike | None = None,
    data_format: str | None = None,
    weights: PathLike | None = "default",
    epochs: int | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    seed: int | None = None,
    device: str = "auto",
    resume: bool = False,
    overwrite: bool = False,
    recipe: PathLike | None = None,
    callback: Callback | None = None,
    tensorboard: bool = False,
    **overrides: Any,
) -> dict[str, Any]:
    """Fine-tunes a model on labelled images, exports the best epoch, and returns `metrics.json`.

    `data` and `val` are paths, or torch Datasets in torchvision's form, whose classes `label_names` names. `data` may
    also be a list of paths, one for each round of labels. `data_format` chooses among the formats in a folder, and
    `label_names` also names the classes of labels that have none, such as masks. `model` and `weights` are
    those of `create_model`; a model that you pass is copied, not changed. Further keywords are keys of
    the recipe, such as `time="10m"`, which take precedence over the `recipe` file, or settings of the model.

    `callback` gets each epoch's figures. `resume` goes on exactly where the run in `output` stopped. Otherwise a run
    that is there moves to `earlier`, or is deleted if `overwrite` is set. Under torchrun, only the first process
    gets metrics.
    """
    folder = Path(output)
    options = read_options(recipe, {"epochs": epochs, "batch_size": batch_size, "lr": lr, "seed": seed} | overrides)
    callbacks: list[Callback] = [callback] if callback else []
    if tensorboard:
        require("Logging to TensorBoard", "tensorboard", "tensorboard")
        callbacks.insert(0, partial(log_to_tensorboard, folder))
    with tempfile.TemporaryDirectory(prefix=SCRATCH) as scratch, ExitStack() as until_the_end:
        with join_processes(device) as processes, torch.random.fork_rng(devices=[]):
            earlier = earlier_run(folder, resume, processes)
            names = None if _is_on_disk(data) else options.settings.pop("label_names", None)
            torch.manual_seed(options.recipe.get("seed", 0))
            resolved, start = starting_model(model, weights, options.settings)
            if _is_on_disk(data):
                names = _given_class_names(resolved.card, options, earlier[0] if earlier else None)
            with torch.random.fork_rng(devices=[]):  # a Dataset may draw random numbers
                labelled = _dataset(data, val, images, data_format, names, Path(scratch), resolved.card.spec)
            if earlier:
                labelled = with_earlier_cuts(labelled, earlier[0].card)
                check_same_start(earlier[0], folder, start, options.settings, model, weights)
                earlier[0].card = with_recovered_split(earlier[0].card, earlier[0].data, labelled, folder, val)
                dataset = _splits_of_run(labelled, earlier[0].card)
                run, trainer = _resume_run(*earlier, folder, dataset, options.recipe, processes, resolved.modules)
            else:
                labelled, card = cut_for_training(labelled, resolved.card)
                resolved = replace(resolved, card=card)
                run, trainer, dataset = _begin_run(model, resolved, start, labelled, options, processes)
            run.card = replace(run.card, tile=run.recipe.tile)
            modules = resolved.modules
            del earlier, resolved
            if processes.is_first:
                until_the_end.enter_context(locked(folder))
                inputs = [model, weights, recipe, *options.settings.values(), *labelled.files]
                guard = FileGuard(folder, overwrite, inputs)
                if not trainer.step:
                    _begin_folder(guard, run, options)
                until_the_end.callback(guard.record, *(folder / name for name in REWRITTEN))
                _announce(run, trainer, dataset, labelled)
            Epochs(trainer, run, dataset, folder).train(callbacks)
        return finish(run, dataset, folder, _is_on_disk(data), modules) if processes.is_first else {}


def _is_on_disk(data: Any) -> bool:
    """Tells whether this is a path or a list of paths, rather than a torch Dataset."""
    first = data[0] if isinstance(data, list | tuple) and data else data
    return isinstance(first, str | os.PathLike)


def _given_class_names(card: Card, options: TrainingOptions, earlier: RunRecord | None) -> tuple[str, ...]:
    """Return the names that the user gave with the model. A run that is resumed keeps those that it began with."""
    if earlier:
        return earlier.card.labels.names[1:]
    is_given = any(options.settings.get(key) for key in ("labels", "label_names"))
    return card.labels.names[1:] if is_given else ()


def _dataset(
    data: Any, val: Any, images: PathLike | None, data_format: str | None, names: Any, scratch: Path, spec: Spec
) -> Dataset:
    splits = {"train": data} if val is None else {"train": data, "val": val}
    are_paths = [_is_on_disk(source) for source in splits.values()]
    if all(are_paths):
        dataset = load_dataset(data, val, images, data_format, names)
        own_names = dataset.labels.names[1:]
        if names and set(names).isdisjoint(own_names):
            warnings.warn(
                f"The new model gets the data's classes, {', '.join(own_names[:8])}. The names that were given apply "
                "only to the starting weights, or to as many classes that have no names.",
                stacklevel=3,
            )
        if "train" not in dataset.splits:
            raise ZooError(
                f"{data_name(data)}: has no train split, only {' and '.join(dataset.splits)}. Name one as the data."
            )
        return dataset
    if any(are_paths):
        raise ZooError("data and val must both be paths, or both be Datasets.")
    return copy_datasets(splits, names, scratch, spec.transform)


def _splits_of_run(labelled: Dataset, card: Card) -> Dataset:
    """Divide the data by the split that a run stored when it began."""
    dataset = without_seen(labelled, card.trained_on)
    return with_held_out(dataset, card.held_out) if card.held_out or "val" not in dataset.splits else dataset


def _begin_run(
    source: Any,
    resolved: ResolvedModel,
    start: dict[str, Any],
    labelled: Dataset,
    options: TrainingOptions,
    processes: Processes,
) -> tuple[RunRecord, Trainer, Dataset]:
    dataset = splits_to_train(labelled, resolved.card)
    own = resolved.card.spec
    model = build_for_data(resolved, dataset, options.settings, _chosen_settings(source, own, dataset, options))
    fit_to_bands(model, dataset, options.recipe.get("bands", Recipe.bands))
    model._card = with_split(model._card, labelled, dataset)
    for split in ("train", "val"):
        if not _has_objects(dataset.splits[split]):
            raise ZooError(f"The {split} split holds no objects{_crowd_hint(dataset.splits[split])}")
    given = {"trunk_lr": chosen_backbone_factor(model.backbone.body)} | options.recipe
    recipe = chosen_recipe(given, own, model._card.spec, dataset.splits["train"], processes.count)
    trainer = Trainer(model, recipe, processes)
    return RunRecord(model._card, recipe, fingerprint(dataset), trainer.frozen, start=start), trainer, dataset


def _chosen_settings(source: Any, spec: Spec, dataset: Dataset, options: TrainingOptions) -> dict[str, Any]:
    # Only a catalogue model's size was not its user's choice.
    records = dataset.splits["train"]
    is_name = isinstance(source, str) and source in list_models()
    may_resize = is_name and not {"min_size", "max_size"} & set(options.settings) and _has_objects(records)
    settings = chosen_settings(spec, records, options.recipe.get("tile", 0), may_resize)
    if "min_size" in options.settings and options.recipe.get("tile"):  # tiles are then shown at that size
        settings["max_size"] = spec.transform.min_size[-1]
    return settings | room_for_objects(spec, dataset.records, options.recipe.get("tile", 0))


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
    modules: Modules,
) -> tuple[RunRecord, Trainer]:
    if run.data != fingerprint(dataset):
        if not (run.readers_version < READERS_VERSION and _has_same_labels(run.card, dataset)):
            raise another_run(run, folder, "on other images or labels")
        run.data = fingerprint(dataset)
        note = "Either they were edited, or the release that began it misread some. It goes on with today's."
        warnings.warn(f"{folder}: the labels are not quite those that this run began on. {note}", stacklevel=3)
    run.readers_version = READERS_VERSION
    if run.recipe.tile and not given.get("crop"):  # tiles are always crops
        given = given | {"crop": run.recipe.crop}
    run.recipe = replace(run.recipe, workers=given.get("workers", run.recipe.workers))  # they change no result
    for key, value in (given | {"processes": processes.count}).items():
        before = getattr(run.recipe, key)
        if value != before:
            raise another_run(run, folder, f"with {key} = {before}, not {value}")
    trainer = Trainer(RCNN(run.card, modules=modules), run.recipe, processes, run.frozen)
    trainer.restore(tensors)
    return run, trainer


def _has_same_labels(card: Card, dataset: Dataset) -> bool:
    has_same_keypoints = not card.spec.num_keypoints or card.labels.keypoint_names == dataset.labels.keypoint_names
    return card.labels.names == dataset.labels.names and has_same_keypoints


def _begin_folder(guard: FileGuard, run: RunRecord, options: TrainingOptions) -> None:
    """Get any earlier run out of the way, and write the new one's recipe."""
    guard.clear(*(guard.folder / name for name in RUN_FILES), *sidecars_of(guard.folder / EXPORT))
    keys = (*options.settings, *FEWER_SAMPLES, "min_size", "max_size")
    keys += ("fixed_size", "resize") if run.recipe.tile else ()  # which tiles overrule
    settings = {key: value for key, value in run.card.spec.to_dict().items() if key in keys}
    with guard.writing(guard.folder / RECIPE) as draft:
        write_recipe(draft, run.recipe, settings)


def _announce(run: RunRecord, trainer: Trainer, dataset: Dataset, labelled: Dataset) -> None:
    recipe = run.recipe
    # With tiles, the sizes of boxes in an image that is shrunk whole would mislead.
    is_tiled = recipe.tile and any(max(each.height, each.width) > recipe.tile for each in dataset.records)
    print(summarise(dataset, None if is_tiled else run.card.spec, MAX_FAULTS), end="\n\n")
    if run.card.spec.transform.band_ranges:
        print(bands_line(run.card.spec.transform))
    if left_out := len(labelled.records) - len(dataset.records):
        print(f"{left_out} validation or test images are left out, since the model is trained on them.")
    if regions := [record for record in dataset.splits["val"] if record.region]:
        print(f"{regions[0].path.name} is cut in two, and its part {regions[0].region} is held out for validation.")
    elif holds_out(labelled, dataset):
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
