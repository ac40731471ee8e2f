"""Building a dataset from the shapes drawn in a labelling tool. Shapes of one group and label are one object."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from ..errors import ZooError, first_line
from ..text import plural
from .classes import MAX_KEYPOINTS, flip_from_names, make_labels
from .geometry import box_around, clip_polygon, visible_box
from .masks import bounding_box, checked_polygon, merge_masks
from .pairing import ImageQuery, ImageSearch
from .record_builder import MAX_REACH, Annotation, RecordBuilder
from .records import Dataset, Record
from .splits import split_of
from .values import tidy_name

Size = tuple[int, int]
MIN_POINTS = {"box": 2, "outline": 3, "keypoint": 1, "pose": 1, "mask": 0}
POSE_MARGIN = 0.1  # of the longer side, around the keypoints of a pose that has no box
# The errors that a value of the wrong type or size raises while it is parsed.
PARSE_ERRORS = (ValueError, TypeError, LookupError, AttributeError, OverflowError, OSError)


class Shape(NamedTuple):
    """One drawn shape, in a form that is common to all tools."""

    kind: Literal["box", "outline", "mask", "keypoint", "pose"]  # a pose is an object known only by its keypoints
    label: str
    points: Any = ()  # [P, 2] in pixels
    mask: bytes = b""  # compressed run lengths
    group: str | None = None
    visibility: int = 2  # of a keypoint, as in COCO
    crowd: bool = False
    place: str = ""  # in the file, for faults
    is_rotated_box: bool = False  # whether a box or an outline is stated as one
    uncut_points: np.ndarray | None = None  # [P, 2] of the whole object, if the outline is a clipped part of it


class RawSample(NamedTuple):
    """One image's labels as a file states them, before they are checked."""

    file: Path
    place: str
    image_id: int | str
    image_names: list[str]
    entries: list[tuple[str, Any]]  # each shape's place, and the shape in the tool's own form
    stated_size: Sequence[Any] = ()
    split: str | None = None  # if the file says so
    image: Path | None = None  # if it has been found already
    unpack_image: Callable[[], Path | str] | None = None  # for a file that holds a copy of its image
    is_whole_file: bool = False  # whether the file is for this image alone
    page: int | None = None  # of the image's file, if the labels say so


ShapeReader = Callable[[Any, Size], Iterable[Shape]]


def build_dataset(
    samples: list[RawSample], read_shapes: ShapeReader, search: ImageSearch, builder: RecordBuilder
) -> Dataset:
    """Pair each sample with its image, group its shapes into objects, and build the records.

    Args:
        samples: Each image's labels.
        read_shapes: Converts one entry of a sample to shapes, given the image's height and width.
        search: Where the images are.
        builder: Collects the faults.
    """
    by_folder_and_split = defaultdict(list)
    for sample in samples:
        split = sample.split or split_of(sample.file.parent.relative_to(search.root))
        by_folder_and_split[sample.file.parent, split].append(sample._replace(split=split))
    samples = [sample for group in by_folder_and_split.values() for sample in group]
    queries = [_image_query(sample) for sample in samples if not sample.image]
    pairs = iter(search.pair(queries))
    parsed = []
    for sample in samples:
        image = sample.image or next(pairs).image
        if isinstance(image, str) and sample.unpack_image:
            image = sample.unpack_image()
        size = builder.image_size(sample.file, sample.place, image, sample.stated_size, sample.page)
        if size and isinstance(image, Path):
            shapes = _read_entries(sample, read_shapes, size, builder)
            objects = _group_into_objects(sample, shapes, size, builder)
            parsed.append((sample, image, size, objects))

    all_objects = [shapes for *_, objects in parsed for shapes in objects]
    classes = sorted({shapes[0].label for shapes in all_objects})
    keypoint_labels = (shape.label for shapes in all_objects for shape in shapes if shape.kind == "keypoint")
    keypoint_names = list(dict.fromkeys(keypoint_labels))
    if len(keypoint_names) > MAX_KEYPOINTS:
        raise ZooError(f"{search.root}: {len(keypoint_names)} keypoints are over the limit of {MAX_KEYPOINTS}.")
    builder.num_keypoints = len(keypoint_names)
    label_of = {name: label for label, name in enumerate(classes, 1)}
    splits: dict[str, list[Record]] = defaultdict(list)
    for sample, image, size, objects in parsed:
        annotations = [_make_annotation(shapes, label_of[shapes[0].label], keypoint_names, size) for shapes in objects]
        record = builder.make_record(sample.file, image, sample.image_id, size, annotations, sample.page)
        splits[sample.split or "train"].append(record)
    labels = make_labels(dict(enumerate(classes, 1)), keypoint_names)
    return Dataset(labels, dict(splits), builder.faults, flip_from_names(keypoint_names))


def _image_query(sample: RawSample) -> ImageQuery:
    label_file = sample.file if sample.is_whole_file else None
    return ImageQuery(sample.image_names, sample.file.parent, sample.split, label_file)


def _read_entries(sample: RawSample, read_shapes: ShapeReader, size: Size, builder: RecordBuilder) -> list[Shape]:
    """Convert a sample's entries to valid shapes, and record a fault for each entry that cannot be read."""
    shapes = []
    for place, entry in sample.entries:
        place = f"{sample.place}, {place}" if sample.place else place
        try:
            shapes += [_checked_shape(shape)._replace(place=place) for shape in read_shapes(entry, size)]
        except PARSE_ERRORS as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
            builder.add_fault(sample.file, place, cause, "object skipped")
    return shapes


