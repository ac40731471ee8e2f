"""YOLO: one text file for each picture, with a box, a polygon or a pose on each line, in fractions of its size."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import ZooError
from .classes import make_labels
from .file_search import (
    PictureSearch,
    dataset_root,
    files_in,
    find_ignoring_case,
    image_ids_from_paths,
    pictures_in,
    with_suffix,
)
from .record_builder import Annotation, RecordBuilder
from .records import Dataset, Record
from .splits import SPLIT_WORDS, split_of
from .text import UnreadableError, name_key, read_lines, read_list, to_number
from .yolo_config import YoloConfig, find_data_yaml, is_names_file, read_data_yaml, read_names_file

MAX_FRACTION = 2  # beyond it a coordinate must be in pixels or per cent
README_OR_LICENCE = re.compile(r"readme|licen[cs]e", re.IGNORECASE)


def read_from_yaml(file: Path, search: PictureSearch) -> Dataset:
    """The splits that a data.yaml names."""
    config = read_data_yaml(file)
    if not config.sources:
        return _read_folder_with_config(file.parent, config, search)
    builder = _make_builder(config)
    label_files: set[Path] = set()
    splits: dict[str, list[Path]] = {}
    for split, sources in config.sources.items():
        if split != "train" and sources == config.sources.get("train"):
            builder.add_fault(file, split, "names the training pictures", "split not used")
            continue
        splits[split] = []
        for source in sources:
            path = config.resolve(source)
            if path is None:
                builder.add_fault(file, split, f"{source!r} was not found", "left out")
            elif path.is_dir():
                splits[split] += _find_pictures(path, search, split)
                label_files.update(_find_label_files(path))
            else:
                search_near_list = replace(search, root=dataset_root(path.parent))
                splits[split] += _listed_pictures(path, search_near_list, builder)
    return _read_splits(splits, label_files, config, builder)


def read_folder(folder: Path, search: PictureSearch) -> Dataset | None:
    """A whole data set without a data.yaml, or one split's folder. None if it has no label files."""
    if not _find_label_files(folder):
        return None
    return _read_folder_with_config(folder, _nearest_config(folder), search)


def read_file(file: Path, search: PictureSearch) -> Dataset:
    """A list of pictures."""
    config = _nearest_config(file.parent)
    builder = _make_builder(config)
    pictures = _listed_pictures(file, search, builder)
    return _read_splits({"train": pictures}, set(), config, builder)


def _make_builder(config: YoloConfig) -> RecordBuilder:
    return RecordBuilder(len(config.keypoint_names), config.sigmas)


def _nearest_config(folder: Path) -> YoloConfig:
    """The nearest class names: in the folder, beside its labels, or up to two folders above."""
    own_files = files_in(folder) + files_in(_labels_folder_for(folder))
    own_names_files = [path for path in own_files if is_names_file(path)]
    for place in (folder, *folder.parents[:2]):
        data_yaml = find_data_yaml(place)
        if data_yaml:
            return read_data_yaml(data_yaml)
        names_files = own_names_files
        if not names_files:
            names_files = [path for path in sorted(place.iterdir()) if is_names_file(path)]
        if names_files:
            return _read_longest_names_file(names_files)
    return YoloConfig(folder, {})


def _read_longest_names_file(files: list[Path]) -> YoloConfig:
    """labelImg adds names as it meets them, so one list may be the start of another."""
    configs = [read_names_file(file) for file in files]
    longest = max(configs, key=lambda config: len(config.names))
    for config in configs:
        if any(longest.names.get(index) != name for index, name in config.names.items()):
            raise ZooError(f"{config.file} and {longest.file} give the classes different numbers.")
    return longest


def _read_folder_with_config(folder: Path, config: YoloConfig, search: PictureSearch) -> Dataset:
    """Splits are those of lists such as train.txt, or else those that the folders' names give."""
    builder = _make_builder(config)
    splits: dict[str, list[Path]] = defaultdict(list)
    lists = [path for path in with_suffix(sorted(folder.iterdir()), ".txt") if path.stem.lower() in SPLIT_WORDS]
    pictures = _find_pictures(folder, search, split_of(Path(folder.name)))
    picture_stems = {path.stem for path in pictures}
    for path in lists:
        name = path.stem.lower()
        if path.stem not in picture_stems and name != "trainval":
            splits[SPLIT_WORDS[name]] += _listed_pictures(path, search, builder)
    if splits:
        return _read_splits(splits, set(), config, builder)

    roots = [path for path in (search.images, folder, _images_folder_for(folder)) if path]
    for picture in pictures:
        root = next(path for path in roots if picture.is_relative_to(path))
        split = split_of(picture.parent.relative_to(root)) or "train"
        splits[split].append(picture)
    return _read_splits(splits, set(_find_label_files(folder)), config, builder)


def _labels_folder_for(folder: Path) -> Path:
    return _replace_folder_name(folder, "images", "labels")


