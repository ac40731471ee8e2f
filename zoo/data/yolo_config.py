"""What a YOLO data set says about itself: data.yaml, or a file of class names."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..catalogue.yaml_files import read_yaml_as_text
from ..errors import ZooError
from .building import number
from .classes import checked_sigmas, flip_from_names
from .coco import MAX_KEYPOINTS
from .finding import on_disk, parts_of, with_suffix
from .splits import WORDS, split_of
from .text import fold, read_lines, tidy

NAME_FILES = ("classes.txt", "_classes.txt", "_darknet.labels")


@dataclass(frozen=True)
class Config:
    file: Path
    names: dict[int, str]
    root: str = ""
    sources: dict[str, list[str]] = field(default_factory=dict)  # each split's folders and lists, as written
    keypoint_names: tuple[str, ...] = ()
    keypoint_size: int = 3  # x, y and perhaps visibility
    flip: tuple[int, ...] | None = None
    sigmas: tuple[float, ...] | None = None

    def resolve(self, source: str) -> Path | None:
        """The folder or list meant by a path that may come from another machine."""
        home, parts = self.file.parent, parts_of(source)
        root = home / self.root.replace("\\", "/")
        # Roboflow writes `../train/images` for a folder beside the file.
        choices = [root.joinpath(*(p for p in parts if p != ".."))] if parts[:1] == [".."] else []
        choices += [base / source.strip().replace("\\", "/") for base in (root, home)]
        tails = (Path(*parts[start:]) for start in range(len(parts)))
        choices += [home / tail for tail in tails if split_of(tail) or not split_of(Path(*parts[-2:]))]
        return next(filter(None, map(on_disk, choices)), None)


def is_names_file(path: Path) -> bool:
    return path.name.lower() in NAME_FILES or path.suffix.lower() == ".names"


def find_data_file(folder: Path) -> Path | None:
    """The folder's data.yaml, or its one other YAML file that lists classes."""
    files = [path for path in with_suffix(sorted(folder.iterdir()), ".yaml", ".yml") if path.name[0] != "."]
    files = [path for path in files if path.stem.lower() == "data"] or list(filter(_lists_classes, files))
    if len(files) > 1:
        raise ZooError(f"{files[0]} and {files[1]} could each describe the data. Name the one that you mean.")
    return files[0] if files else None


def _lists_classes(file: Path) -> bool:
    try:
        return "names" in read_yaml_as_text(file)
    except ZooError:
        return False


def read_names(file: Path) -> Config:
    """One name on each line. Blank lines at the end are nothing, but earlier ones would shift the classes."""
    lines = read_lines(file)
    while lines and not lines[-1]:
        lines.pop()
    if not lines:
        raise ZooError(f"{file}: is empty. It should hold one class name on each line.")
    if "" in lines:
        raise ZooError(
            f"{file}, line {lines.index('') + 1}: blank, so the classes after it are unclear. Remove or name it."
        )
    return Config(file, dict(enumerate(map(tidy, lines))))


def read_data_file(file: Path) -> Config:
    document = {fold(key): value for key, value in read_yaml_as_text(file).items()}
    sources: dict[str, list[str]] = {}
    for key, value in document.items():
        if key in WORDS and value not in ("", "null", "~", "None"):
            sources[WORDS[key]] = [str(source) for source in (value if isinstance(value, list) else [value])]
    config = Config(file, _names(file, document), str(document.get("path", "")), sources)
    if not document.get("kpt_shape"):
        return config

    shape = _whole_numbers(document["kpt_shape"])
    if len(shape) != 2 or not 0 < shape[0] <= MAX_KEYPOINTS or shape[1] not in (2, 3):
        raise ZooError(f"{file}: kpt_shape must be [keypoints, 2 or 3], with at most {MAX_KEYPOINTS} keypoints.")
    count, names = shape[0], document.get("kpt_names")
    names = next(iter(names.values()), None) if isinstance(names, dict) else names
    if not isinstance(names, list) or len(names) != count:
        names = [f"keypoint_{index}" for index in range(count)]
    joints = tuple(map(tidy, names))
    flip = _whole_numbers(document.get("flip_idx"))
    if document.get("flip_idx") and sorted(flip) != list(range(count)):
        raise ZooError(f"{file}: flip_idx must hold each number from 0 to {count - 1} once.")
    # Roboflow writes 0, 1, 2, … when it knows of no pairs.
    pairs = tuple(flip) if flip != sorted(flip) else flip_from_names(joints)
    sigmas = checked_sigmas(file, document.get("kpt_oks_sigmas"), count)
    return Config(file, config.names, config.root, sources, joints, shape[1], pairs, sigmas)


def _names(file: Path, document: dict[str, Any]) -> dict[int, str]:
    names, stated = document.get("names"), _whole_numbers([document.get("nc")])
    if not names and stated and stated[0] <= 100_000:
        return {index: f"class_{index}" for index in range(stated[0])}
    names = dict(enumerate(names)) if isinstance(names, list) else names
    ids = _whole_numbers(list(names)) if isinstance(names, dict) else []
    if not ids or not isinstance(names, dict) or not all(name and isinstance(name, str) for name in names.values()):
        raise ZooError(f"{file}: 'names' must list the classes, as in names: [cat, dog], or number them from 0.")
    if stated and stated[0] != len(names):
        raise ZooError(f"{file}: nc is {stated[0]}, but there are {len(names)} names.")
    return dict(zip(ids, map(tidy, names.values()), strict=True))


def _whole_numbers(values: Any) -> list[int]:
    """Empty unless all are whole and not negative."""
    numbers = [number(value) for value in values] if isinstance(values, list) else []
    return [int(value) for value in numbers] if all(value >= 0 and value.is_integer() for value in numbers) else []
