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
from ..registry.catalogue import list_models
from ..registry.listing import bands_line
from ..registry.metadata import Metadata
from ..registry.names import checked_name
from ..registry.own_modules import Modules
from ..registry.run_files import EXPORT, RECIPE, REWRITTEN, RUN_FILES
from ..registry.spec import Spec
from ..resolving.locate import input_files
from ..resolving.resolve import ResolvedModel
from ..text import plural
from .defaults import LIGHTER_SAMPLING, backbone_lr_factor, bounds_for_data, recipe_for_data, settings_for_data
from .epochs import Callback, Epochs
from .final_export import finish
from .migration import with_recovered_split
from .new_bands import fit_to_bands
from .new_labels import build_for_data
from .processes import Processes, join_processes
from .provenance import summarise_run
from .recipe import Recipe
from .recipe_files import TrainingOptions, read_options, write_recipe
from .reporting import log_to_tensorboard
from .run_folder import READERS_VERSION, RunRecord, check_best_is_kept, load_saved_run
from .starting_model import check_same_start, resume_error, starting_model
from .torch_datasets import copy_datasets
from .trainer import Trainer

MAX_FAULTS = 20
SCRATCH_PREFIX = "rcnn-zoo-dataset-"  # the temporary folder for a torch Dataset's images


def train(
    model: Any,
    data: Any,
    output: PathLike,
    *,
    name: str | None = None,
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
    """Fine-tune a model on labelled images, and export the best epoch as a validated ONNX file.

    The data gives the classes, keypoints and splits, and its statistics decide whatever the recipe leaves open. The
    folder `output` receives `best.safetensors`, `best.onnx`, `metrics.json`, `report.html` and `recipe.yaml`,
    among others. It then works wherever a model is named, as in `Predictor(output)`.

    Args:
        model: What `create_model` accepts, or a model object, which is copied and not changed.
        data: The path of a labelled dataset, or a list of paths with one for each round of labels. Or a torch
            Dataset in torchvision's form: an item is an image and a dict with `boxes` and `labels`, and perhaps
            `masks`, `keypoints` and `iscrowd`. Each item is read once, so leave out random transforms and
            `Normalize`.
        output: The run's folder. A run that is already there moves to `earlier`, unless `resume` or `overwrite`
            is set.
        name: The model's name, which its files store and `publish` names them by. The default is the name of the
            folder, and a resumed run keeps the one that it has.
        val: The validation data, as a path or a Dataset like `data`. The default is the data's own validation
            split or, without one, a seeded fifth of its images.
        images: The folder of the images, if they are not found from the labels.
        data_format: The format to read, if the folder holds labels in several.
        weights: The weights to start from, as for `create_model`: "default", a tag, a file, `hf://owner/repo`, or
            None for random ones.
        epochs: The number of epochs. By default from 7 to 60, and more for a smaller dataset.
        batch_size: The images in a batch of each process. By default 2, or 1 for under 300 uncropped images.
        lr: AdamW's peak learning rate. By default it follows the model's width and the batch size.
        seed: The seed for new layers, the order of the images and their augmentation. By default 0.
        device: "cpu", "cuda", "cuda:N", "mps", or "auto" for the best one that starts.
        resume: Continue exactly where the run in `output` stopped, or start it if there is none. A finished run is
            only exported and measured again.
        overwrite: Delete the run in `output` instead of moving it. Files that you have edited are still moved.
        recipe: A YAML file with keys of the recipe. Keywords take precedence over it.
        callback: A function that receives each epoch's figures as a dict, with keys such as `epoch`, `loss`,
            `val_loss` and `AP`.
        tensorboard: Log each epoch's figures to the run's folder. It needs the `tensorboard` extra.
        **overrides: Further keys of the recipe, such as `time="10m"` or `augment="aerial"`, or settings of the
            model, such as `min_size`. `label_names` names the classes of a Dataset, or of labels that have no
            names, such as masks.

    Returns:
        The content of `metrics.json`: the run's `name`, the architecture as `model`, the `recipe`, the figures of all
        `epochs`, the `best_epoch`, the export's `validation` report, and the ONNX file's scores under `val` and, if
        there is such a split, `test`. It prints as those scores, and a notebook also shows the curves. Under torchrun,
        every process but the first returns an empty dict.

    Raises:
        ZooError: If an argument or the data is invalid, the data lacks the masks or keypoints that the model
            predicts, another run is writing to `output`, a resumed run was given another model, recipe or data,
            training diverges, or the export fails its validation.

    Example:
        ```python
        import zoo

        metrics = zoo.train("fasterrcnn_resnet18_fpn_lite", "my_images", "runs/quick", epochs=2)
        print(metrics["val"]["bbox"]["AP"])
        ```
    """
    folder = Path(output)
    name = None if name is None else checked_name(name)
    keywords = {"epochs": epochs, "batch_size": batch_size, "lr": lr, "seed": seed} | overrides
    sources = [model] if weights == "default" else [model, weights]
    options = read_options(recipe, keywords)
    callbacks: list[Callback] = [callback] if callback else []
    if tensorboard:
        require("Logging to TensorBoard", "tensorboard", "tensorboard")
        callbacks.insert(0, partial(log_to_tensorboard, folder))
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX) as scratch, ExitStack() as cleanup:
        with join_processes(device) as processes, torch.random.fork_rng(devices=[]):
            saved = load_saved_run(folder, resume, processes)
            names = None if _is_on_disk(data) else options.settings.pop("label_names", None)
            torch.manual_seed(options.recipe.get("seed", 0))
            resolved, start = starting_model(model, weights, options.settings)
            if _is_on_disk(data):
                names = _user_class_names(resolved.metadata, options, saved.run if saved else None)
            with torch.random.fork_rng(devices=[]):  # a Dataset may draw random numbers
                labelled = _load_data(data, val, images, data_format, names, Path(scratch), resolved.metadata.spec)
            if saved:
                run = saved.run
                labelled = with_earlier_cuts(labelled, run.metadata)
                check_same_start(run, folder, start, options.settings, *sources)
                run.metadata = with_recovered_split(run.metadata, run.data, labelled, folder, val)
                dataset = _restore_splits(labelled, run.metadata)
                trainer = _resume_run(run, saved.tensors, folder, dataset, options.recipe, processes, resolved.modules)
            else:
                labelled, metadata = cut_for_training(labelled, resolved.metadata)
                resolved = replace(resolved, metadata=metadata)
                run, trainer, dataset = _begin_run(model, resolved, start, labelled, options, processes)
            summary = summarise_run(name, run.metadata.run, folder, _data_paths(data), dataset)
            run.metadata = replace(run.metadata, tile=run.recipe.tile, run=summary)
            modules = resolved.modules
            del saved, resolved  # frees their tensors
            if processes.is_first:
                cleanup.enter_context(locked(folder))
                inputs = [*input_files(*sources), recipe, *options.settings.values(), *labelled.files]
                guard = FileGuard(folder, overwrite, inputs)
                if trainer and not trainer.step:
                    _prepare_folder(guard, run, options)
                cleanup.callback(guard.record, *(folder / file for file in REWRITTEN))
                if trainer:
                    _print_plan(run, trainer, dataset, labelled)
                else:
                    check_best_is_kept(folder)
                    print(f"The run in {folder} has finished, so it is not trained further.")
            if trainer:
                Epochs(trainer, run, dataset, folder).train(callbacks)
        return finish(run, dataset, folder, _is_on_disk(data), modules) if processes.is_first else {}


