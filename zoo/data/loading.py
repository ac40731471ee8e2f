"""From a path that a user gives to a data set: which format it is, and which splits."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NoReturn

from ..errors import ZooError
from ..files import PathLike, files_in
from ..text_files import UnreadableError, read_json
from . import coco, cvat, geojson, label_studio, labelme, mask_folders, via, voc, yolo
from .classes import join_datasets, pair_classes
from .file_search import ImageSearch, dataset_root, images_in, with_suffix
from .records import Dataset, Fault
from .rounds import with_next_round
from .splits import SPLITS, split_of
from .values import name_key
from .yolo_config import find_data_yaml, is_names_file

FORMATS = "COCO JSON, Pascal VOC, YOLO, GeoJSON, instance masks, or the files of CVAT, Label Studio, labelme or VIA"
ARCHIVE_SUFFIXES = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")


def load_dataset(
    data: PathLike | Sequence[PathLike], val: PathLike | None = None, images: PathLike | None = None
) -> Dataset:
    """Reads a folder or an annotation file, with no image kept in memory and no mask decoded.

    Several are joined, and a later copy of an image takes the place of the earlier one.
    `val` takes the place of `data`'s own validation split. `images` is the folder of the images.
    """
    images_folder = None
    if images is not None:
        images_folder = _existing_path(images)
        if not images_folder.is_dir():
            raise ZooError(f"{images_folder}: --images must be a folder.")
    first, *later = paths = [data] if isinstance(data, str | os.PathLike) else data
    dataset = _load_path(_existing_path(first), images_folder)
    for path in map(_existing_path, later):
        dataset = with_next_round(dataset, _load_path(path, images_folder), path)
    if val is not None:
        dataset = _replace_validation_split(dataset, _existing_path(val), images_folder)
    if len(dataset.labels.names) < 2:
        raise ZooError(f"{data_name(paths)}: the annotations name no class.")
    splits = {split: dataset.splits[split] for split in SPLITS if split in dataset.splits}
    faults = dataset.faults + _repeated_images(dataset) + _near_namesakes(dataset, _existing_path(first))
    distinct_faults = list(dict.fromkeys(faults))
    return replace(dataset, splits=splits, faults=distinct_faults)


def data_name(data: PathLike | Sequence[PathLike]) -> str:
    """Gives what `load_dataset` was given, for a message."""
    return str(data) if isinstance(data, str | os.PathLike) else " and ".join(map(str, data))


def _existing_path(path: PathLike) -> Path:
    absolute = Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100, as links must not be followed
    if not absolute.exists():
        raise ZooError(f"{path}: no such file or folder.")
    return absolute


def _replace_validation_split(dataset: Dataset, path: Path, images: Path | None) -> Dataset:
    other = _load_path(path, images)
    if len(other.labels.names) > 1 and not pair_classes(other.labels, dataset.labels):
        raise ZooError(
            f"{path}: shares no class with the training data. It has {', '.join(other.labels.names[1:11])}, "
            f"and the training data has {', '.join(dataset.labels.names[1:11])}."
        )
    split = next(split for split in ("val", "test", "train") if split in other.splits)
    validation = replace(other, splits={"val": other.splits[split]})
    dataset.splits.pop("val", None)
    return join_datasets(dataset, validation, path)


def _load_path(path: Path, images: Path | None) -> Dataset:
    """Reads a folder or a file, and drops empty splits. A lone split is called "train"."""
    try:
        dataset = _read_folder(path, images) if path.is_dir() else _read_file(path, images)
    except OSError as error:
        raise ZooError(f"{error.filename or path}: {error.strerror}.") from None
    _check_usable(dataset, path)
    splits = {split: records for split, records in dataset.splits.items() if records}
    if len(splits) == 1:
        splits = {"train": dataset.records}
    return replace(dataset, splits=splits)


def _check_usable(dataset: Dataset, path: Path) -> None:
    """Refuses data that is left with no images, no training images, or none of its objects."""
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
        cause += f" There are {len(skips_first)} faults in all."
    if records and empty_splits:
        raise ZooError(f"{path}: nothing to train on can be used. {cause}")
    raise ZooError(f"{path}: nothing in it can be used. {cause}")


def _read_file(file: Path, images: Path | None) -> Dataset:
    search = ImageSearch(dataset_root(file.parent), images)
    suffix = file.suffix.lower()
    if suffix == ".geojson":
        return geojson.read_files([file], search)
    if suffix == ".json":
        return coco.read_file(file, search) or _read_tools_json([file], search) or _refuse_json(file)
    if suffix == ".xml" and cvat.is_cvat(file):
        return cvat.read_files([file], search)
    if suffix in (".yaml", ".yml"):
        return yolo.read_from_yaml(file, search)
    if suffix == ".xml" or voc.is_image_set(file):
        return voc.read_file(file, search)
    if suffix == ".data" or is_names_file(file):
        return _read_folder(search.root, images)
    if suffix == ".txt":
        return yolo.read_file(file, search)
    advice = "Unpack it first." if suffix in ARCHIVE_SUFFIXES else f"Give {FORMATS}."
    raise ZooError(f"{file}: not an annotation file. {advice}")


def _refuse_json(file: Path) -> NoReturn:
    raise ZooError(
        f"{file}: not COCO JSON, which has the lists 'images', 'annotations' and 'categories', nor a file of "
        "Label Studio, labelme or VIA 1 or 2."
    )


def _read_folder(folder: Path, images: Path | None) -> Dataset:
    search = ImageSearch(dataset_root(folder), images)
    files = files_in(folder)
    data_yaml = find_data_yaml(folder)
    if data_yaml:
        return yolo.read_from_yaml(data_yaml, search)

    children = {path.relative_to(folder).parts[0] for path in files}
    if len(children) == 1:  # as when an archive is unpacked into a folder of its own
        only_child = folder / children.pop()
        if only_child.is_dir() and only_child.name.lower() != "images":
            return _read_folder(only_child, images)

    dataset = coco.read_folder(with_suffix(files, ".json"), search)
    if dataset:
        return dataset
    if geojson_files := with_suffix(files, ".geojson"):
        return geojson.read_files(geojson_files, search)
    cvat_files = [file for file in with_suffix(files, ".xml") if cvat.is_cvat(file)]
    if cvat_files:
        return cvat.read_files(cvat_files, search)
    if _looks_like_voc(folder, files):
        dataset = voc.read_folder(folder, files, search)
        stems = {record.path.stem for record in dataset.records}
        for file in with_suffix(files, ".json"):
            if file.stem not in stems and labelme.is_labelme_file(file):
                dataset.faults.append(Fault(file, "", "is of another format than the rest", "not read"))
        return dataset
    if not _looks_like_yolo(folder, files):
        dataset = _read_tools_json(with_suffix(files, ".json"), search)
        if dataset:
            for file in with_suffix(files, ".xml"):
                dataset.faults.append(Fault(file, "", "is of another format than the rest", "not read"))
        dataset = dataset or mask_folders.read_folder(folder, files, search)
    dataset = dataset or yolo.read_folder(folder, search) or _read_coco_split_folder(folder, images)
    if dataset:
        return dataset
    for file in with_suffix(files, ".json"):
        read_json(file)  # a damaged one may be the cause
    raise ZooError(f"{folder}: found no annotations. They may be {FORMATS}.")


def _read_tools_json(files: list[Path], search: ImageSearch) -> Dataset | None:
    """Reads the files of labelme, Label Studio or VIA, or GeoJSON, and gives None if there are none."""
    own_files: dict[Any, list[Path]] = {label_studio: [], via: []}
    for file in files:
        try:
            document = read_json(file)
        except UnreadableError:
            continue
        if labelme.is_labelme(document):
            return labelme.read_files(files, search)
        if geojson.is_geojson(document):
            return geojson.read_files(files, search)
        if label_studio.is_label_studio(document):
            own_files[label_studio].append(file)
        elif via.is_via(document):
            own_files[via].append(file)
    for reader, found in own_files.items():
        for first, second in pairwise(sorted(found, key=_place_and_split)):
            if _place_and_split(first) == _place_and_split(second):  # such as an export and a later one
                raise ZooError(f"{first} and {second} could each be the annotations. Name the one that you mean.")
        if found:
            return reader.read_files(found, search)
    return None


def _place_and_split(file: Path) -> tuple[Path, str]:
    return file.parent, split_of(Path(file.name)) or ""


def _looks_like_yolo(folder: Path, files: list[Path]) -> bool:
    """Tells whether a text file that is named after an image holds numbers."""
    text_files = with_suffix(files, ".txt")
    stems = {image.stem for image in images_in(folder)} if text_files else set()
    return any(file.stem in stems and yolo.starts_like_labels(file) for file in text_files)


def _looks_like_voc(folder: Path, files: list[Path]) -> bool:
    """Tells whether there are XML files, and no fewer of them than of YOLO's or labelme's files."""
    image_stems = {image.stem for image in images_in(folder)}
    label_files = [path for path in with_suffix(files, ".txt") if path.stem in image_stems]
    xml_files = [path for path in with_suffix(files, ".xml") if not path.name.lower().endswith(".aux.xml")]  # GDAL's
    json_files = [path for path in with_suffix(files, ".json") if path.stem in image_stems]
    if len(json_files) > len(xml_files) > 0 and labelme.is_labelme_file(json_files[0]):
        return False
    return len(xml_files) > 0 and len(xml_files) >= len(label_files)


def _read_coco_split_folder(folder: Path, images: Path | None) -> Dataset | None:
    """Reads a folder of one split's images, such as val2017 or images/val, whose COCO file lies elsewhere."""
    split = split_of(Path(folder.name))
    if not split:
        return None
    for root in folder.parents[:2]:
        files = with_suffix(files_in(root / "annotations"), ".json")
        dataset = coco.read_folder(files, ImageSearch(root, images or folder), split)
        if dataset:
            return dataset
    return None


def _repeated_images(dataset: Dataset) -> list[Fault]:
    """Gives a fault for each image that is listed twice. seen_images.py keeps those out of the scores."""
    first_split_of: dict[Path, str] = {}
    faults = []
    for split in SPLITS:
        for record in dataset.splits.get(split, ()):
            if record.path in first_split_of:
                cause = f"is in {first_split_of[record.path]}, and again in {split}"
                faults.append(Fault(record.path, "", cause, "both kept, but never scored if trained on"))
            else:
                first_split_of[record.path] = split
    return faults


def _near_namesakes(dataset: Dataset, path: Path) -> list[Fault]:
    """Gives a fault for classes that differ only in case, which is most often a slip in typing."""
    spellings: dict[str, set[str]] = {}
    for name in dataset.labels.names[1:]:
        spellings.setdefault(name_key(name), set()).add(name)
    causes = [
        f"has the classes {' and '.join(map(repr, sorted(each)))}" for each in spellings.values() if len(each) > 1
    ]
    return [Fault(path, "", cause, "kept apart, so spell them alike if they are one") for cause in causes]
