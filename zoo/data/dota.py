"""DOTA: one text file for each image, with four corners in pixels, a class and a difficult flag on each line."""

import math
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import shapely

from ..errors import ZooError
from ..text import plural
from ..text_files import UnreadableError, read_lines
from .drawn_shapes import RawSample, Shape, Size, build_dataset
from .file_search import data_files, image_ids_from_paths, with_suffix
from .pairing import ImageQuery
from .record_builder import MAX_FRACTION, RecordBuilder
from .records import Dataset
from .source import Source, start_of
from .splits import split_of
from .values import to_number

LABEL_FOLDER = re.compile(r"labeltxt|annfiles", re.IGNORECASE)  # as DOTA and mmrotate name it
HEADER_OR_COMMENT = re.compile(r"#|[a-z][a-z_ ]*:", re.IGNORECASE)  # such as imagesource:GoogleEarth
ONLY_NUMBERS = re.compile(r"[-+.,;e\d\s]+(#.*)?")
FLAGS = (0, 1, 2)  # the tools that cut DOTA into tiles write 2 for an object that was cut
SAMPLED_FILES = 9  # that decide a folder's format
SAMPLED_LINES = 5  # of each


def detect(source: Source) -> list[Path]:
    """Return the text files of the folders in which files with DOTA's rows outnumber those of other numbers."""
    files = source.with_suffix(".txt")
    if source.is_file and source.with_suffix(".yaml", ".yml"):
        folders = folders_beside_yaml(source.path.parent)
        files = [file for folder in folders for file in with_suffix(data_files(folder), ".txt")]
    by_folder = defaultdict(list)
    for file in files:
        by_folder[file.parent].append(file)

    in_format, without_rows = set(), set()
    for folder, folder_files in by_folder.items():
        samples = list(islice(filter(None, map(_first_lines, folder_files)), SAMPLED_FILES))
        others = [lines for lines in samples if not _has_dota_row(lines, folder)]
        num_rivals = sum(bool(ONLY_NUMBERS.fullmatch(lines[0])) for lines in others)
        # In DOTA's own folder, a file of neither kind is a faulty one.
        num_own = len(samples) - (num_rivals if LABEL_FOLDER.search(folder.name) else len(others))
        if num_own > num_rivals:
            in_format.add(folder)
        elif not samples:
            without_rows.add(folder)
    folders_to_read = in_format | without_rows if in_format else set()
    return [file for file in files if file.parent in folders_to_read]


def folders_beside_yaml(folder: Path) -> list[Path]:
    """Return the labelTxt folders that a data.yaml in `folder` stands for, as in Roboflow's export for YOLOv5 OBB."""

    def named(name: str) -> list[Path]:
        return sorted([*folder.glob(name), *folder.glob(f"*/{name}")])

    return [] if named("labels") else named("labelTxt")


def _first_lines(file: Path) -> list[str]:
    """Return a file's first lines after any header."""
    text = start_of(file).lstrip(b"\xef\xbb\xbf\xff\xfe").decode("latin-1")  # without a byte order mark
    lines = (line.strip() for line in text.splitlines())
    return [line for line in lines if line and not HEADER_OR_COMMENT.match(line)][:SAMPLED_LINES]


def _has_dota_row(lines: list[str], folder: Path) -> bool:
    return any(_is_dota_row(line.split(), folder) for line in lines)


def _is_dota_row(fields: list[str], folder: Path) -> bool:
    """Return whether a name follows eight numbers. A number in its place needs DOTA's folder, or it could be YOLO."""
    numbers = np.array([to_number(field) for field in fields[:9]])
    if len(numbers) < 9 or np.isnan(numbers[:8]).any():
        return False
    if np.isnan(numbers[8]):
        return not fields[8].startswith("#")
    return bool(LABEL_FOLDER.search(folder.name) and numbers[1:8].max() > MAX_FRACTION)


