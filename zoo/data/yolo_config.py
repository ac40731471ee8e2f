"""A YOLO dataset's configuration: data.yaml, or a file of class names."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from ..errors import ZooError
from ..text import plural
from ..text_files import UnreadableError, read_json, read_lines, read_yaml
from .classes import MAX_KEYPOINTS, checked_sigmas, flip_from_names
from .file_search import find_ignoring_case, path_parts, with_suffix
from .splits import SPLIT_WORDS, split_of
from .values import name_key, tidy_name, to_number

NAME_FILES = ("classes.txt", "_classes.txt", "_darknet.labels")
MAX_UNNAMED_CLASSES = 100_000


@dataclass(frozen=True)
class YoloConfig:
    file: Path
    names: dict[int, str]
    root: str = ""
    sources: dict[str, list[str]] = field(default_factory=dict)  # each split's folders and lists, as written
    keypoint_names: tuple[str, ...] = ()
    keypoint_size: int = 3  # x, y and perhaps visibility
    flip: tuple[int, ...] | None = None
    sigmas: tuple[float, ...] | None = None

    def resolve(self, source: str) -> Path | None:
        """Find the folder or list meant by a path that may come from another machine."""
        folder = self.file.parent
        root = folder / self.root.replace("\\", "/")
        parts = path_parts(source)
        candidates = []
        # Roboflow writes `../train/images` for a folder beside the file.
        if parts and parts[0] == "..":
            without_dots = [part for part in parts if part != ".."]
            candidates.append(root.joinpath(*without_dots))
        as_written = source.strip().replace("\\", "/")
        candidates += [root / as_written, folder / as_written]
        # Then ever shorter tails of the path, but none that has lost the name of its split.
        ends_with_split = split_of(Path(*parts[-2:])) is not None
        for start in range(len(parts)):
            tail = Path(*parts[start:])
            if split_of(tail) or not ends_with_split:
                candidates.append(folder / tail)

        for candidate in candidates:
            path = find_ignoring_case(candidate)
            if path:
                return path
        return None


def is_names_file(path: Path) -> bool:
    return path.name.lower() in NAME_FILES or path.suffix.lower() == ".names"


def data_yaml_candidates(folder: Path) -> list[Path]:
    """Return the folder's data.yaml, or else its YAML files that list classes."""
    visible = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
    yaml_files = with_suffix(visible, ".yaml", ".yml")
    data_yamls = [path for path in yaml_files if path.stem.lower() == "data"]
    return data_yamls or [path for path in yaml_files if _lists_classes(path)]


def find_data_yaml(folder: Path) -> Path | None:
    """Return the folder's data.yaml, or its one other YAML file that lists classes."""
    files = data_yaml_candidates(folder)
    if len(files) > 1:
        raise ZooError(f"{files[0]} and {files[1]} could each describe the data. Name the one that you mean.")
    return files[0] if files else None


def _lists_classes(file: Path) -> bool:
    try:
        return "names" in read_yaml(file, yaml.BaseLoader)
    except ZooError:
        return False


def read_names_file(file: Path) -> YoloConfig:
    """Read one class name from each line. Only trailing lines may be blank, since others would shift the classes."""
    lines = read_lines(file)
    while lines and not lines[-1]:
        lines.pop()
    if not lines:
        raise ZooError(f"{file}: is empty. It should hold one class name on each line.")
    if "" in lines:
        line_number = lines.index("") + 1
        raise ZooError(f"{file}, line {line_number}: blank, so the classes after it are unclear. Remove or name it.")
    names = {index: tidy_name(line) for index, line in enumerate(lines)}
    numbered = _label_studio_class_ids(file.with_name("notes.json"))
    has_same_names = sorted(numbered.values()) == sorted(names.values())
    return YoloConfig(file, numbered if has_same_names else names)


def _label_studio_class_ids(file: Path) -> dict[int, str]:
    # Its label files use the ids in notes.json, which its classes.txt need not follow.
    with suppress(UnreadableError, KeyError, TypeError, ValueError):
        return {int(category["id"]): tidy_name(category["name"]) for category in read_json(file)["categories"]}
    return {}


