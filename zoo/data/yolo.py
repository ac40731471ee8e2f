"""YOLO: one text file for each image, with a box, a polygon or a pose on each line, in fractions of its size."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import ZooError
from ..text_files import UnreadableError, read_lines
from . import dota
from .classes import make_labels
from .file_search import dataset_root, image_ids_from_paths, images_in, with_suffix
from .pairing import ImageSearch
from .record_builder import RecordBuilder
from .records import Dataset, Record
from .source import Source
from .splits import SPLIT_WORDS, split_of
from .unknown_files import image_stems_of, unknown_files
from .values import name_key
from .yolo_config import (
    YoloConfig,
    data_yaml_candidates,
    find_data_yaml,
    is_names_file,
    read_data_yaml,
    read_names_file,
)
from .yolo_files import (
    files_without_predictions,
    find_images,
    find_label_files,
    images_folder_for,
    labels_folder_for,
    listed_images,
    pair_with_label_files,
    starts_like_labels,
)
from .yolo_rows import are_oriented_boxes, read_annotations, report_poses_read_as_polygons


def detect_yaml(source: Source) -> list[Path]:
    """Return the data.yaml, or the files that could each be it."""
    files = source.with_suffix(".yaml", ".yml") if source.is_file else data_yaml_candidates(source.path)
    is_for_dota = files and dota.folders_beside_yaml(files[0].parent) and dota.detect(source)
    return [] if is_for_dota else files


def read_yaml(files: list[Path], source: Source) -> Dataset:
    """Read the dataset that a data.yaml describes."""
    file = source.path if source.is_file else find_data_yaml(source.path)
    assert file is not None
    return _without_false_backgrounds(_read_from_yaml(file, source.search), source)


def detect(source: Source) -> list[Path]:
    """Return the text files that are named after an image, if one of them holds numbers."""
    text_files = [] if source.is_file else source.with_suffix(".txt")
    if not text_files:
        return []
    stems = {image.stem for image in find_images(source.path, source.search, None)}
    dota_files = set(dota.detect(source))  # whose empty ones would pass for YOLO's
    name_matches = [file for file in text_files if file.stem in stems and file not in dota_files]
    return name_matches if any(map(starts_like_labels, name_matches)) else []


def detect_any_text(source: Source) -> list[Path]:
    """Return the files that may be labels, lists of images or class names."""
    if not source.is_file:
        return find_label_files(source.path)
    return source.with_suffix(".txt", ".data", ".names", ".labels")


def read(files: list[Path], source: Source) -> Dataset:
    """Read a dataset without a data.yaml, one split's folder, or a list of images."""
    return _without_false_backgrounds(_read_without_yaml(source), source)


def _without_false_backgrounds(dataset: Dataset, source: Source) -> Dataset:
    """Drop the images that would count as background for lack of a text file, but have labels in another format."""
    labelled = {name_key(file.stem) for file in dataset.label_files}
    files = [file for file in unknown_files(source) if file.suffix.lower() != ".txt"]
    companions = {file.suffix for file in files if image_stems_of(file) & labelled}  # such as each image's metadata
    other_labels = [file for file in files if file.suffix not in companions]
    stems = {stem for file in other_labels for stem in image_stems_of(file)} - labelled

    def is_false_background(record: Record) -> bool:
        return len(record.labels) == 0 and name_key(record.path.stem) in stems

    splits = {}
    for split, records in dataset.splits.items():
        splits[split] = [record for record in records if not is_false_background(record)]
    return replace(dataset, splits=splits)


def _read_without_yaml(source: Source) -> Dataset:
    """Read a list of images or a folder. Any other file, such as classes.txt, stands for its dataset's folder."""
    if source.is_file and source.path.suffix.lower() == ".txt" and not is_names_file(source.path):
        config = _nearest_config(source.path.parent)
        builder = _make_builder(config)
        images = listed_images(source.path, source.search, builder)
        return _read_splits({"train": images}, set(), config, builder)
    folder = source.search.root if source.is_file else source.path
    if source.is_file and (data_yaml := find_data_yaml(folder)):
        return _read_from_yaml(data_yaml, source.search)
    return _read_folder_with_config(folder, _nearest_config(folder), source.search)


