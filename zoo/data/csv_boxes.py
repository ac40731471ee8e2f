"""Boxes in a CSV table with a row for each object, as in DeepForest, Roboflow, TensorFlow and Keras RetinaNet."""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import ZooError
from ..media.images import SUFFIXES
from ..text_files import UnreadableError, read_lines
from .classes import UNNAMED
from .drawn_shapes import RawSample, Shape, Size, build_dataset
from .record_builder import RecordBuilder
from .records import Dataset
from .source import Source, start_of
from .splits import NO_SPLIT_IN_NAME, split_of
from .values import class_name, tidy_name, to_number

DELIMITERS = ",;\t|"
HEADER_LINES = 20  # the header may have a title above it
CORNERS = ("xmin", "ymin", "xmax", "ymax")
EXTRA_CORNERS = ("x3", "y3", "x4", "y4")  # of a rotated box, whose first two are x1, y1 and x2, y2
# The headings of each column, in lower case and without punctuation, the likeliest first.
HEADINGS = {
    "image": ("imagepath", "filename", "filepath", "imagename", "image", "path", "file", "imageid"),
    "xmin": ("xmin", "x1", "left"),
    "ymin": ("ymin", "y1", "top"),
    "xmax": ("xmax", "x2", "right"),
    "ymax": ("ymax", "y2", "bottom"),
    "class": ("class", "classname", "label", "labelname", "category", "species", "name", "classid", "type", "celltype"),
    "height": ("imageheight", "height"),
    "width": ("imagewidth", "width"),
    **{name: (name,) for name in EXTRA_CORNERS},
    "split": ("split", "subset", "set"),
}
WITHOUT_HEADER = {"image": 0, "xmin": 1, "ymin": 2, "xmax": 3, "ymax": 4, "class": 5}  # Keras RetinaNet's
# How the headers of predict's results.csv and counts.csv begin.
PREDICTIONS = re.compile(r"file,(frame,time|(frame,)?(name,score,x1|total))\b")
COLUMNS_NEEDED = "a CSV file needs a column for the image, such as filename, and xmin, ymin, xmax and ymax"

Row = dict[str, str]


class Layout(NamedTuple):
    delimiter: str
    columns: dict[str, int]
    first_row: int  # the index of its line


def detect(source: Source) -> list[Path]:
    """Return the tables that have columns for an image and a box."""
    files = source.with_suffix(".csv", ".tsv")
    tables = []
    for file in files:
        first_lines = start_of(file).decode("ascii", "ignore").splitlines()
        if _find_layout(first_lines):
            tables.append(file)
    return tables


def read(files: list[Path], source: Source) -> Dataset:
    """Read the tables. An image that has only a row without a box is background."""
    builder = RecordBuilder()
    split_of_file = {file: split_of(file.relative_to(source.search.root)) for file in files}
    has_training_file = "train" in split_of_file.values()
    samples: dict[tuple[Path, str | None, str], RawSample] = {}
    for file, split in split_of_file.items():
        if split is None and has_training_file:
            builder.add_fault(file, "", NO_SPLIT_IN_NAME, "not read")
            continue
        for sample in _read_samples(file, split, builder):
            key = file.parent, sample.split, sample.image_names[0]
            samples[key] = _merge(samples[key], sample) if key in samples else sample
    return build_dataset(list(samples.values()), _read_shape, source.search, builder)


def _find_layout(lines: Sequence[str]) -> Layout | None:
    """Find the header line and the delimiter by which it names all the required columns."""
    for index, line in enumerate(lines[:HEADER_LINES]):
        for delimiter in DELIMITERS:
            cells = [cell.strip(' "') for cell in line.split(delimiter)]
            headings = [re.sub(r"[^a-z0-9]", "", cell.lower()) for cell in cells]
            if PREDICTIONS.match(",".join(headings)):
                return None
            columns = _match_columns(headings)
            if {"image", *CORNERS} <= set(columns):
                return Layout(delimiter, columns, index + 1)
            if not any(lines[:index]) and _is_retinanet_row(cells):
                return Layout(delimiter, WITHOUT_HEADER, index)
    return None


def _match_columns(headings: list[str]) -> dict[str, int]:
    """Return the index of each column of `HEADINGS` that is present."""
    columns = {}
    for column, options in HEADINGS.items():
        present = [option for option in options if option in headings]
        if present:
            columns[column] = headings.index(present[0])
    return columns