def read(files: list[Path], source: Source) -> Dataset:
    """Read the files, with the splits in their folders' names. An empty file marks an image without objects."""
    builder = RecordBuilder()
    samples = []
    pairs = _pair_with_images(files, source)
    for (file, image), image_id in zip(pairs.items(), image_ids_from_paths(list(pairs)), strict=True):
        if isinstance(image, str):
            builder.add_fault(file, "", image, "image skipped")
            continue
        try:
            lines = read_lines(file)
        except UnreadableError as error:
            builder.add_fault(file, "", error.cause, "image skipped")
            continue
        numbered = [(f"line {number}", line) for number, line in enumerate(lines, 1)]
        entries = [(place, line) for place, line in numbered if line and not HEADER_OR_COMMENT.match(line)]
        samples.append(RawSample(file, "", image_id, [], entries, image=image))
    dataset = build_dataset(samples, partial(_read_shape, names=_names_with_spaces(files)), source.search, builder)

    test = dataset.splits.get("test")
    if test and not any(len(record.labels) for record in test):  # mmrotate writes empty files for unlabelled images
        builder.add_fault(source.path, "", "its test split has no objects", "split not used")
        return replace(dataset, splits=dataset.splits | {"test": []})
    return dataset


def _pair_with_images(files: list[Path], source: Source) -> dict[Path, Path | str]:
    """Return each label file's image, or the reason that it has none. Other text, such as a readme, is left out."""
    queries = []
    for file in files:
        split = split_of(file.parent.relative_to(source.search.root))
        queries.append(ImageQuery([file.with_suffix("").as_posix()], file.parent, split, file))
    image_of: dict[Path, Path | str] = {}
    file_of: dict[Path, Path] = {}
    for file, pair in zip(files, source.search.pair(queries), strict=True):
        if isinstance(pair.image, Path):
            first = file_of.setdefault(pair.image, file)
            if first != file:  # as with DOTA's versions 1.0 and 1.5
                raise ZooError(
                    f"{first} and {file} are both for {pair.image.name}. Name the folder of labels that you mean."
                )
        if pair.candidates or _has_dota_row(_first_lines(file), file.parent):
            image_of[file] = pair.image
    return image_of


def _names_with_spaces(files: list[Path]) -> dict[str, str]:
    """Return the names in any classes.txt beside the folders of labels, by their spelling with hyphens for spaces."""
    names: set[str] = set()
    for path in filter(Path.is_file, {file.parent.parent / "classes.txt" for file in files}):
        with suppress(UnreadableError):  # the labels are whole without it
            names.update(read_lines(path))
    spellings = {"-".join(name.split()): name for name in sorted(names)}
    return {spelling: name for spelling, name in spellings.items() if spelling not in names}


def _read_shape(line: str, size: Size, names: dict[str, str]) -> list[Shape]:
    """Read the corners, a class whose name may have spaces, and the flag if there is one."""
    fields = line.split()
    if len(fields) < 9:
        raise ValueError(
            f"it has {plural(len(fields), 'field')}, and needs eight coordinates and a class between spaces"
        )
    corners = np.array([to_number(field) for field in fields[:8]]).reshape(4, 2)
    if not np.isfinite(corners).all():
        raise ValueError("its first eight fields are not all finite numbers")
    words = fields[8:]
    flag = to_number(words[-1]) if len(words) > 1 else math.nan
    if flag in FLAGS:
        words.pop()
    elif flag < 1:  # such as a score. A larger number may end a name, as in Boeing 737.
        raise ValueError(f"its difficult flag is {words[-1]}, and not 0, 1 or 2")
    is_difficult = flag in FLAGS[1:]
    name = " ".join(words)
    return [Shape("outline", names.get(name, name), _untangled(corners), crowd=is_difficult, is_rotated_box=True)]


def _untangled(corners: np.ndarray) -> np.ndarray:
    """Sort corners [4, 2] around their centre if the sides cross, as they do for corners in reading order."""
    if shapely.is_simple(shapely.linearrings(corners)):
        return corners
    x, y = (corners - corners.mean(0)).T
    return corners[np.arctan2(y, x).argsort()]
