"""Loading a dataset from a path: detecting its format, and finding its splits."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn

from ..errors import ZooError, unknown
from ..files import PathLike
from ..text_files import read_json
from .classes import join_datasets, pair_classes, with_class_names
from .coco import NOT_COCO
from .csv_boxes import COLUMNS_NEEDED
from .file_search import data_files, dataset_root, prelabel_folders, without_predictions
from .left_out import left_out_faults, unlabelled_images
from .mask_folders import lossy_masks
from .pairing import ImageSearch
from .readers import FORMAT_NAMES, READERS, Detected, choose_reader, detect_formats, is_last_resort
from .records import Dataset, Fault
from .rounds import with_next_round
from .source import Source
from .splits import SPLITS
from .unknown_files import unknown_files
from .values import name_key
from .xml_files import read_xml
from .yolo import detect_yaml

FORMATS = ", ".join(dict.fromkeys(reader.title for reader in READERS))
ARCHIVE_SUFFIXES = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")
MAX_NAMED_CLASSES = 10


def load_dataset(
    data: PathLike | Sequence[PathLike],
    val: PathLike | None = None,
    images: PathLike | None = None,
    data_format: str | None = None,
    class_names: Sequence[str] = (),
) -> Dataset:
    """Read a folder or an annotation file, with no image kept in memory and no mask decoded.

    Args:
        data: The folder or file. Several are joined, and a later copy of an image takes the earlier one's place.
        val: Data that takes the place of `data`'s own validation split.
        images: The folder of the images, if it cannot be worked out.
        data_format: The format to read, or several with commas between, of which the first that is present is read.
        class_names: Names for the classes of labels that have none, such as masks.

    Returns:
        The records by split, with their classes and the faults that were found.

    Raises:
        ZooError: If nothing can be used, or a file that describes the whole set is unreadable or ambiguous.
    """
    images_folder = None
    if images is not None:
        images_folder = _existing_path(images)
        if not images_folder.is_dir():
            raise ZooError(f"{images_folder}: --images (images= in Python) must be a folder.")
    formats = [name.strip().lower() for name in data_format.split(",")] if data_format else []
    for name in set(formats) - set(FORMAT_NAMES):
        raise unknown("data format", name, FORMAT_NAMES)
    # One name applies to each round by itself. Several apply to all rounds together, as a round may lack a class.
    only_name = class_names if len(class_names) == 1 else ()
    load = partial(_load_path, images=images_folder, formats=formats, class_names=only_name)

    paths = [data] if isinstance(data, str | os.PathLike) else data
    if not isinstance(paths, Sequence) or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise ZooError(f"data must be the path of a file or folder, or a list of paths, not {type(data).__name__}.")
    if not paths:
        raise ZooError("data is an empty list. Give at least one file or folder of labels.")
    first, *later = paths
    dataset = load(_existing_path(first))
    for path in map(_existing_path, later):
        dataset = with_next_round(dataset, load(path), path)
    if val is not None:
        dataset = _replace_validation_split(dataset, load(_existing_path(val)), _existing_path(val))
    dataset = with_class_names(dataset, class_names)
    if len(dataset.labels.names) < 2:
        raise ZooError(f"{data_name(paths)}: the annotations name no class.")
    splits = {split: dataset.splits[split] for split in SPLITS if split in dataset.splits}
    faults = dataset.faults + _repeated_images(dataset) + _case_variant_classes(dataset, _existing_path(first))
    distinct_faults = list(dict.fromkeys(faults))
    used = {record.path for record in dataset.records}
    unlabelled = tuple(path for path in dict.fromkeys(dataset.unlabelled) if path not in used)
    return replace(dataset, splits=splits, faults=distinct_faults, unlabelled=unlabelled)


def data_name(data: PathLike | Sequence[PathLike]) -> str:
    """Format the `data` argument of `load_dataset` for a message."""
    return str(data) if isinstance(data, str | os.PathLike) else " and ".join(map(str, data))


def _existing_path(path: PathLike) -> Path:
    absolute = Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100, as links must not be followed
    if not absolute.exists():
        raise ZooError(f"{path}: no such file or folder.")
    return absolute


def _replace_validation_split(dataset: Dataset, other: Dataset, path: Path) -> Dataset:
    """Make the val split of `other`, or else its test or train split, the validation split of `dataset`."""
    if len(other.labels.names) > 1 and not pair_classes(other.labels, dataset.labels):
        val_classes = ", ".join(other.labels.names[1:][:MAX_NAMED_CLASSES])
        train_classes = ", ".join(dataset.labels.names[1:][:MAX_NAMED_CLASSES])
        raise ZooError(
            f"{path}: shares no class with the training data. It has {val_classes}, "
            f"and the training data has {train_classes}."
        )
    split = next(split for split in ("val", "test", "train") if split in other.splits)
    validation = replace(other, splits={"val": other.splits[split]})
    dataset.splits.pop("val", None)
    return join_datasets(dataset, validation, path)


def _load_path(path: Path, images: Path | None, formats: Sequence[str], class_names: Sequence[str]) -> Dataset:
    """Read a folder or a file, and drop empty splits. A lone split is called "train"."""
    try:
        dataset = _read(path, images, formats)
    except OSError as error:
        raise ZooError(f"{error.filename or path}: {error.strerror}.") from None
    splits = {split: records for split, records in dataset.splits.items() if records}
    if len(splits) == 1:
        splits = {"train": dataset.records}
    return with_class_names(replace(dataset, splits=splits), class_names)


def _check_usable(dataset: Dataset, path: Path) -> None:
    """Refuse data that is left with no images, no training images, or none of its objects."""
    records = dataset.records
    empty_splits = [split for split, split_records in dataset.splits.items() if not split_records]
    skipped_objects = any(fault.action == "object skipped" for fault in dataset.faults)
    has_objects = any(len(record.labels) > 0 for record in records)
    lost_every_object = skipped_objects and not has_objects
    if records and "train" not in empty_splits and not lost_every_object:
        return

    skips_first = sorted(dataset.faults, key=lambda fault: "skipped" not in fault.action)
    cause = str(skips_first[0]) if skips_first else "It lists no images."
    if len(skips_first) > 1:
        cause += f" There are {len(skips_first):,} faults in all."
    if records and empty_splits:
        raise ZooError(f"{path}: nothing to train on can be used. {cause}")
    raise ZooError(f"{path}: nothing in it can be used. {cause}")


def _read(path: Path, images: Path | None, formats: Sequence[str]) -> Dataset:
    """Read a folder or a file in one format, and report the labels that this leaves out."""
    everything = _source(path, images)
    source = replace(everything, files=without_predictions(everything.files, everything.path))
    predictions = prelabel_folders(everything.files, everything.path)
    detected = detect_formats(source)
    if predictions and all(map(is_last_resort, detected)):  # the predictions are the only labels
        source, predictions = everything, []
        detected = detect_formats(source)
    reader = choose_reader(detected, formats)
    if reader is None:
        _raise_no_format(source, detected, formats)

    try:
        dataset = reader.read(detected[reader], source)
        _check_usable(dataset, path)
    except ZooError:
        if is_last_resort(reader) and not source.is_file:  # a stray text file must not hide the true cause
            _check_other_files(source)
        raise
    unlabelled = unlabelled_images(dataset, source)
    faults = dataset.faults + left_out_faults(dataset, source, detected, reader, unlabelled)
    cause = "holds a model's labels (to add them, give it as a further --data, or in a list as data= in Python)"
    faults += [Fault(folder, "", cause, "not read") for folder in predictions]
    files = dataset.label_files.union(detected[reader])
    return replace(dataset, faults=faults, formats=(reader.title,), unlabelled=tuple(unlabelled), label_files=files)


def _source(path: Path, images: Path | None) -> Source:
    """List a path's files, descending into a folder that is its only content."""
    if not path.is_dir():
        return Source(path, [path], ImageSearch(dataset_root(path.parent), images))
    source = Source(path, data_files(path), ImageSearch(dataset_root(path), images))
    children = {file.parts[len(path.parts)] for file in source.files}
    if len(children) == 1 and not detect_yaml(source):  # as when an archive is unpacked into a folder of its own
        only_child = path / children.pop()
        if only_child.is_dir() and only_child.name.lower() != "images":
            return _source(only_child, images)
    return source