def _is_retinanet_row(cells: list[str]) -> bool:
    if len(cells) != len(WITHOUT_HEADER) or Path(cells[0]).suffix.lower() not in SUFFIXES:
        return False
    return all(re.fullmatch(r"[-\d.,]*", cell) for cell in cells[1:5])


def _rows(file: Path) -> Iterator[tuple[str, Row]]:
    """Yield each row that is not blank, with its place in the file."""
    lines = read_lines(file, strip=False)
    layout = _find_layout(lines)
    if layout is None:
        raise UnreadableError(file, COLUMNS_NEEDED)
    header = lines[layout.first_row - 1] if layout.first_row else None
    body = ["" if line == header else f"{line}\n" for line in lines[layout.first_row :]]  # joined files repeat it
    table = csv.reader(body, delimiter=layout.delimiter, skipinitialspace=True)
    try:
        for cells in table:
            row = {name: cells[index].strip() if index < len(cells) else "" for name, index in layout.columns.items()}
            if any(row.values()):
                yield f"line {layout.first_row + table.line_num}", row
    except csv.Error as error:
        raise UnreadableError(file, f"line {layout.first_row + table.line_num} is not valid CSV: {error}") from None


def _read_samples(file: Path, split: str | None, builder: RecordBuilder) -> Iterator[RawSample]:
    """Group a table's rows by image. A row's own split column overrides the file's `split`."""
    rows_by_image = defaultdict(list)
    rows_in_file = list(_rows(file))
    if rows_in_file and "class" not in rows_in_file[0][1]:
        builder.add_fault(file, "", "has no column `class` or `label`", f"the class is {UNNAMED!r}")
    for place, row in rows_in_file:
        if row["image"]:
            name = tidy_name(row["image"]).replace("\\", "/").removeprefix("./")  # rows may spell it differently
            row_split = split_of(Path(row.get("split", ""))) or split
            rows_by_image[name, row_split].append((place, row))
        else:
            builder.add_fault(file, place, "names no image", "object skipped")
    for (name, row_split), rows in rows_by_image.items():
        entries = [(place, row) for place, row in rows if not _is_background(row)]
        _, first_row = rows[0]
        states_image_size = not all(_states_box_size(row) for _, row in entries)
        stated_size = (first_row["height"], first_row["width"]) if states_image_size else ()
        yield RawSample(file, name, name, [name], entries, stated_size, row_split)


def _is_background(row: Row) -> bool:
    # DeepForest writes a box of zeros, and Keras RetinaNet leaves the cells empty.
    return all(not row[corner] or to_number(row[corner]) == 0 for corner in CORNERS)


def _states_box_size(row: Row) -> bool:
    """Return whether `width` and `height` are missing or are the size of the box, and so not of the image."""
    if not {"height", "width"} <= set(row):
        return True
    x1, y1, x2, y2 = (to_number(row[corner]) for corner in CORNERS)
    width_error = abs(x2 - x1 - to_number(row["width"]))
    height_error = abs(y2 - y1 - to_number(row["height"]))
    return width_error <= 1 and height_error <= 1


def _merge(first: RawSample, second: RawSample) -> RawSample:
    """Join two tables' rows for one image, provided that they share no class."""
    first_classes = {row.get("class") for _, row in first.entries}
    second_classes = {row.get("class") for _, row in second.entries}
    if first_classes & second_classes:
        raise ZooError(f"{first.file} and {second.file} could each be the annotations. Name the one that you mean.")
    extra = [(f"{second.file.name} {place}", row) for place, row in second.entries]
    return first._replace(entries=first.entries + extra)


def _read_shape(row: Row, size: Size) -> list[Shape]:
    columns = CORNERS + EXTRA_CORNERS if set(EXTRA_CORNERS) <= set(row) else CORNERS
    numbers = [to_number(row[column]) for column in columns]
    for column, number in zip(columns, numbers, strict=True):
        if math.isnan(number):
            raise ValueError(f"its {column} {row[column]!r} is not a plain number")
    x1, y1, x2, y2, *extra = numbers
    if not extra and (x2 < x1 or y2 < y1):
        raise ValueError(f"the box is {x2 - x1:g} wide and {y2 - y1:g} high")
    return [Shape("box", class_name(row.get("class", UNNAMED)), numbers)]