def read_data_yaml(file: Path) -> YoloConfig:
    """Read the class names, the splits and any keypoint settings of a data.yaml."""
    # BaseLoader keeps every value as text, so a class called `no` does not become False.
    document = {name_key(key): value for key, value in read_yaml(file, yaml.BaseLoader).items()}
    _check_numbered_once(file)
    root = str(document.get("path", ""))
    config = YoloConfig(file, _class_names(file, document), root, _split_sources(document))
    if not document.get("kpt_shape"):
        return config

    shape = _whole_numbers(document["kpt_shape"])
    is_valid_shape = len(shape) == 2 and 0 < shape[0] <= MAX_KEYPOINTS and shape[1] in (2, 3)
    if not is_valid_shape:
        raise ZooError(f"{file}: kpt_shape must be [keypoints, 2 or 3], with at most {MAX_KEYPOINTS} keypoints.")
    count, keypoint_size = shape
    keypoint_names = _keypoint_names(document, count)
    flip = _keypoint_flip(file, document, keypoint_names)
    sigmas = checked_sigmas(file, document.get("kpt_oks_sigmas"), count)
    return replace(config, keypoint_names=keypoint_names, keypoint_size=keypoint_size, flip=flip, sigmas=sigmas)


def _check_numbered_once(file: Path) -> None:
    # A YAML parser keeps the last of two equal keys, and says nothing.
    root: Any = yaml.compose(file.read_bytes(), yaml.BaseLoader)
    for key, node in root.value:
        if name_key(key.value) == "names" and isinstance(node, yaml.MappingNode):
            seen = set()
            for number, _ in node.value:
                if to_number(number.value) in seen and str(number.value).isdecimal():
                    raise ZooError(f"{file}, line {number.start_mark.line + 1}: class {number.value} is named twice.")
                seen.add(to_number(number.value))


def _split_sources(document: dict[str, Any]) -> dict[str, list[str]]:
    sources = {}
    for key, value in document.items():
        if key in SPLIT_WORDS and value not in ("", "null", "~", "None"):
            paths = value if isinstance(value, list) else [value]
            sources[SPLIT_WORDS[key]] = [str(path) for path in paths]
    return sources


def _keypoint_names(document: dict[str, Any], count: int) -> tuple[str, ...]:
    names = document.get("kpt_names")
    if isinstance(names, dict):  # a list for each class, of which the first serves for all
        names = next(iter(names.values()), None)
    if not isinstance(names, list) or len(names) != count:
        names = [f"keypoint_{index}" for index in range(count)]
    return tuple(tidy_name(name) for name in names)


def _keypoint_flip(file: Path, document: dict[str, Any], keypoint_names: tuple[str, ...]) -> tuple[int, ...] | None:
    if not document.get("flip_idx"):
        return flip_from_names(keypoint_names)
    flip = _whole_numbers(document["flip_idx"])
    in_order = list(range(len(keypoint_names)))
    if sorted(flip) != in_order:
        raise ZooError(f"{file}: flip_idx must hold each number from 0 to {len(keypoint_names) - 1} once.")
    # Roboflow writes 0, 1, 2, … when it knows of no pairs.
    if flip == in_order:
        return flip_from_names(keypoint_names)
    return tuple(flip)


def _class_names(file: Path, document: dict[str, Any]) -> dict[int, str]:
    """Return the class names by index, from a list or a mapping in `names`, or as placeholders from `nc` alone."""
    names = document.get("names")
    counts = _whole_numbers([document.get("nc")])
    stated_count = counts[0] if counts else None
    if not names and stated_count is not None and stated_count <= MAX_UNNAMED_CLASSES:
        return {index: f"class_{index}" for index in range(stated_count)}

    if isinstance(names, list):
        names = dict(enumerate(names))
    elif not isinstance(names, dict):
        names = {}
    ids = _whole_numbers(list(names))
    all_named = all(isinstance(name, str) and name != "" for name in names.values())
    if not ids or not all_named:
        raise ZooError(f"{file}: 'names' must list the classes, as in names: [cat, dog], or number them from 0.")
    if stated_count is not None and stated_count != len(names):
        raise ZooError(f"{file}: nc is {stated_count}, but 'names' lists {plural(len(names), 'class', 'classes')}.")
    return {class_id: tidy_name(name) for class_id, name in zip(ids, names.values(), strict=True)}


def _whole_numbers(values: Any) -> list[int]:
    """Convert a list to integers. Return an empty list unless all values are whole and not negative."""
    if not isinstance(values, list):
        return []
    numbers = [to_number(value) for value in values]
    if not all(number >= 0 and number.is_integer() for number in numbers):
        return []
    return [int(number) for number in numbers]
