"""YOLO: one text file for each picture, with a box, a polygon or a pose on each line, in fractions of its size."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import ZooError
from .building import Builder, Stated, number, relative_ids
from .classes import make_labels
from .finding import Search, on_disk, pictures_in, top_of, walk, with_suffix
from .records import Dataset, Record
from .splits import WORDS, split_of
from .text import UnreadableError, fold, read_lines, read_list
from .yolo_config import Config, find_data_file, is_names_file, read_data_file, read_names

MAX_FRACTION = 2  # beyond it a coordinate must be in pixels or per cent


def read_described(file: Path, search: Search) -> Dataset:
    """The splits that a data.yaml names."""
    config = read_data_file(file)
    if not config.sources:
        return _read_folder(file.parent, config, search)
    builder, labels = _builder(config), set()
    splits: dict[str, list[Path]] = defaultdict(list)
    for split, sources in config.sources.items():
        if split != "train" and sources == config.sources.get("train"):
            builder.note(file, split, "names the training pictures", "split not used")
            continue
        splits[split] = []
        for source in sources:
            if (path := config.resolve(source)) is None:
                builder.note(file, split, f"{source!r} was not found", "left out")
            elif path.is_dir():
                splits[split] += _pictures(path, search, split)
                labels.update(_label_files(path))
            else:
                splits[split] += _listed(path, replace(search, top=top_of(path.parent)), builder)
    return _read(splits, labels, config, builder)


def read_folder(folder: Path, search: Search) -> Dataset | None:
    """A whole data set without a data.yaml, or one split's folder. None if it has no label files."""
    return _read_folder(folder, _config_near(folder), search) if _label_files(folder) else None


def read_file(file: Path, search: Search) -> Dataset:
    """A list of pictures."""
    config = _config_near(file.parent)
    builder = _builder(config)
    return _read({"train": _listed(file, search, builder)}, set(), config, builder)


def _builder(config: Config) -> Builder:
    return Builder(len(config.keypoint_names), config.sigmas)


def _config_near(folder: Path) -> Config:
    """The nearest class names: in the folder, beside its labels, or up to two folders above."""
    own = [path for path in walk(folder) + walk(_swap(folder, "images", "labels")) if is_names_file(path)]
    for above in (folder, *folder.parents[:2]):
        if data_file := find_data_file(above):
            return read_data_file(data_file)
        if configs := [read_names(path) for path in own or filter(is_names_file, sorted(above.iterdir()))]:
            # labelImg adds names as it meets them, so one list may be the start of another.
            longest = max(configs, key=lambda config: len(config.names))
            for config in configs:
                if not config.names.items() <= longest.names.items():
                    raise ZooError(f"{config.file} and {longest.file} give the classes different numbers.")
            return longest
    return Config(folder, {})


def _read_folder(folder: Path, config: Config, search: Search) -> Dataset:
    builder = _builder(config)
    splits: dict[str, list[Path]] = defaultdict(list)
    lists = [path for path in with_suffix(sorted(folder.iterdir()), ".txt") if path.stem.lower() in WORDS]
    pictures = _pictures(folder, search, split_of(Path(folder.name)))
    stems = {path.stem for path in pictures}
    for path in lists:
        if path.stem not in stems and path.stem.lower() != "trainval":
            splits[WORDS[path.stem.lower()]] += _listed(path, search, builder)
    labels = set() if splits else set(_label_files(folder))
    if not splits:
        homes = [path for path in (search.images, folder, _swap(folder, "labels", "images")) if path]
        for picture in pictures:
            home = next(path for path in homes if picture.is_relative_to(path))
            splits[split_of(picture.parent.relative_to(home)) or "train"].append(picture)
    return _read(splits, labels, config, builder)


def _swap(path: Path, old: str, new: str) -> Path:
    """The folder that has `new` where this has its last `old`, if there is one."""
    for index, part in reversed(list(enumerate(path.parts))):
        if part.lower() == old:
            return on_disk(Path(*path.parts[:index], new, *path.parts[index + 1 :])) or path
    return path


def _pictures(folder: Path, search: Search, split: str | None) -> list[Path]:
    if not search.images:
        return pictures_in(folder) or pictures_in(_swap(folder, "labels", "images"))
    pictures = pictures_in(search.images)
    return [
        path for path in pictures if split and split_of(path.parent.relative_to(search.images)) == split
    ] or pictures


def _label_files(folder: Path) -> list[Path]:
    for place in (_swap(folder, "images", "labels"), folder):
        files = [path for path in with_suffix(walk(place), ".txt") if not is_names_file(path)]
        if files := [path for path in files if not re.match(r"readme|licen[cs]e", path.name, re.IGNORECASE)]:
            return files
    return []


def _listed(file: Path, search: Search, builder: Builder) -> list[Path]:
    entries = read_list(file)
    found = search.locate([[name] for name in entries], file.parent, split_of(Path(file.name)))
    for line, picture in zip(entries.values(), found, strict=True):
        if isinstance(picture, str):
            builder.note(file, f"line {line}", picture, "picture skipped")
    return list(dict.fromkeys(picture for picture in found if isinstance(picture, Path)))


