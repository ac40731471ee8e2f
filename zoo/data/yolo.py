"""YOLO: one text file for each image, with a box, a polygon or a pose on each line, in fractions of its size."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import ZooError
from ..text_files import UnreadableError, read_lines
from .classes import make_labels
from .file_search import (
    data_files,
    dataset_root,
    find_ignoring_case,
    image_ids_from_paths,
    images_in,
    shared_depth,
    with_suffix,
    without_predictions,
)
from .pairing import IMAGES_HINT, FileIndex, ImageQuery, ImageSearch
from .record_builder import RecordBuilder
from .records import Dataset, Record
from .source import Source
from .splits import SPLIT_WORDS, split_of, split_of_parents
from .unknown_files import image_stems_of, unknown_files
from .values import name_key, read_list
from .yolo_config import (
    YoloConfig,
    data_yaml_candidates,
    find_data_yaml,
    is_names_file,
    read_data_yaml,
    read_names_file,
)
from .yolo_rows import read_annotations, report_poses_read_as_polygons

README_OR_LICENCE = re.compile(r"readme|licen[cs]e", re.IGNORECASE)


def detect_yaml(source: Source) -> list[Path]:
    """Return the data.yaml, or the files that could each be it."""
    return source.with_suffix(".yaml", ".yml") if source.is_file else data_yaml_candidates(source.path)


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
    stems = {image.stem for image in _find_images(source.path, source.search, None)}
    name_matches = [file for file in text_files if file.stem in stems]
    return name_matches if any(map(starts_like_labels, name_matches)) else []


def detect_any_text(source: Source) -> list[Path]:
    """Return the files that may be labels, lists of images or class names."""
    if not source.is_file:
        return _find_label_files(source.path)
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
        images = _listed_images(source.path, source.search, builder)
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
                splits[split] += _find_images(path, search, split)
                label_files.update(_find_label_files(path))
            else:
                search_near_list = ImageSearch(dataset_root(path.parent), search.images)
                splits[split] += _listed_images(path, search_near_list, builder)
    if all(image.is_relative_to(file.parent) for images in splits.values() for image in images):
        _report_unlisted(images_in(file.parent), splits, builder)
    return _read_splits(splits, label_files, config, builder)


def _report_unlisted(images: list[Path], splits: dict[str, list[Path]], builder: RecordBuilder) -> None:
    listed = {image for split_images in splits.values() for image in split_images}
    unlisted = [image for image in images if image not in listed]
    label_file_of = _pair_with_label_files(unlisted, set(), builder)
    builder.add_unlisted(list(label_file_of.values()))


def _make_builder(config: YoloConfig) -> RecordBuilder:
    return RecordBuilder(len(config.keypoint_names), config.sigmas)


def _nearest_config(folder: Path) -> YoloConfig:
    """Find the nearest class names: in the folder, beside its labels, or up to two folders above."""
    nearby_files = _files_without_predictions(folder) + _files_without_predictions(_labels_folder_for(folder))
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
        for candidate in (folder, _images_folder_for(folder)):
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
    images = _find_images(folder, search, split_of(Path(folder.name)))
    image_stems = {path.stem for path in images}
    for path in lists:
        name = path.stem.lower()
        if path.stem not in image_stems and name != "trainval":
            splits[SPLIT_WORDS[name]] += _listed_images(path, search, builder)
    if splits:
        _report_unlisted(images, splits, builder)
        return _read_splits(splits, set(), config, builder)

    roots = [path for path in (search.images, folder, _images_folder_for(folder)) if path]
    for image in images:
        root = next(path for path in roots if image.is_relative_to(path))
        split = split_of(image.parent.relative_to(root)) or "train"
        splits[split].append(image)
    return _read_splits(splits, set(_find_label_files(folder)), config, builder)


def _labels_folder_for(folder: Path) -> Path:
    return _replace_folder_name(folder, "images", "labels")


def _images_folder_for(folder: Path) -> Path:
    return _replace_folder_name(folder, "labels", "images")


def _replace_folder_name(path: Path, old: str, new: str) -> Path:
    """Replace the last folder called `old` with `new`. Return the path unchanged if the result does not exist."""
    parts = list(path.parts)
    for index in reversed(range(len(parts))):
        if parts[index].lower() == old:
            parts[index] = new
            return find_ignoring_case(Path(*parts)) or path
    return path


def _find_images(folder: Path, search: ImageSearch, split: str | None) -> list[Path]:
    """Return the images for a folder of images or of labels. If the user named their folder, prefer `split` in it."""
    if not search.images:
        return search.images_in(folder) or search.images_in(_images_folder_for(folder))
    images = search.images_in(search.images)
    if not split:
        return images
    in_split = [path for path in images if split_of(path.parent.relative_to(search.images)) == split]
    return in_split or images


def _find_label_files(folder: Path) -> list[Path]:
    for candidate in (_labels_folder_for(folder), folder):
        text_files = with_suffix(_files_without_predictions(candidate), ".txt")
        files = [path for path in text_files if not is_names_file(path) and not _is_prose(path)]
        if files:
            return files
    return []


def _files_without_predictions(folder: Path) -> list[Path]:
    """Return a folder's files without those that `predict` wrote, unless no text file would be left."""
    files = data_files(folder)
    kept = without_predictions(files, folder)
    return kept if with_suffix(kept, ".txt") else files


