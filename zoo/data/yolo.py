"""YOLO: one text file for each image, with a box, a polygon or a pose on each line, in fractions of its size."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import ZooError
from ..files import files_in
from ..text_files import UnreadableError, read_lines
from .classes import make_labels
from .file_search import ImageSearch, dataset_root, find_ignoring_case, image_ids_from_paths, images_in, with_suffix
from .record_builder import RecordBuilder
from .records import Dataset, Record
from .splits import SPLIT_WORDS, split_around, split_of
from .values import name_key, read_list
from .yolo_config import YoloConfig, find_data_yaml, is_names_file, read_data_yaml, read_names_file
from .yolo_rows import note_poses_read_as_polygons, read_annotations

README_OR_LICENCE = re.compile(r"readme|licen[cs]e", re.IGNORECASE)


def read_from_yaml(file: Path, search: ImageSearch) -> Dataset:
    """Reads the splits that a data.yaml names."""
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
                search_near_list = replace(search, root=dataset_root(path.parent))
                splits[split] += _listed_images(path, search_near_list, builder)
    if all(image.is_relative_to(file.parent) for images in splits.values() for image in images):
        _note_unlisted(images_in(file.parent), splits, builder)
    return _read_splits(splits, label_files, config, builder)


def _note_unlisted(images: list[Path], splits: dict[str, list[Path]], builder: RecordBuilder) -> None:
    listed = {image for split_images in splits.values() for image in split_images}
    unlisted = [image for image in images if image not in listed]
    builder.add_unlisted(list(_pair_with_label_files(unlisted, set(), builder).values()))


def read_folder(folder: Path, search: ImageSearch) -> Dataset | None:
    """Reads a whole data set without a data.yaml, or one split's folder. It gives None without label files."""
    if not _find_label_files(folder):
        return None
    return _read_folder_with_config(folder, _nearest_config(folder), search)


def read_file(file: Path, search: ImageSearch) -> Dataset:
    """Reads a list of images."""
    config = _nearest_config(file.parent)
    builder = _make_builder(config)
    images = _listed_images(file, search, builder)
    return _read_splits({"train": images}, set(), config, builder)


def _make_builder(config: YoloConfig) -> RecordBuilder:
    return RecordBuilder(len(config.keypoint_names), config.sigmas)


def _nearest_config(folder: Path) -> YoloConfig:
    """Gives the nearest class names: in the folder, beside its labels, or up to two folders above."""
    own_files = files_in(folder) + files_in(_labels_folder_for(folder))
    own_names_files = [path for path in own_files if is_names_file(path)]
    for place in (folder, *folder.parents[:2]):
        data_yaml = find_data_yaml(place)
        if data_yaml and (place == folder or _describes(data_yaml, folder)):
            return read_data_yaml(data_yaml)
        names_files = own_names_files
        if not names_files:
            names_files = [path for path in sorted(place.iterdir()) if is_names_file(path)]
        if names_files:
            return _read_longest_names_file(names_files)
    return YoloConfig(folder, {})


def _describes(data_yaml: Path, folder: Path) -> bool:
    """Tells whether a file further up is this folder's, and not another project's."""
    try:
        config = read_data_yaml(data_yaml)
    except ZooError:
        config = YoloConfig(data_yaml, {})
    paths = [config.resolve(source) for sources in config.sources.values() for source in sources]
    own = (folder, _images_folder_for(folder))
    if any(path and (path.is_relative_to(each) or each.is_relative_to(path)) for path in paths for each in own):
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
    """Reads a folder. Its splits are those of lists such as train.txt, or else those that the folders' names give."""
    builder = _make_builder(config)
    splits: dict[str, list[Path]] = defaultdict(list)
    lists = [path for path in with_suffix(sorted(folder.iterdir()), ".txt") if path.stem.lower() in SPLIT_WORDS]
    images = _find_images(folder, search, split_of(Path(folder.name)))
    image_stems = {path.stem for path in images}
    for path in lists:
        name = path.stem.lower()
        if path.stem not in image_stems and name != "trainval":
            splits[SPLIT_WORDS[name]] += _listed_images(path, search, builder)
    if splits:
        _note_unlisted(images, splits, builder)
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
    """Gives the folder that has `new` where this has its last `old`, if there is one. Otherwise the path itself."""
    parts = list(path.parts)
    for index in reversed(range(len(parts))):
        if parts[index].lower() == old:
            parts[index] = new
            return find_ignoring_case(Path(*parts)) or path
    return path


def _find_images(folder: Path, search: ImageSearch, split: str | None) -> list[Path]:
    if not search.images:
        return images_in(folder) or images_in(_images_folder_for(folder))
    images = images_in(search.images)
    if not split:
        return images
    in_split = [path for path in images if split_of(path.parent.relative_to(search.images)) == split]
    return in_split or images


def _find_label_files(folder: Path) -> list[Path]:
    for place in (_labels_folder_for(folder), folder):
        text_files = with_suffix(files_in(place), ".txt")
        files = [path for path in text_files if not is_names_file(path) and not _is_prose(path)]
        if files:
            return files
    return []