def _pair(pictures: list[Path], labels: set[Path], builder: Builder) -> dict[Path, Path]:
    """Each picture's label file: under `labels` for `images`, or beside it, or else the only one of its name."""
    twins = {home: _swap(home, "images", "labels") for home in {picture.parent for picture in pictures}}
    nearby = [path for folder in {*twins, *twins.values()} for path in with_suffix(folder.iterdir(), ".txt")]
    known = {fold(path): path for path in (*nearby, *labels)}
    pairs, unpaired = {}, defaultdict(list)
    for picture in pictures:
        text = picture.with_suffix(".txt")
        if label := known.get(fold(twins[text.parent] / text.name)) or known.get(fold(text)):
            pairs[picture] = label
        else:
            unpaired[fold(picture.stem)].append(picture)
    spare = defaultdict(list)
    for label in sorted(labels - set(pairs.values())):
        spare[fold(label.stem)].append(label)
    for stem, files in spare.items():
        if len(files) == len(unpaired[stem]) == 1 and _may_pair(files[0], unpaired[stem][0]):
            pairs[unpaired[stem][0]] = files[0]
        elif stem not in WORDS:
            for file in files:
                builder.note(file, "", "no picture goes with it (--images says where the pictures are)", "not read")
    return pairs


def _may_pair(label: Path, picture: Path) -> bool:
    """Not if they lie in different splits."""
    return len({split_of(Path(*path.parts[-3:-1])) for path in (label, picture)} - {None}) < 2


def _read(splits: dict[str, list[Path]], labels: set[Path], config: Config, builder: Builder) -> Dataset:
    pairs = _pair([picture for pictures in splits.values() for picture in pictures], labels, builder)
    if not pairs and any(splits.values()):
        raise ZooError(f"{config.file}: no picture has a label file. For images/a.jpg that would be labels/a.txt.")
    found = {
        split: list(_records(_labelled(pictures, pairs, builder), pairs, config, builder))
        for split, pictures in splits.items()
    }
    names = config.names
    if not names:
        used = {label for records in found.values() for record in records for label in record.labels.tolist()}
        names = {label: f"class_{label}" for label in used}
        builder.note(config.file, "", "no data.yaml or classes.txt names the classes", "they are numbered")
    ids = np.array(sorted(names), np.int64)
    found = {split: [replace(r, labels=ids.searchsorted(r.labels) + 1) for r in rs] for split, rs in found.items()}
    return Dataset(make_labels(names, config.keypoint_names), found, builder.faults, config.flip)


def _labelled(pictures: list[Path], pairs: dict[Path, Path], builder: Builder) -> list[Path]:
    """Without folders that nobody has labelled, which would teach that their objects are background."""
    labelled = {picture.parent for picture in pictures if picture in pairs}
    for folder in sorted({picture.parent for picture in pictures} - labelled):
        builder.note(folder, "", "none of its pictures has a label file (an empty one marks background)", "left out")
    return [picture for picture in pictures if picture.parent in labelled]


def _records(pictures: list[Path], pairs: dict[Path, Path], config: Config, builder: Builder) -> Iterator[Record]:
    """With YOLO's class indices as labels. A picture without a label file is background."""
    for picture, image_id in zip(pictures, relative_ids(pictures), strict=True):
        file = pairs.get(picture, picture)
        try:
            lines = read_lines(file) if picture in pairs else []
        except UnreadableError as error:
            builder.note(file, "", error.cause, "picture skipped")
            continue
        if size := builder.measure(picture, "", picture):
            objects = []
            for position, line in enumerate(lines, 1):
                if values := _numbers(line):
                    try:
                        objects.append(_stated(f"line {position}", np.array(values), size, config))
                    except ZooError as error:
                        builder.note(file, f"line {position}", error, "object skipped")
            yield builder.record(file, picture, image_id, size, objects)


def _numbers(line: str) -> list[float]:
    """Commas are decimal marks in a line that has other separators and no points."""
    line = line.partition("#")[0].strip()
    decimal_commas = "." not in line and re.search(r"\d[\s;]+-?\d", line)
    return [number(field) for field in re.findall(r"[^\s,;]+", line.replace(",", ".") if decimal_commas else line)]


def _stated(place: str, values: np.ndarray, size: tuple[int, int], config: Config) -> Stated:
    index, rest, scale = float(values[0]), values[1:], np.array(size[::-1])
    if not np.isfinite(values).all():
        raise ZooError("holds something that is not a finite number")
    if not index.is_integer() or not 0 <= index < 2**31 or (config.names and index not in config.names):
        raise ZooError(f"there is no class {index:g}" + (f" in {config.file.name}" if config.names else ""))

    count, joints = len(config.keypoint_names), None
    if count and len(rest) > 5:
        if len(rest) != 4 + count * config.keypoint_size:
            raise ZooError(f"has {len(values)} numbers, but kpt_shape calls for {5 + count * config.keypoint_size}")
        points = rest[4:].reshape(count, -1)
        placed = (points[:, :2] >= 0).all(1) & points[:, :2].any(1)
        joints = np.column_stack([points[:, :2] * scale, points[:, 2] if config.keypoint_size == 3 else 2 * placed])
        rest = rest[:4]
    elif len(rest) > 6 and len(rest) % 3 == 1 and 2 in rest[6::3] and np.isin(rest[6::3], (0, 1, 2)).all():
        raise ZooError(f"looks like a pose, which needs a data.yaml with kpt_shape: [{len(rest) // 3 - 1}, 3]")
    elif len(rest) == 5:  # a score or a track's number follows the box
        rest = rest[:4]

    if len(rest) < 4 or len(rest) % 2:
        raise ZooError(f"has {len(values)} numbers, which make neither a box nor a polygon")
    if np.abs(rest).max() > MAX_FRACTION:
        raise ZooError(f"{np.abs(rest).max():g} is not a fraction of the picture's size")
    points = rest.reshape(-1, 2) * scale
    if len(points) > 2:
        return Stated(place, int(index), None, [points.ravel().tolist()])
    centre, half = points[0], points[1] / 2
    return Stated(place, int(index), [*(centre - half), *(centre + half)], keypoints=joints)
