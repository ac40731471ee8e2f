"""From a path that a user gives to a data set: which format it is, and which splits."""

import os
from dataclasses import replace
from pathlib import Path

from ..errors import ZooError
from ..files import PathLike
from . import coco, voc, yolo
from .classes import join, pair_classes
from .finding import Search, pictures_in, top_of, walk, with_suffix
from .records import Dataset, Fault
from .splits import SPLITS, split_of
from .yolo_config import find_data_file, is_names_file

FORMATS = "COCO JSON, Pascal VOC XML or YOLO text files"


def load_dataset(data: PathLike, val: PathLike | None = None, images: PathLike | None = None) -> Dataset:
    """Reads a folder or an annotation file, with no picture kept in memory and no mask decoded.

    `val` takes the place of `data`'s own validation split. `images` is the folder of the pictures.
    """
    folder = _existing(images) if images is not None else None
    if folder and not folder.is_dir():
        raise ZooError(f"{folder}: --images must be a folder.")
    dataset = _load(_existing(data), folder)
    if val is not None:
        other = _load(path := _existing(val), folder)
        if len(other.labels.names) > 1 and not pair_classes(other.labels, dataset.labels):
            raise ZooError(
                f"{path}: shares no class with the training data. It has {', '.join(other.labels.names[1:11])}, "
                f"and the training data has {', '.join(dataset.labels.names[1:11])}."
            )
        records = next(other.splits[split] for split in ("val", "test", "train") if split in other.splits)
        dataset.splits.pop("val", None)
        dataset = join(dataset, replace(other, splits={"val": records}), path)
    if len(dataset.labels.names) < 2:
        raise ZooError(f"{data}: the annotations name no class.")
    splits = {split: dataset.splits[split] for split in SPLITS if split in dataset.splits}
    return replace(dataset, splits=splits, faults=list(dict.fromkeys(dataset.faults + _repeats(dataset))))


def _existing(path: PathLike) -> Path:
    absolute = Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100, as links must not be followed
    if not absolute.exists():
        raise ZooError(f"{path}: no such file or folder.")
    return absolute


def _load(path: Path, images: Path | None) -> Dataset:
    try:
        dataset = _read_folder(path, images) if path.is_dir() else _read_file(path, images)
    except OSError as error:
        raise ZooError(f"{error.filename or path}: {error.strerror}.") from None
    splits = {split: records for split, records in dataset.splits.items() if records}
    emptied = [split for split in dataset.splits if split not in splits]
    lost_objects = any(fault.action == "object skipped" for fault in dataset.faults)
    if not splits or "train" in emptied or (lost_objects and not any(len(r.labels) for r in dataset.records)):
        faults = sorted(dataset.faults, key=lambda fault: "skipped" not in fault.action)
        more = f" There are {len(faults)} faults in all." if len(faults) > 1 else ""
        cause = f"{faults[0]}{more}" if faults else "It lists no pictures."
        raise ZooError(f"{path}: nothing {'to train on' if splits and emptied else 'in it'} can be used. {cause}")
    return replace(dataset, splits={"train": dataset.records} if len(splits) == 1 else splits)


def _read_file(file: Path, images: Path | None) -> Dataset:
    search, suffix = Search(top_of(file.parent), images), file.suffix.lower()
    if suffix == ".json":
        return coco.read_file(file, search)
    if suffix in (".yaml", ".yml"):
        return yolo.read_described(file, search)
    if suffix == ".xml" or voc.is_list(file):
        return voc.read_file(file, search)
    if suffix == ".data" or is_names_file(file):
        return _read_folder(search.top, images)
    if suffix == ".txt":
        return yolo.read_file(file, search)
    advice = "Unpack it first." if suffix in (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar") else f"Give {FORMATS}."
    raise ZooError(f"{file}: not an annotation file. {advice}")


def _read_folder(folder: Path, images: Path | None) -> Dataset:
    search, files = Search(top_of(folder), images), walk(folder)
    if data_file := find_data_file(folder):
        return yolo.read_described(data_file, search)
    if len(inner := {path.relative_to(folder).parts[0] for path in files}) == 1:
        only = folder / inner.pop()  # as when an archive is unpacked into a folder of its own
        if only.is_dir() and only.name.lower() != "images":
            return _read_folder(only, images)
    if dataset := coco.read_folder(with_suffix(files, ".json"), search):
        return dataset
    stems = {picture.stem for picture in pictures_in(folder)}
    if len(with_suffix(files, ".xml")) >= max(1, sum(path.stem in stems for path in with_suffix(files, ".txt"))):
        return voc.read_folder(folder, files, search)
    if dataset := yolo.read_folder(folder, search):
        return dataset
    # A folder of one split's pictures, such as val2017 or images/val, whose COCO file lies elsewhere.
    if split := split_of(Path(folder.name)):
        for top in folder.parents[:2]:
            files = with_suffix(walk(top / "annotations"), ".json")
            if dataset := coco.read_folder(files, Search(top, images or folder), split):
                return dataset
    raise ZooError(f"{folder}: found no annotations. They may be {FORMATS}.")


def _repeats(dataset: Dataset) -> list[Fault]:
    """Pictures that are listed twice, which makes a validation score too good if one of the two is for training."""
    first: dict[Path, str] = {}
    faults = []
    for split in SPLITS:
        for record in dataset.splits.get(split, ()):
            if record.path in first:
                faults.append(Fault(record.path, "", f"is in {first[record.path]}, and again in {split}", "both kept"))
            first.setdefault(record.path, split)
    return faults