def _is_prose(file: Path) -> bool:
    """Tells whether a text file is a readme or a licence, unlike the labels of `license_plate.jpg`."""
    return bool(README_OR_LICENCE.match(file.name)) and not starts_like_labels(file)


def starts_like_labels(file: Path) -> bool:
    """Tells whether a file starts with numbers, or is empty. An `e` may be an exponent's."""
    with file.open("rb") as stream:
        return not re.search(rb"[a-df-z]", re.sub(rb"#.*", b"", stream.read(200)).lower())


def _listed_images(file: Path, search: ImageSearch, builder: RecordBuilder) -> list[Path]:
    entries = read_list(file)
    wanted = [[name] for name in entries]
    located = search.locate(wanted, file.parent, split_of(Path(file.name)))
    images = []
    for line, path_or_reason in zip(entries.values(), located, strict=True):
        if isinstance(path_or_reason, Path):
            images.append(path_or_reason)
        else:
            builder.add_fault(file, f"line {line}", path_or_reason, "image skipped")
    return list(dict.fromkeys(images))


def _pair_with_label_files(images: list[Path], label_files: set[Path], builder: RecordBuilder) -> dict[Path, Path]:
    """Gives each image's label file: under `labels` for `images`, or beside it, or else the only one of its name."""
    image_folders = {image.parent for image in images}
    labels_folder_of = {folder: _labels_folder_for(folder) for folder in image_folders}
    nearby_files = []
    for folder in {*image_folders, *labels_folder_of.values()}:
        nearby_files += with_suffix(folder.iterdir(), ".txt")
    known_files = {*nearby_files, *label_files}
    # A file that is spelt exactly as one image is that image's alone.
    exact = {place for image in images for place in _label_places(image, labels_folder_of)} & known_files
    alike = {name_key(path): path for path in sorted(known_files - exact)}

    label_file_of = {}
    unpaired_images = defaultdict(list)
    for image in images:
        places = _label_places(image, labels_folder_of)
        found = [place for place in places if place in exact] + [alike.get(name_key(place)) for place in places]
        label_file = next(filter(None, found), None)
        if label_file:
            label_file_of[image] = label_file
        else:
            unpaired_images[name_key(image.stem)].append(image)

    unpaired_files = defaultdict(list)
    for file in sorted(label_files - set(label_file_of.values())):
        unpaired_files[name_key(file.stem)].append(file)
    for stem, files in unpaired_files.items():
        namesakes = unpaired_images[stem]
        if len(files) == 1 and len(namesakes) == 1 and not _in_different_splits(files[0], namesakes[0]):
            label_file_of[namesakes[0]] = files[0]
        elif stem not in SPLIT_WORDS:
            for file in files:
                cause = "no image goes with it (--images says where the images are)"
                builder.add_fault(file, "", cause, "not read")
    return label_file_of


def _label_places(image: Path, labels_folder_of: dict[Path, Path]) -> tuple[Path, Path]:
    beside = image.with_suffix(".txt")
    return labels_folder_of[image.parent] / beside.name, beside


def _in_different_splits(label_file: Path, image: Path) -> bool:
    """Tells whether two files are in different splits, going by the two folders that each lies in."""
    label_split = split_around(label_file)
    image_split = split_around(image)
    return label_split is not None and image_split is not None and label_split != image_split


def _read_splits(
    splits: dict[str, list[Path]], label_files: set[Path], config: YoloConfig, builder: RecordBuilder
) -> Dataset:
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

    note_poses_read_as_polygons([record for records in records_of.values() for record in records], config, builder)
    names = config.names
    if not names:
        names = _numbered_class_names(records_of)
        builder.add_fault(config.file, "", "no data.yaml or classes.txt names the classes", "they are numbered")
    class_ids = np.array(sorted(names), np.int64)
    for split, records in records_of.items():
        records_of[split] = [replace(record, labels=class_ids.searchsorted(record.labels) + 1) for record in records]
    return Dataset(make_labels(names, config.keypoint_names), records_of, builder.faults, config.flip)


def _numbered_class_names(records_of: dict[str, list[Record]]) -> dict[int, str]:
    used = set()
    for records in records_of.values():
        for record in records:
            used.update(record.labels.tolist())
    return {index: f"class_{index}" for index in used}


def _without_unlabelled_folders(
    images: list[Path], label_file_of: dict[Path, Path], builder: RecordBuilder
) -> list[Path]:
    """Folders that nobody has labelled would teach that their objects are background."""
    folders = {image.parent for image in images}
    labelled_folders = {image.parent for image in images if image in label_file_of}
    for folder in sorted(folders - labelled_folders):
        cause = "none of its images has a label file (an empty one marks background)"
        builder.add_fault(folder, "", cause, "left out")
    return [image for image in images if image.parent in labelled_folders]


def _read_records(
    images: list[Path], label_file_of: dict[Path, Path], config: YoloConfig, builder: RecordBuilder
) -> list[Record]:
    """Gives records with YOLO's class indices as labels. An image without a label file is background."""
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