def _raise_no_format(source: Source, detected: Detected, formats: Sequence[str]) -> NoReturn:
    """Raise an error that says why no format can be read."""
    present = dict.fromkeys(reader.name for reader in detected if not is_last_resort(reader))
    if formats and present:
        raise ZooError(f"{source.path}: holds no labels as {' or '.join(formats)}, only as {' and '.join(present)}.")
    _check_other_files(source)
    if source.is_file:
        advice = "Unpack it first." if source.path.suffix.lower() in ARCHIVE_SUFFIXES else f"Give one of: {FORMATS}."
        raise ZooError(f"{source.path}: not an annotation file. {advice}")
    raise ZooError(f"{source.path}: found no annotations. They may be one of: {FORMATS}.")


def _check_other_files(source: Source) -> None:
    """Raise an error for a file that was probably meant as the labels, saying why no reader accepts it."""
    if masks := lossy_masks(source):
        raise ZooError(f"{masks[0]}: its format does not keep exact values. Save the masks as PNG or TIFF.")
    suffix_of = {file: file.suffix.lower() for file in unknown_files(source) or source.files}
    for file, suffix in suffix_of.items():  # a damaged one is the likeliest cause
        if suffix == ".json":
            read_json(file)
        elif suffix == ".xml":
            read_xml(file)
    causes = {
        ".json": f"{NOT_COCO}, nor GeoJSON, nor a file of Label Studio, labelme or VIA 1 or 2",
        ".xml": "not Pascal VOC, whose root is <annotation>, nor CVAT's XML, whose root is <annotations>",
        ".csv": COLUMNS_NEEDED,
        ".tsv": COLUMNS_NEEDED,
        ".xlsx": "Excel workbooks are not supported. Save the sheet as CSV in UTF-8",
    }
    for file, suffix in suffix_of.items():
        if suffix in causes:
            start = "" if source.is_file else f"{source.path}: found no annotations. "
            raise ZooError(f"{start}{file}: {causes[suffix]}.")


def _repeated_images(dataset: Dataset) -> list[Fault]:
    """Return a fault for each image that is listed twice. seen_images.py keeps those out of the scores."""
    first_split_of: dict[object, str] = {}
    faults = []
    for split in SPLITS:
        for record in dataset.splits.get(split, ()):
            if record.source in first_split_of:
                cause = f"is in {first_split_of[record.source]}, and again in {split}"
                faults.append(Fault(record.path, "", cause, "both kept, but never scored if trained on"))
            else:
                first_split_of[record.source] = split
    return faults


def _case_variant_classes(dataset: Dataset, path: Path) -> list[Fault]:
    """Return a fault for classes that differ only in case, which is most often a typo."""
    spellings: dict[str, set[str]] = {}
    for name in dataset.labels.names[1:]:
        spellings.setdefault(name_key(name), set()).add(name)
    faults = []
    for variants in spellings.values():
        if len(variants) > 1:
            names = " and ".join(map(repr, sorted(variants)))
            faults.append(
                Fault(path, "", f"has the classes {names}", "kept apart, so spell them alike if they are one")
            )
    return faults