def _read_from_yaml(file: Path, search: ImageSearch) -> Dataset:
    """Read the splits that a data.yaml names."""
    config = read_data_yaml(file)
    if not config.sources:
        return _read_folder_with_config(file.parent, config, search)
    builder = _make_builder(config)
    label_files: set[Path] = set()
    splits: dict[str, list[Path]] = {}
    for split, sources in config.sources.items():
        if split != "train" and sources == config.sources.get("train"):
            builder.add_fault(file, split, "names the training images", "split not used")
            continue
        splits[split] = []
        for source in sources:
            path = config.resolve(source)
            if path is None:
                builder.add_fault(file, split, f"{source!r} was not found", "left out")
            elif path.is_dir():
                splits[split] += find_images(path, search, split)
                label_files.update(find_label_files(path))
            else:
                search_near_list = ImageSearch(dataset_root(path.parent), search.images)
                splits[split] += listed_images(path, search_near_list, builder)
    if all(image.is_relative_to(file.parent) for images in splits.values() for image in images):
        _report_unlisted(images_in(file.parent), splits, builder)
    return _read_splits(splits, label_files, config, builder)


def _report_unlisted(images: list[Path], splits: dict[str, list[Path]], builder: RecordBuilder) -> None:
    listed = {image for split_images in splits.values() for image in split_images}
    unlisted = [image for image in images if image not in listed]
    label_file_of = pair_with_label_files(unlisted, set(), builder)
    builder.add_unlisted(list(label_file_of.values()))


def _make_builder(config: YoloConfig) -> RecordBuilder:
    return RecordBuilder(len(config.keypoint_names), config.sigmas)


def _nearest_config(folder: Path) -> YoloConfig:
    """Find the nearest class names: in the folder, beside its labels, or up to two folders above."""
    nearby_files = files_without_predictions(folder) + files_without_predictions(labels_folder_for(folder))
    nearby_names_files = [path for path in nearby_files if is_names_file(path)]
    for candidate in (folder, *folder.parents[:2]):
        data_yaml = find_data_yaml(candidate)
        if data_yaml and (candidate == folder or _describes(data_yaml, folder)):
            return read_data_yaml(data_yaml)
        names_files = nearby_names_files
        if not names_files:
            names_files = [path for path in sorted(candidate.iterdir()) if is_names_file(path)]
        if names_files:
            return _read_longest_names_file(names_files)
    return YoloConfig(folder, {})


def _describes(data_yaml: Path, folder: Path) -> bool:
    """Return whether a data.yaml further up is this folder's, and not another project's."""
    try:
        config = read_data_yaml(data_yaml)
    except ZooError:
        config = YoloConfig(data_yaml, {})
    paths = [config.resolve(source) for sources in config.sources.values() for source in sources]
    for path in filter(None, paths):
        for candidate in (folder, images_folder_for(folder)):
            if path.is_relative_to(candidate) or candidate.is_relative_to(path):
                return True
    parts = folder.relative_to(data_yaml.parent).parts
    return all(part.lower() in ("images", "labels", *SPLIT_WORDS) for part in parts)


def _read_longest_names_file(files: list[Path]) -> YoloConfig:
    # labelImg adds names as it meets them, so one list may be the start of another.
    configs = [read_names_file(file) for file in files]
    longest = max(configs, key=lambda config: len(config.names))
    for config in configs:
        if any(longest.names.get(index) != name for index, name in config.names.items()):
            raise ZooError(f"{config.file} and {longest.file} give the classes different numbers.")
    return longest