def _checked_shape(shape: Shape) -> Shape:
    points = np.array(shape.points, float).reshape(-1, 2)
    if len(points) < MIN_POINTS[shape.kind] or not np.isfinite(points).all():
        raise ValueError(f"it needs {MIN_POINTS[shape.kind]} or more finite points")
    if shape.kind == "outline":
        checked_polygon(points, MAX_REACH, MAX_REACH)
    if shape.label is None or not tidy_name(shape.label):
        raise ValueError("it has no label")
    return shape._replace(points=points, label=tidy_name(shape.label))


def _group_into_objects(
    sample: RawSample, shapes: list[Shape], size: Size, builder: RecordBuilder
) -> list[list[Shape]]:
    """Return each object's shapes, with its keypoints last. A keypoint goes by its group, or else by the boxes."""
    drawn_groups = {shape.group for shape in shapes if shape.kind not in ("keypoint", "pose")}
    objects: dict[tuple[str, str], list[Shape]] = defaultdict(list)  # by group and label
    for shape in shapes:
        is_redundant_pose = shape.kind == "pose" and shape.group in drawn_groups
        if shape.kind != "keypoint" and not is_redundant_pose:
            objects[shape.group or shape.place, shape.label].append(shape)

    boxes = {key: _object_box(parts, size) for key, parts in objects.items()}
    for keypoint in (shape for shape in shapes if shape.kind == "keypoint"):
        x, y = keypoint.points[0]
        owners = [key for key in objects if key[0] == keypoint.group][:1]
        if not owners:
            owners = [key for key, (x1, y1, x2, y2) in boxes.items() if x1 <= x <= x2 and y1 <= y <= y2]
        if not objects:
            cause = "is a point, and the image has no box for it"
            builder.add_fault(sample.file, keypoint.place, cause, "object skipped")
        elif len(owners) != 1:
            cause = f"the point is grouped with no object, and lies in {plural(len(owners), 'box', 'boxes')}"
            builder.add_fault(sample.file, keypoint.place, cause, "left out")
        elif any(other.kind == "keypoint" and other.label == keypoint.label for other in objects[owners[0]]):
            cause = f"its object has a point {keypoint.label!r} already"
            builder.add_fault(sample.file, keypoint.place, cause, "left out")
        else:
            objects[owners[0]].append(keypoint)
    return list(objects.values())


def _object_box(shapes: list[Shape], size: Size) -> list[float]:
    """Return the box around an object's rectangles, or else its masks and outlines, or else its keypoints."""
    corners = [_visible_corners(shape.points, size) for shape in shapes if shape.kind == "box"]
    if not corners:
        corners = [shape.points for shape in shapes if shape.kind == "outline"]
        mask_boxes = [bounding_box(shape.mask, *size) for shape in shapes if shape.kind == "mask"]
        corners += [np.reshape(box, (2, 2)) for box in mask_boxes]
    if corners:
        return box_around(np.concatenate(corners))
    x1, y1, x2, y2 = box_around(shapes[0].points)
    margin = max(1, POSE_MARGIN * max(x2 - x1, y2 - y1))
    height, width = size
    x1, y1 = max(x1 - margin, 0), max(y1 - margin, 0)
    x2, y2 = min(x2 + margin, width), min(y2 + margin, height)
    return [x1, y1, x2, y2]


def _visible_corners(points: np.ndarray, size: Size) -> np.ndarray:
    """Return a rectangle's corners or, if it is rotated, those of the box around its part inside the image."""
    is_rotated = len(points) == 4 and len(np.unique(points[:, 0])) > 2
    return np.reshape(visible_box(points, *size), (2, 2)) if is_rotated else points


def _make_annotation(shapes: list[Shape], label: int, keypoint_names: list[str], size: Size) -> Annotation:
    """Merge one object's shapes. Its outlines stay polygons, unless it also has a painted mask."""
    is_crowd = any(shape.crowd for shape in shapes)
    annotation = Annotation(shapes[0].place, label, _object_box(shapes, size), crowd=is_crowd)
    outlines = [shape.points.ravel() for shape in shapes if shape.kind == "outline"]
    masks = [shape.mask for shape in shapes if shape.kind == "mask"]
    if masks:
        height, width = size
        frame = (0, 0, width, height)
        parts = [part for outline in outlines for part in clip_polygon(outline.reshape(-1, 2), frame)]
        polygons = [(part.ravel(),) for part in parts]
        annotation.segmentation = merge_masks([*masks, *polygons], size)
    else:
        annotation.segmentation = [outline.tolist() for outline in outlines]
    if rotated := [shape.points for shape in shapes if shape.is_rotated_box]:
        others = [shape.points for shape in shapes if shape.kind == "box" and not shape.is_rotated_box]
        annotation.rotated_corners = np.concatenate(rotated + others)
    annotation.uncut_outline = shapes[0].uncut_points
    if keypoint_names:
        annotation.keypoints = np.zeros((len(keypoint_names), 3))
        for shape in shapes:
            if shape.kind == "keypoint":
                annotation.keypoints[keypoint_names.index(shape.label)] = *shape.points[0], shape.visibility
    return annotation