def _images_folder_for(folder: Path) -> Path:
    return _replace_folder_name(folder, "labels", "images")


def _replace_folder_name(path: Path, old: str, new: str) -> Path:
    """The folder that has `new` where this has its last `old`, if there is one. Otherwise the path itself."""
    parts = list(path.parts)
    for index in reversed(range(len(parts))):
        if parts[index].lower() == old:
            parts[index] = new
            return find_ignoring_case(Path(*parts)) or path
    return path


def _find_pictures(folder: Path, search: PictureSearch, split: str | None) -> list[Path]:
    if not search.images:
        return pictures_in(folder) or pictures_in(_images_folder_for(folder))
    pictures = pictures_in(search.images)
    if not split:
        return pictures
    in_split = [path for path in pictures if split_of(path.parent.relative_to(search.images)) == split]
    return in_split or pictures


def _find_label_files(folder: Path) -> list[Path]:
    for place in (_labels_folder_for(folder), folder):
        text_files = with_suffix(files_in(place), ".txt")
        files = [path for path in text_files if not is_names_file(path) and not README_OR_LICENCE.match(path.name)]
        if files:
            return files
    return []


def _listed_pictures(file: Path, search: PictureSearch, builder: RecordBuilder) -> list[Path]:
    entries = read_list(file)
    wanted = [[name] for name in entries]
    located = search.locate(wanted, file.parent, split_of(Path(file.name)))
    pictures = []
    for line, path_or_reason in zip(entries.values(), located, strict=True):
        if isinstance(path_or_reason, Path):
            pictures.append(path_or_reason)
        else:
            builder.add_fault(file, f"line {line}", path_or_reason, "picture skipped")
    return list(dict.fromkeys(pictures))


def _pair_with_label_files(pictures: list[Path], label_files: set[Path], builder: RecordBuilder) -> dict[Path, Path]:
    """Each picture's label file: under `labels` for `images`, or beside it, or else the only one of its name."""
    picture_folders = {picture.parent for picture in pictures}
    labels_folder_of = {folder: _labels_folder_for(folder) for folder in picture_folders}
    nearby_files = []
    for folder in {*picture_folders, *labels_folder_of.values()}:
        nearby_files += with_suffix(folder.iterdir(), ".txt")
    known_files = {name_key(path): path for path in (*nearby_files, *label_files)}

    label_file_of = {}
    unpaired_pictures = defaultdict(list)
    for picture in pictures:
        beside = picture.with_suffix(".txt")
        under_labels = labels_folder_of[picture.parent] / beside.name
        label_file = known_files.get(name_key(under_labels)) or known_files.get(name_key(beside))
        if label_file:
            label_file_of[picture] = label_file
        else:
            unpaired_pictures[name_key(picture.stem)].append(picture)

    unpaired_files = defaultdict(list)
    for file in sorted(label_files - set(label_file_of.values())):
        unpaired_files[name_key(file.stem)].append(file)
    for stem, files in unpaired_files.items():
        namesakes = unpaired_pictures[stem]
        if len(files) == 1 and len(namesakes) == 1 and not _in_different_splits(files[0], namesakes[0]):
            label_file_of[namesakes[0]] = files[0]
        elif stem not in SPLIT_WORDS:
            for file in files:
                cause = "no picture goes with it (--images says where the pictures are)"
                builder.add_fault(file, "", cause, "not read")
    return label_file_of


def _in_different_splits(label_file: Path, picture: Path) -> bool:
    """Going by the two folders that each lies in."""
    label_split = split_of(Path(*label_file.parts[-3:-1]))
    picture_split = split_of(Path(*picture.parts[-3:-1]))
    return label_split is not None and picture_split is not None and label_split != picture_split


def _read_splits(
    splits: dict[str, list[Path]], label_files: set[Path], config: YoloConfig, builder: RecordBuilder
) -> Dataset:
    all_pictures = []
    for pictures in splits.values():
        all_pictures += pictures
    label_file_of = _pair_with_label_files(all_pictures, label_files, builder)
    if all_pictures and not label_file_of:
        raise ZooError(f"{config.file}: no picture has a label file. For images/a.jpg that would be labels/a.txt.")
    records_of = {}
    for split, pictures in splits.items():
        labelled = _without_unlabelled_folders(pictures, label_file_of, builder)
        records_of[split] = _read_records(labelled, label_file_of, config, builder)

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
    pictures: list[Path], label_file_of: dict[Path, Path], builder: RecordBuilder
) -> list[Path]:
    """Folders that nobody has labelled would teach that their objects are background."""
    folders = {picture.parent for picture in pictures}
    labelled_folders = {picture.parent for picture in pictures if picture in label_file_of}
    for folder in sorted(folders - labelled_folders):
        cause = "none of its pictures has a label file (an empty one marks background)"
        builder.add_fault(folder, "", cause, "left out")
    return [picture for picture in pictures if picture.parent in labelled_folders]