def _is_on_disk(data: Any) -> bool:
    """Return whether this is a path or a list of paths, rather than a torch Dataset."""
    first = data[0] if isinstance(data, list | tuple) and data else data
    return isinstance(first, str | os.PathLike)


def _data_paths(data: Any) -> list[PathLike] | None:
    """Return the paths of the data as a list, or None for a torch Dataset."""
    if not _is_on_disk(data):
        return None
    return list(data) if isinstance(data, list | tuple) else [data]


def _user_class_names(metadata: Metadata, options: TrainingOptions, saved_run: RunRecord | None) -> tuple[str, ...]:
    """Return the names that the user gave with the model. A run that is resumed keeps those that it began with."""
    if saved_run:
        return saved_run.metadata.labels.names[1:]
    has_user_names = any(options.settings.get(key) for key in ("labels", "label_names"))
    return metadata.labels.names[1:] if has_user_names else ()


def _load_data(
    data: Any, val: Any, images: PathLike | None, data_format: str | None, names: Any, scratch: Path, spec: Spec
) -> Dataset:
    """Load the labels from disk, or copy torch Datasets to the folder `scratch`."""
    splits = {"train": data} if val is None else {"train": data, "val": val}
    are_paths = [_is_on_disk(source) for source in splits.values()]
    if all(are_paths):
        dataset = load_dataset(data, val, images, data_format, names)
        data_names = dataset.labels.names[1:]
        if names and set(names).isdisjoint(data_names):
            warnings.warn(
                f"The new model gets the data's classes, {', '.join(data_names[:8])}. The names that were given apply "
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


def _restore_splits(labelled: Dataset, metadata: Metadata) -> Dataset:
    """Divide the data by the split that a run stored when it began."""
    dataset = without_seen(labelled, metadata.trained_on)
    if metadata.held_out or "val" not in dataset.splits:
        return with_held_out(dataset, metadata.held_out)
    return dataset


def _begin_run(
    source: Any,
    resolved: ResolvedModel,
    start: dict[str, Any],
    labelled: Dataset,
    options: TrainingOptions,
    processes: Processes,
) -> tuple[RunRecord, Trainer, Dataset]:
    """Split the data, adapt the model to it, and choose the recipe of a new run."""
    dataset = splits_to_train(labelled, resolved.metadata)
    original_spec = resolved.metadata.spec
    defaults = _settings_for_run(source, original_spec, dataset, options)
    model = build_for_data(resolved, dataset, options.settings, defaults)
    fit_to_bands(model, dataset, options.recipe.get("bands", Recipe.bands))
    model._metadata = with_split(model._metadata, labelled, dataset)
    for split in ("train", "val"):
        if not _has_objects(dataset.splits[split]):
            raise ZooError(f"The {split} split holds no objects{_crowd_hint(dataset.splits[split])}")
    recipe_keys = {"trunk_lr": backbone_lr_factor(model.backbone.body)} | options.recipe
    recipe = recipe_for_data(recipe_keys, original_spec, model._metadata.spec, dataset.splits["train"], processes.count)
    trainer = Trainer(model, recipe, processes)
    data = fingerprint(dataset, model._metadata.spec.geometry.is_rotated)
    run = RunRecord(model._metadata, recipe, data, trainer.frozen, start=start)
    return run, trainer, dataset


def _settings_for_run(source: Any, spec: Spec, dataset: Dataset, options: TrainingOptions) -> dict[str, Any]:
    """Return the model settings that a new run chooses from the data."""
    records = dataset.splits["train"]
    tile = options.recipe.get("tile", 0)
    # Only a catalogue model's size was not its user's choice.
    is_catalogue_name = isinstance(source, str) and source in list_models()
    user_set_size = "min_size" in options.settings or "max_size" in options.settings
    may_resize = is_catalogue_name and not user_set_size and _has_objects(records)
    settings = settings_for_data(spec, records, tile, may_resize)
    if "min_size" in options.settings and tile:  # tiles are then resized to that size
        settings["max_size"] = spec.transform.min_size[-1]
    return settings | bounds_for_data(spec, dataset.records, tile)


def _has_objects(records: list[Record]) -> bool:
    return any((~record.crowd).any() for record in records)


def _crowd_hint(records: list[Record]) -> str:
    if any(record.crowd.any() for record in records):
        return ", since all have iscrowd or difficult set. Set that to 0 for single objects."
    return ". Label more images, or give --val (val= in Python)."


def _resume_run(
    run: RunRecord,
    tensors: dict[str, torch.Tensor],
    folder: Path,
    dataset: Dataset,
    recipe_keys: dict[str, Any],
    processes: Processes,
    modules: Modules,
) -> Trainer | None:
    """Check that the data and the recipe are those of a saved run, update `run`, and restore its trainer.

    A finished run has no trainer.
    """
    data = fingerprint(dataset, run.metadata.spec.geometry.is_rotated)
    if run.data != data:
        has_older_readers = run.readers_version < READERS_VERSION
        if not (has_older_readers and _has_same_labels(run.metadata, dataset)):
            raise resume_error(run, folder, "on other images or labels")
        run.data = data
        warnings.warn(
            f"{folder}: the labels are not quite those that this run began on. Either they were edited, or the "
            "release that began it misread some. It resumes with the current ones.",
            stacklevel=3,
        )
    run.readers_version = READERS_VERSION
    if run.recipe.tile and not recipe_keys.get("crop"):  # tiles are always crops
        recipe_keys = recipe_keys | {"crop": run.recipe.crop}
    run.recipe = replace(run.recipe, workers=recipe_keys.get("workers", run.recipe.workers))  # it changes no result
    for key, value in (recipe_keys | {"processes": processes.count}).items():
        stored = getattr(run.recipe, key)
        if value != stored:
            raise resume_error(run, folder, f"with {key} = {stored}, not {value}")
    if run.is_finished:
        return None
    trainer = Trainer(RCNN(run.metadata, modules=modules), run.recipe, processes, run.frozen)
    trainer.restore(tensors)
    return trainer


def _has_same_labels(metadata: Metadata, dataset: Dataset) -> bool:
    has_same_keypoints = (
        not metadata.spec.num_keypoints or metadata.labels.keypoint_names == dataset.labels.keypoint_names
    )
    return metadata.labels.names == dataset.labels.names and has_same_keypoints


def _prepare_folder(guard: FileGuard, run: RunRecord, options: TrainingOptions) -> None:
    """Get any earlier run out of the way, and write the new one's recipe."""
    guard.clear(*(guard.folder / name for name in RUN_FILES), *sidecars_of(guard.folder / EXPORT))
    keys = (*options.settings, *LIGHTER_SAMPLING, "min_size", "max_size")
    keys += ("fixed_size", "resize") if run.recipe.tile else ()  # tiling overrides these
    settings = {key: value for key, value in run.metadata.spec.to_dict().items() if key in keys}
    with guard.writing(guard.folder / RECIPE) as draft:
        write_recipe(draft, run.recipe, settings)


def _print_plan(run: RunRecord, trainer: Trainer, dataset: Dataset, labelled: Dataset) -> None:
    """Print a summary of the data, its splits and the schedule."""
    recipe = run.recipe
    # With tiles, the sizes of boxes in an image that is shrunk whole would mislead.
    is_tiled = recipe.tile and any(max(record.height, record.width) > recipe.tile for record in dataset.records)
    print(summarise(dataset, None if is_tiled else run.metadata.spec, MAX_FAULTS), end="\n\n")
    if run.metadata.spec.transform.band_ranges:
        print(bands_line(run.metadata.spec.transform))
    if num_left_out := len(labelled.records) - len(dataset.records):
        left_out = plural(num_left_out, "validation or test image")
        print(f"Leaving out {left_out} that the model is trained on.")
    val_records = dataset.splits["val"]
    cut_record = next((record for record in val_records if record.region), None)
    if cut_record is not None:
        print(f"{cut_record.path.name} is cut in two, and its part {cut_record.region} is held out for validation.")
    elif holds_out(labelled, dataset):
        print(f"The data has no validation split, so a seeded fifth ({len(val_records)}) is held out.")
    precision = str(trainer.half_dtype or torch.float32).removeprefix("torch.")
    schedule = plural(recipe.epochs, "epoch") if recipe.epochs else "epochs"
    schedule += f" of {plural(recipe.steps_per_epoch, 'step')}"
    if recipe.time:
        schedule += f", for up to {recipe.time:g} s"
    if recipe.crop:
        schedule += f", on crops of {recipe.crop} px"
    if trainer.step:
        schedule += f", from step {trainer.step}"
    print(f"Training {run.metadata.name} on {trainer.processes.device} in {precision}: {schedule}.")
