"""Label Studio's JSON and JSON-MIN: a list of tasks, whose regions are in per cent of the image."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import numpy as np

from ..errors import ZooError
from ..media.images import SUFFIXES
from ..text import plural
from ..text_files import read_json
from .drawn_shapes import RawSample, Shape, Size, build_dataset
from .file_search import path_parts
from .geometry import ellipse, rectangle, rotate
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
    is_full_export = "data" in document[0] and bool({"annotations", "completions"} & set(document[0]))
    return is_full_export or any("annotation_id" in task for task in document)


def read(files: list[Path], source: Source) -> Dataset:
    """Read the tasks that have been labelled."""
    check_one_for_each_split(files)
    builder = RecordBuilder()
    samples = []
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
            split = split_of(Path(file.name))
            samples.append(RawSample(file, f"task {task_id}", task_id, names, entries, split=split))
        if unlabelled:
            builder.add_fault(file, "", f"has {plural(unlabelled, 'skipped or unlabelled task')}", "left out")
    return build_dataset(samples, _read_shape, source.search, builder)


def _latest_rows(tasks: list[JsonObject]) -> list[JsonObject]:
    # JSON-MIN repeats a task for each of its annotations.
    if "data" in tasks[0]:
        return tasks
    in_order = sorted(range(len(tasks)), key=lambda row: str(tasks[row].get("updated_at", "")))
    latest = {str(tasks[row].get("id", f"row {row}")): row for row in in_order}
    return [tasks[row] for row in sorted(latest.values())]


def _image_names(task: JsonObject) -> list[str]:
    # An uploaded file's name has a prefix, which the user's own copy lacks.
    for value in task.get("data", task).values():
        if not isinstance(value, str):
            continue
        url = urlsplit(value)
        local_paths = parse_qs(url.query).get("d", ())  # as in /data/local-files/?d=a.jpg
        for path in (*local_paths, value, url.path):
            if Path(path).suffix.lower() in SUFFIXES:
                return [path, UPLOAD_PREFIX.sub("", path_parts(path)[-1])]
    return ["(none is named)"]


def _regions(task: JsonObject) -> list[JsonObject] | None:
    """Return the regions of the ground-truth annotation, or else of the latest one. None for an unlabelled task."""
    if "data" not in task:  # JSON-MIN
        items = [item for value in task.values() if isinstance(value, list) for item in value]
        regions = [item for item in items if isinstance(item, dict) and "original_width" in item]
        return regions if task.get("annotation_id") else None
    annotations = task.get("annotations") or task.get("completions") or []
    completed = [entry for entry in annotations if not entry.get("was_cancelled") and not entry.get("skipped")]
    if not completed:
        return None

    def priority(annotation: JsonObject) -> tuple[bool, str]:
        return bool(annotation.get("ground_truth")), str(annotation.get("updated_at", ""))

    chosen = max(reversed(completed), key=priority)  # the last, if several are equal
    by_id: dict[str, JsonObject] = {}  # a shape and its label may be two results with one id
    for number, result in enumerate(chosen.get("result") or []):
        if "original_width" in result:
            key = str(result.get("id", number))
            by_id[key] = by_id.get(key, {}) | result["value"] | {"group": result.get("parentID"), "id": key}
    return list(by_id.values())


def _read_shape(region: JsonObject, size: Size) -> list[Shape]:
    """Convert a region to a shape in pixels. Its keys show its type: brush, polygon, ellipse, box or keypoint."""
    labels = [names for key, names in region.items() if key.endswith("labels") and names]
    scale = np.array(size[::-1]) / 100  # from per cent to pixels, in x and y
    shape = Shape("outline", labels[0][0] if labels else "", group=region.get("id"))
    degrees = region.get("rotation") or 0
    if "rle" in region:
        mask = from_pixels(_brush_mask(region["rle"], size))
        return [shape._replace(kind="mask", mask=mask)]
    if "points" in region:
        return [shape._replace(points=np.array(region["points"], float) * scale)]
    x, y = np.array([region["x"], region["y"]], float) * scale
    if "radiusX" in region:
        radii = scale * [region["radiusX"], region["radiusY"]]
        return [shape._replace(points=ellipse((x, y), radii, degrees))]
    if "height" in region:
        width, height = scale * [region["width"], region["height"]]
        corners = rotate(rectangle(x, y, x + width, y + height), degrees, (x, y))
        return [shape._replace(kind="box", points=corners, is_rotated_box=bool(degrees))]
    return [shape._replace(kind="keypoint", points=[x, y], group=region.get("group"))]


def _brush_mask(content: list[int], size: Size) -> np.ndarray:
    """Decode a brush mask to bool [height, width].

    The bytes are a bit stream of RGBA values, in blocks that either repeat one value or list several.
    """
    bits = "".join(f"{byte:08b}" for byte in bytes(content))
    position = 0

    def read_bits(count: int) -> int:
        nonlocal position
        position += count
        if position > len(bits):
            raise ValueError("its brush mask is cut off")
        return int(bits[position - count : position], 2)

    total = read_bits(32)
    if total != 4 * size[0] * size[1]:
        raise ValueError("its brush mask is not of the image's size")
    value_bits = read_bits(5) + 1
    length_bits = [read_bits(4) + 1 for _ in range(4)]
    is_set = np.zeros(total, bool)
    offset = 0
    while offset < total:
        repeats = read_bits(1)
        length = 1 + read_bits(length_bits[read_bits(2)])
        values = read_bits(value_bits) if repeats else [read_bits(value_bits) for _ in range(length)]
        is_set[offset : offset + length] = np.array(values) >= 2 ** (value_bits - 1)
        offset += length
    alpha = is_set[3::4]
    return alpha.reshape(size)