def _read_records(
    pictures: list[Path], label_file_of: dict[Path, Path], config: YoloConfig, builder: RecordBuilder
) -> list[Record]:
    """With YOLO's class indices as labels. A picture without a label file is background."""
    records = []
    for picture, image_id in zip(pictures, image_ids_from_paths(pictures), strict=True):
        file = label_file_of.get(picture, picture)
        try:
            lines = read_lines(file) if picture in label_file_of else []
        except UnreadableError as error:
            builder.add_fault(file, "", error.cause, "picture skipped")
            continue
        size = builder.picture_size(picture, "", picture)
        if size:
            annotations = _read_annotations(file, lines, size, config, builder)
            records.append(builder.make_record(file, picture, image_id, size, annotations))
    return records


def _read_annotations(
    file: Path, lines: list[str], size: tuple[int, int], config: YoloConfig, builder: RecordBuilder
) -> list[Annotation]:
    annotations = []
    for line_number, line in enumerate(lines, 1):
        values = _numbers_in_line(line)
        if not values:
            continue
        place = f"line {line_number}"
        try:
            annotations.append(_read_annotation(place, np.array(values), size, config))
        except ZooError as error:
            builder.add_fault(file, place, error, "object skipped")
    return annotations


def _numbers_in_line(line: str) -> list[float]:
    line = line.partition("#")[0].strip()
    # Commas are decimal marks in a line that has other separators and no points.
    if "." not in line and re.search(r"\d[\s;]+-?\d", line):
        line = line.replace(",", ".")
    return [to_number(field) for field in re.findall(r"[^\s,;]+", line)]


def _read_annotation(place: str, values: np.ndarray, size: tuple[int, int], config: YoloConfig) -> Annotation:
    """`values` are one line's numbers: the class, then a box, a polygon, or a box and its keypoints."""
    if not np.isfinite(values).all():
        raise ZooError("holds something that is not a finite number")
    class_index = _checked_class_index(float(values[0]), config)
    height, width = size
    scale = np.array([width, height])

    coordinates = values[1:]
    keypoints = None
    if config.keypoint_names and len(coordinates) > 5:
        expected = 5 + len(config.keypoint_names) * config.keypoint_size
        if len(values) != expected:
            raise ZooError(f"has {len(values)} numbers, but kpt_shape calls for {expected}")
        keypoints = _read_keypoints(coordinates[4:], config.keypoint_size, scale)
        coordinates = coordinates[:4]
    elif _looks_like_pose(coordinates):
        count = (len(coordinates) - 4) // 3
        raise ZooError(f"looks like a pose, which needs a data.yaml with kpt_shape: [{count}, 3]")
    elif len(coordinates) == 5:  # a score or a track's number follows the box
        coordinates = coordinates[:4]

    if len(coordinates) < 4 or len(coordinates) % 2 != 0:
        raise ZooError(f"has {len(values)} numbers, which make neither a box nor a polygon")
    largest = np.abs(coordinates).max()
    if largest > MAX_FRACTION:
        raise ZooError(f"{largest:g} is not a fraction of the picture's size")
    points = coordinates.reshape(-1, 2) * scale
    if len(points) > 2:
        polygon = points.ravel().tolist()
        return Annotation(place, class_index, box=None, segmentation=[polygon])
    centre, sides = points
    x1, y1 = centre - sides / 2
    x2, y2 = centre + sides / 2
    return Annotation(place, class_index, box=[x1, y1, x2, y2], keypoints=keypoints)


def _checked_class_index(index: float, config: YoloConfig) -> int:
    is_index = index.is_integer() and 0 <= index < 2**31
    if not config.names:
        if not is_index:
            raise ZooError(f"there is no class {index:g}")
    elif not is_index or index not in config.names:
        raise ZooError(f"there is no class {index:g} in {config.file.name}")
    return int(index)


def _looks_like_pose(coordinates: np.ndarray) -> bool:
    """Whether a box is followed by triples of x, y and a visibility of 0, 1 or 2, with at least one 2."""
    after_box = coordinates[4:]
    if len(after_box) == 0 or len(after_box) % 3 != 0:
        return False
    visibilities = after_box[2::3]
    return 2 in visibilities and bool(np.isin(visibilities, (0, 1, 2)).all())


def _read_keypoints(values: np.ndarray, keypoint_size: int, scale: np.ndarray) -> np.ndarray:
    """[K, 3] in pixels. Where no visibility is given, a keypoint at 0, 0 or below 0 is not labelled."""
    points = values.reshape(-1, keypoint_size)
    positions = points[:, :2]
    if keypoint_size == 3:
        visibilities = points[:, 2]
    else:
        labelled = (positions >= 0).all(1) & positions.any(1)
        visibilities = np.where(labelled, 2, 0)
    return np.column_stack([positions * scale, visibilities])