def _read_folder_with_config(folder: Path, config: YoloConfig, search: ImageSearch) -> Dataset:
    """Read a folder, with the splits of lists such as train.txt, or else those in the folders' names."""
    builder = _make_builder(config)
    splits: dict[str, list[Path]] = defaultdict(list)
    text_files = with_suffix(sorted(folder.iterdir()), ".txt")
    lists = [path for path in text_files if path.stem.lower() in SPLIT_WORDS]
    images = find_images(folder, search, split_of(Path(folder.name)))
    image_stems = {path.stem for path in images}
    for path in lists:
        name = path.stem.lower()
        if path.stem not in image_stems and name != "trainval":
            splits[SPLIT_WORDS[name]] += listed_images(path, search, builder)
    if splits:
        _report_unlisted(images, splits, builder)
        return _read_splits(splits, set(), config, builder)

    roots = [path for path in (search.images, folder, images_folder_for(folder)) if path]
    for image in images:
        root = next(path for path in roots if image.is_relative_to(path))
        split = split_of(image.parent.relative_to(root)) or "train"
        splits[split].append(image)
    return _read_splits(splits, set(find_label_files(folder)), config, builder)


def _read_splits(
    splits: dict[str, list[Path]], label_files: set[Path], config: YoloConfig, builder: RecordBuilder
) -> Dataset:
    """Read each split's images with their label files, and convert YOLO's class indices to labels from 1.

    `label_files` are known to be labels, so each that no image goes with is reported.
    """
    all_images = []
    for images in splits.values():
        all_images += images
    label_file_of = pair_with_label_files(all_images, label_files, builder)
    if all_images and not label_file_of:
        raise ZooError(f"{config.file}: no image has a label file. For images/a.jpg that would be labels/a.txt.")
    records_of = {}
    for split, images in splits.items():
        labelled = _without_unlabelled_folders(images, label_file_of, builder)
        records_of[split] = _read_records(labelled, label_file_of, config, builder)

    all_records = [record for records in records_of.values() for record in records]
    if are_oriented_boxes(all_records):
        for split, records in records_of.items():
            records_of[split] = [record.with_rotated_boxes() for record in records]
        # Their corners often cross the border.
        builder.faults[:] = [fault for fault in builder.faults if fault.action != "clipped"]
    else:
        report_poses_read_as_polygons(all_records, config, builder)
    names = config.names
    if not names:
        names = _numbered_class_names(all_records)
        builder.add_fault(config.file, "", "no data.yaml or classes.txt names the classes", "they are numbered")
    class_ids = np.array(sorted(names), np.int64)
    for split, records in records_of.items():
        records_of[split] = [replace(record, labels=class_ids.searchsorted(record.labels) + 1) for record in records]
    labels = make_labels(names, config.keypoint_names)
    return Dataset(labels, records_of, builder.faults, config.flip, label_files=frozenset(label_file_of.values()))


def _numbered_class_names(records: list[Record]) -> dict[int, str]:
    used = set()
    for record in records:
        used.update(record.labels.tolist())
    return {index: f"class_{index}" for index in used}


def _without_unlabelled_folders(
    images: list[Path], label_file_of: dict[Path, Path], builder: RecordBuilder
) -> list[Path]:
    """Drop the folders without any label file, which would teach the model that their objects are background."""
    folders = {image.parent for image in images}
    labelled_folders = {image.parent for image in images if image in label_file_of}
    for folder in sorted(folders - labelled_folders):
        cause = "none of its images has a label file (an empty one marks background)"
        builder.add_fault(folder, "", cause, "left out")
    return [image for image in images if image.parent in labelled_folders]


def _read_records(
    images: list[Path], label_file_of: dict[Path, Path], config: YoloConfig, builder: RecordBuilder
) -> list[Record]:
    """Return records with YOLO's class indices as labels. An image without a label file is background."""
    records = []
    for image, image_id in zip(images, image_ids_from_paths(images), strict=True):
        file = label_file_of.get(image, image)
        try:
            lines = read_lines(file) if image in label_file_of else []
        except UnreadableError as error:
            builder.add_fault(file, "", error.cause, "image skipped")
            continue
        size = builder.image_size(image, "", image)
        if size:
            annotations = read_annotations(file, lines, size, config, builder)
            records.append(builder.make_record(file, image, image_id, size, annotations))
    return records