def _is_prose(file: Path) -> bool:
    """Return whether a text file is a readme or a licence, unlike the labels of `license_plate.jpg`."""
    return bool(README_OR_LICENCE.match(file.name)) and not starts_like_labels(file)


def starts_like_labels(file: Path) -> bool:
    """Return whether a file starts with numbers, or is empty. An `e` may be an exponent's."""
    with file.open("rb") as stream:
        start = stream.read(200)
    without_comments = re.sub(rb"#.*", b"", start)
    return not re.search(rb"[a-df-z]", without_comments.lower())


def _listed_images(file: Path, search: ImageSearch, builder: RecordBuilder) -> list[Path]:
    entries = read_list(file)
    split = split_of(Path(file.name))
    queries = [ImageQuery([name], file.parent, split) for name in entries]
    located = [pair.image for pair in search.pair(queries)]
    images = []
    for line, path_or_reason in zip(entries.values(), located, strict=True):
        if isinstance(path_or_reason, Path):
            images.append(path_or_reason)
        else:
            builder.add_fault(file, f"line {line}", path_or_reason, "image skipped")
    return list(dict.fromkeys(images))


def _pair_with_label_files(images: list[Path], label_files: set[Path], builder: RecordBuilder) -> dict[Path, Path]:
    """Return each image's label file: under `labels` for `images`, or beside it, or else the nearest of its name."""
    images = list(dict.fromkeys(images))
    image_folders = sorted({image.parent for image in images})
    images_folder_of = {folder: folder for folder in image_folders}
    images_folder_of |= {_labels_folder_for(folder): folder for folder in image_folders}
    nearby = [file for folder in images_folder_of for file in with_suffix(folder.iterdir(), ".txt")]

    def lies_beside_images(file: Path) -> bool:
        return images_folder_of.get(file.parent) == file.parent

    # The first file to claim an image keeps it, so those in a folder of labels come first.
    files = sorted({*nearby, *label_files}, key=lambda file: (lies_beside_images(file), file))
    # A file in labels/ asks for its image as if it lay in images/.
    names = [(images_folder_of.get(file.parent, file.parent) / file.stem).as_posix() for file in files]
    root = Path(*images[0].parts[: shared_depth(image_folders)]) if images else Path()
    queries = [ImageQuery([name], root, label_file=Path(name)) for name in names]
    pairs = ImageSearch(root, None).pair(queries, FileIndex(images, root))

    label_file_of: dict[Path, Path] = {}
    for file, pair in zip(files, pairs, strict=True):
        mirrored_folder = images_folder_of.get(file.parent)
        # a.jpg and a.png in one folder share a.txt, as in YOLO's own loaders.
        in_one_folder = all(image.parent == pair.candidates[0].parent for image in pair.candidates)
        candidates = pair.candidates if in_one_folder else ()
        is_label_file = file in label_files
        matches = [image for image in candidates if _may_belong(file, image, mirrored_folder, is_label_file)]
        unclaimed = [image for image in matches if image not in label_file_of]
        label_file_of |= dict.fromkeys(unclaimed, file)
        if not unclaimed and is_label_file and file.stem.lower() not in SPLIT_WORDS:
            if matches:
                cause = f"{label_file_of[matches[0]]} is for its image"
            else:
                cause = f"no image goes with it ({IMAGES_HINT})"
            builder.add_fault(file, "", cause, "not read")
    return label_file_of


def _may_belong(file: Path, image: Path, mirrored_folder: Path | None, is_label_file: bool) -> bool:
    """Return whether a text file may be an image's, given the folder of images that the file's folder mirrors."""
    if image.parent == mirrored_folder:
        return True
    is_in_reach = mirrored_folder is None or image.is_relative_to(mirrored_folder)
    return is_label_file and is_in_reach and not _in_different_splits(file, image)


def _in_different_splits(label_file: Path, image: Path) -> bool:
    """Return whether two files are in different splits, going by the two folders that each lies in."""
    label_split = split_of_parents(label_file)
    image_split = split_of_parents(image)
    return label_split is not None and image_split is not None and label_split != image_split


def _read_splits(
    splits: dict[str, list[Path]], label_files: set[Path], config: YoloConfig, builder: RecordBuilder
) -> Dataset:
    """Read each split's images with their label files, and convert YOLO's class indices to labels from 1.

    `label_files` are known to be labels, so each that no image goes with is reported.
    """
    all_images = []
    for images in splits.values():
        all_images += images
    label_file_of = _pair_with_label_files(all_images, label_files, builder)
    if all_images and not label_file_of:
        raise ZooError(f"{config.file}: no image has a label file. For images/a.jpg that would be labels/a.txt.")
    records_of = {}
    for split, images in splits.items():
        labelled = _without_unlabelled_folders(images, label_file_of, builder)
        records_of[split] = _read_records(labelled, label_file_of, config, builder)

    all_records = [record for records in records_of.values() for record in records]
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
