"""labelme: a JSON file for each picture, with shapes. Shapes that share a `group_id` are one object."""

import json
import math
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import ZooError, first_line
from .classes import flip_from_names, make_labels
from .coco import MAX_KEYPOINTS
from .file_search import PictureSearch, image_ids_from_paths
from .record_builder import Annotation, RecordBuilder
from .records import Dataset, Record
from .splits import split_of
from .text import is_true, read_bytes, tidy_name

LEAST_POINTS = {"rectangle": 2, "polygon": 3, "circle": 2, "point": 1}
CIRCLE_CORNERS = 32


class Shape(NamedTuple):
    place: str
    kind: str
    label: str
    points: np.ndarray  # [P, 2]
    group: str | None
    is_occluded: bool


class Page(NamedTuple):
    """One file, without the copy of the picture that it may hold."""

    file: Path
    picture_name: str
    stated_size: tuple[Any, Any]
    shapes: list[Shape]


def read_files(files: list[Path], search: PictureSearch) -> Dataset | None:
    """None if none of the JSON files is labelme's."""
    builder = RecordBuilder()
    pages = [page for file in files if (page := _read_page(file, builder))]
    if not pages:
        return None
    shapes = [shape for page in pages for shape in page.shapes]
    classes = sorted({shape.label for shape in shapes if shape.kind != "point"})
    joints = list(dict.fromkeys(shape.label for shape in shapes if shape.kind == "point" and shape.group is not None))
    if len(joints) > MAX_KEYPOINTS:
        raise ZooError(f"{search.root}: {len(joints)} keypoints are over the limit of {MAX_KEYPOINTS}.")
    builder.num_keypoints = len(joints)

    by_folder = defaultdict(list)
    for page, image_id in zip(pages, image_ids_from_paths([page.file for page in pages]), strict=True):
        by_folder[page.file.parent].append((page, image_id))
    splits: dict[str, list[Record]] = defaultdict(list)
    for folder, entries in by_folder.items():
        split = split_of(folder.relative_to(search.root))
        pictures = search.locate([[page.picture_name, page.file.stem] for page, _ in entries], folder, split)
        for (page, image_id), picture in zip(entries, pictures, strict=True):
            size = builder.picture_size(page.file, "", picture, page.stated_size)
            if size and isinstance(picture, Path):
                annotations = _annotations(page, classes, joints, builder)
                splits[split or "train"].append(builder.make_record(page.file, picture, image_id, size, annotations))
    return Dataset(
        make_labels(dict(enumerate(classes, 1)), joints), dict(splits), builder.faults, flip_from_names(joints)
    )


def _read_page(file: Path, builder: RecordBuilder) -> Page | None:
    try:
        document = json.loads(read_bytes(file))
    except (ValueError, RecursionError) as error:
        builder.add_fault(file, "", f"not valid JSON ({first_line(error)})", "picture skipped")
        return None
    if not isinstance(document, dict) or not isinstance(document.get("shapes"), list) or "imagePath" not in document:
        return None
    shapes = []
    for number, entry in enumerate(document["shapes"], 1):
        try:
            shapes.append(_read_shape(f"shape {number}", entry))
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
            builder.add_fault(file, f"shape {number}", f"cannot be read ({first_line(error)})", "object skipped")
    return Page(file, str(document["imagePath"]), (document.get("imageHeight"), document.get("imageWidth")), shapes)


def _read_shape(place: str, entry: dict[str, Any]) -> Shape:
    kind = entry.get("shape_type") or "polygon"
    if kind not in LEAST_POINTS:
        raise ValueError(f"it is a {kind}, not one of {', '.join(LEAST_POINTS)}")
    points = np.array(entry["points"], float).reshape(-1, 2)
    if len(points) < LEAST_POINTS[kind] or not np.isfinite(points).all():
        raise ValueError(f"a {kind} needs {LEAST_POINTS[kind]} finite points")
    if kind == "circle":
        angles = np.linspace(0, 2 * math.pi, CIRCLE_CORNERS, endpoint=False)
        points = points[0] + math.dist(*points[:2]) * np.column_stack([np.cos(angles), np.sin(angles)])
    group = None if entry.get("group_id") is None else str(entry["group_id"])
    is_occluded = is_true((entry.get("flags") or {}).get("occluded"))
    return Shape(place, kind, tidy_name(entry["label"]), points, group, is_occluded)


def _annotations(page: Page, classes: list[str], joints: list[str], builder: RecordBuilder) -> list[Annotation]:
    objects: dict[tuple[str, str], list[Shape]] = defaultdict(list)
    for shape in page.shapes:
        if shape.kind != "point":
            objects[shape.group or shape.place, shape.label].append(shape)
    annotations = [_annotation(shapes, classes.index(label) + 1) for (_, label), shapes in objects.items()]

    first_of_group = dict(reversed(list(zip((group for group, _ in objects), annotations, strict=True))))
    for point in (shape for shape in page.shapes if shape.kind == "point"):
        owner = first_of_group.get(point.group or "")
        if owner is None:
            builder.add_fault(page.file, point.place, "the point shares its group with no object", "left out")
            continue
        if owner.keypoints is None:
            owner.keypoints = np.zeros((len(joints), 3))
        owner.keypoints[joints.index(point.label)] = *point.points[0], 1 if point.is_occluded else 2
    return annotations


def _annotation(shapes: list[Shape], label: int) -> Annotation:
    """Its box is that of its rectangles, or else that of its outlines."""
    corners = [shape.points for shape in shapes if shape.kind == "rectangle"]
    outlines = [shape.points.ravel().tolist() for shape in shapes if shape.kind != "rectangle"]
    box = [*np.concatenate(corners).min(0), *np.concatenate(corners).max(0)] if corners else None
    return Annotation(shapes[0].place, label, box, outlines)
