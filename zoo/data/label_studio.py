"""Label Studio's JSON and JSON-MIN: a list of tasks, whose regions are in per cent of the image."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import numpy as np

from ..errors import ZooError
from ..media.images import SUFFIXES
from ..text_files import read_json
from .drawn_shapes import Page, Shape, Size, read_pages
from .file_search import path_parts
from .geometry import ellipse, rectangle, turned
from .masks import from_pixels
from .record_builder import RecordBuilder
from .records import Dataset
from .source import Source
from .splits import check_one_for_each_split, split_of

UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
JsonObject = dict[str, Any]


def detect(source: Source) -> list[Path]:
    """Return the exports in JSON or JSON-MIN."""
    return source.json_files(b"[", _is_label_studio)


def _is_label_studio(document: Any) -> bool:
    if not isinstance(document, list) or not document or not all(isinstance(task, dict) for task in document):
        return False
    is_full = "data" in document[0] and bool({"annotations", "completions"} & set(document[0]))
    return is_full or any("annotation_id" in task for task in document)


def read(files: list[Path], source: Source) -> Dataset:
    """Read the tasks that have been labelled."""
    check_one_for_each_split(files)
    builder = RecordBuilder()
    pages = []
    for file in files:
        unlabelled = 0
        for number, task in enumerate(_latest_rows(read_json(file)), 1):
            task_id = task["id"] if isinstance(task.get("id"), int) else number
            try:
                regions = _regions(task)
                names = _image_names(task)
            except (TypeError, AttributeError, KeyError, ValueError):
                raise ZooError(f"{file}, task {task_id}: not in the form in which Label Studio exports.") from None
            if regions is None:
                unlabelled += 1
                continue
            entries = [(f"region {place}", region) for place, region in enumerate(regions, 1)]
            pages.append(Page(file, f"task {task_id}", task_id, names, entries, split=split_of(Path(file.name))))
        if unlabelled:
            builder.add_fault(file, "", f"{unlabelled} tasks were skipped or never labelled", "left out")
    return read_pages(pages, _read_shape, source.search, builder)


def _latest_rows(tasks: list[JsonObject]) -> list[JsonObject]:
    # JSON-MIN repeats a task for each of its annotations.
    if "data" in tasks[0]:
        return tasks
    in_order = sorted(enumerate(tasks), key=lambda pair: str(pair[1].get("updated_at", "")))
    latest = {str(task.get("id", f"row {row}")): row for row, task in in_order}
    return [tasks[row] for row in sorted(latest.values())]


def _image_names(task: JsonObject) -> list[str]:
    # An uploaded file's name has a prefix, which the user's own copy lacks.
    for value in task.get("data", task).values():
        if not isinstance(value, str):
            continue
        address = urlsplit(value)
        for path in (*parse_qs(address.query).get("d", ()), value, address.path):
            if Path(path).suffix.lower() in SUFFIXES:
                return [path, UPLOAD_PREFIX.sub("", path_parts(path)[-1])]
    return ["(none is named)"]


def _regions(task: JsonObject) -> list[JsonObject] | None:
    """Gives the regions of the annotation that is marked as the truth, or else of the latest, or None."""
    if "data" not in task:  # JSON-MIN
        lists = [value for value in task.values() if isinstance(value, list)]
        regions = [each for values in lists for each in values if isinstance(each, dict) and "original_width" in each]
        return regions if task.get("annotation_id") else None
    annotations = task.get("annotations") or task.get("completions") or []
    done = [each for each in annotations if not each.get("was_cancelled") and not each.get("skipped")]
    if not done:
        return None
    chosen = max(reversed(done), key=lambda each: (bool(each.get("ground_truth")), str(each.get("updated_at", ""))))
    by_id: dict[str, JsonObject] = {}  # a shape and its label may be two results with one id
    for number, result in enumerate(chosen.get("result") or []):
        if "original_width" in result:
            key = str(result.get("id", number))
            by_id[key] = by_id.get(key, {}) | result["value"] | {"group": result.get("parentID"), "id": key}
    return list(by_id.values())


def _read_shape(region: JsonObject, size: Size) -> list[Shape]:
    labels = [names for key, names in region.items() if key.endswith("labels") and names]
    scale = np.array(size[::-1]) / 100
    shape = Shape("outline", labels[0][0] if labels else "", group=region.get("id"))
    degrees = region.get("rotation") or 0
    if "rle" in region:
        return [shape._replace(kind="mask", mask=from_pixels(_brush_mask(region["rle"], size)))]
    if "points" in region:
        return [shape._replace(points=np.array(region["points"], float) * scale)]
    x, y = np.array([region["x"], region["y"]], float) * scale
    if "radiusX" in region:
        return [shape._replace(points=ellipse((x, y), scale * [region["radiusX"], region["radiusY"]], degrees))]
    if "height" in region:
        width, height = scale * [region["width"], region["height"]]
        return [shape._replace(kind="box", points=turned(rectangle(x, y, x + width, y + height), degrees, (x, y)))]
    return [shape._replace(kind="keypoint", points=[x, y], group=region.get("group"))]


def _brush_mask(content: list[int], size: Size) -> np.ndarray:
    # The bytes are a stream of bits with RGBA values, in blocks that either repeat one value or list them.
    bits = "".join(f"{byte:08b}" for byte in bytes(content))
    position = 0

    def take(count: int) -> int:
        nonlocal position
        position += count
        if position > len(bits):
            raise ValueError("its brush mask is cut off")
        return int(bits[position - count : position], 2)

    total = take(32)
    if total != 4 * size[0] * size[1]:
        raise ValueError("its brush mask is not of the image's size")
    value_bits = take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    is_set = np.zeros(total, bool)
    done = 0
    while done < total:
        repeats = take(1)
        length = 1 + take(length_bits[take(2)])
        values = take(value_bits) if repeats else [take(value_bits) for _ in range(length)]
        is_set[done : done + length] = np.array(values) >= 2 ** (value_bits - 1)
        done += length
    return is_set[3::4].reshape(size)
