"""From the shapes that people draw in a labelling tool to objects. Shapes of one group and label are one object."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from ..errors import ZooError, first_line
from .classes import MAX_KEYPOINTS, flip_from_names, make_labels
from .geometry import box_around, clipped, visible_box
from .masks import bounding_box, checked_polygon, united
from .pairing import ImageSearch, Wanted
from .record_builder import MAX_REACH, Annotation, RecordBuilder
from .records import Dataset, Record
from .splits import split_of
from .values import tidy_name

Size = tuple[int, int]
MIN_POINTS = {"box": 2, "outline": 3, "keypoint": 1, "pose": 1, "mask": 0}
POSE_MARGIN = 0.1  # of the longer side, around the keypoints of a pose that has no box
# What a value of the wrong kind or size raises.
SIGNS_OF_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, OverflowError, OSError)


class Shape(NamedTuple):
    kind: Literal["box", "outline", "mask", "keypoint", "pose"]  # a pose is an object known only by its keypoints
    label: str
    points: Any = ()  # [P, 2] in pixels
    mask: bytes = b""  # compressed run lengths
    group: str | None = None
    visibility: int = 2  # of a keypoint, as in COCO
    crowd: bool = False
    place: str = ""


class Page(NamedTuple):
    """What a file says of one image."""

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


def read_pages(pages: list[Page], read_shapes: ShapeReader, search: ImageSearch, builder: RecordBuilder) -> Dataset:
    """Pair each page with its image, and make its shapes objects.

    Args:
        pages: What the files say of each image.
        read_shapes: Converts one entry of a page to shapes, given the image's height and width.
        search: Where the images are.
        builder: Collects the faults.
    """
    by_place = defaultdict(list)
    for page in pages:
        split = page.split or split_of(page.file.parent.relative_to(search.root))
        by_place[page.file.parent, split].append(page._replace(split=split))
    pages = [page for own_pages in by_place.values() for page in own_pages]
    pairs = iter(search.pair([_wanted(page) for page in pages if not page.image]))
    read = []
    for page in pages:
        image = page.image or next(pairs).image
        if isinstance(image, str) and page.unpack_image:
            image = page.unpack_image()
        size = builder.image_size(page.file, page.place, image, page.stated_size, page.page)
        if size and isinstance(image, Path):
            objects = _objects(page, _shapes(page, read_shapes, size, builder), size, builder)
            read.append((page.split or "train", page, image, size, objects))

    every_object = [shapes for *_, objects in read for shapes in objects]
    classes = sorted({shapes[0].label for shapes in every_object})
    keypoints = list(
        dict.fromkeys(shape.label for shapes in every_object for shape in shapes if shape.kind == "keypoint")
    )
    if len(keypoints) > MAX_KEYPOINTS:
        raise ZooError(f"{search.root}: {len(keypoints)} keypoints are over the limit of {MAX_KEYPOINTS}.")
    builder.num_keypoints = len(keypoints)
    label_of = {name: label for label, name in enumerate(classes, 1)}
    splits: dict[str, list[Record]] = defaultdict(list)
    for split, page, image, size, objects in read:
        annotations = [_annotation(shapes, label_of[shapes[0].label], keypoints, size) for shapes in objects]
        splits[split].append(builder.make_record(page.file, image, page.image_id, size, annotations, page.page))
    labels = make_labels(dict(enumerate(classes, 1)), keypoints)
    return Dataset(labels, dict(splits), builder.faults, flip_from_names(keypoints))


def _wanted(page: Page) -> Wanted:
    return Wanted(page.image_names, page.file.parent, page.split, page.file if page.is_whole_file else None)


def _shapes(page: Page, read_shapes: ShapeReader, size: Size, builder: RecordBuilder) -> list[Shape]:
    shapes = []
    for place, entry in page.entries:
        place = f"{page.place}, {place}" if page.place else place
        try:
            shapes += [_checked(shape)._replace(place=place) for shape in read_shapes(entry, size)]
        except SIGNS_OF_DAMAGE as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
            builder.add_fault(page.file, place, cause, "object skipped")
    return shapes


def _checked(shape: Shape) -> Shape:
    points = np.array(shape.points, float).reshape(-1, 2)
    if len(points) < MIN_POINTS[shape.kind] or not np.isfinite(points).all():
        raise ValueError(f"it needs {MIN_POINTS[shape.kind]} or more finite points")
    if shape.kind == "outline":
        checked_polygon(points, MAX_REACH, MAX_REACH)
    if shape.label is None or not tidy_name(shape.label):
        raise ValueError("it has no label")
    return shape._replace(points=points, label=tidy_name(shape.label))


def _objects(page: Page, shapes: list[Shape], size: Size, builder: RecordBuilder) -> list[list[Shape]]:
    """Gives each object's shapes, with its keypoints last."""
    drawn_groups = {shape.group for shape in shapes if shape.kind not in ("keypoint", "pose")}
    objects: dict[tuple[str, str], list[Shape]] = defaultdict(list)
    for shape in shapes:
        if shape.kind != "keypoint" and not (shape.kind == "pose" and shape.group in drawn_groups):
            objects[shape.group or shape.place, shape.label].append(shape)

    boxes = {key: _box(parts, size) for key, parts in objects.items()}
    for keypoint in (shape for shape in shapes if shape.kind == "keypoint"):
        x, y = keypoint.points[0]
        owners = [key for key in objects if key[0] == keypoint.group][:1]
        if not owners:
            owners = [key for key, (x1, y1, x2, y2) in boxes.items() if x1 <= x <= x2 and y1 <= y <= y2]
        if not objects:
            builder.add_fault(
                page.file, keypoint.place, "is a point, and the image has no box for it", "object skipped"
            )
        elif len(owners) != 1:
            cause = f"the point is grouped with no object, and lies in {len(owners)} boxes"
            builder.add_fault(page.file, keypoint.place, cause, "left out")
        elif any(other.kind == "keypoint" and other.label == keypoint.label for other in objects[owners[0]]):
            builder.add_fault(
                page.file, keypoint.place, f"its object has a point {keypoint.label!r} already", "left out"
            )
        else:
            objects[owners[0]].append(keypoint)
    return list(objects.values())


def _box(shapes: list[Shape], size: Size) -> list[float]:
    """Gives the box of an object's rectangles, or else of its masks and outlines, or else of its keypoints."""
    corners = [_visible_corners(shape.points, size) for shape in shapes if shape.kind == "box"]
    if not corners:
        corners = [shape.points for shape in shapes if shape.kind == "outline"]
        corners += [np.reshape(bounding_box(shape.mask, *size), (2, 2)) for shape in shapes if shape.kind == "mask"]
    if corners:
        return box_around(np.concatenate(corners))
    x1, y1, x2, y2 = box_around(shapes[0].points)
    margin = max(1, POSE_MARGIN * max(x2 - x1, y2 - y1))
    return [max(x1 - margin, 0), max(y1 - margin, 0), min(x2 + margin, size[1]), min(y2 + margin, size[0])]


def _visible_corners(points: np.ndarray, size: Size) -> np.ndarray:
    """Return a rectangle's corners. Those of a turned one are of the part that the image shows."""
    is_turned = len(points) == 4 and len(np.unique(points[:, 0])) > 2
    return np.reshape(visible_box(points, *size), (2, 2)) if is_turned else points


def _annotation(shapes: list[Shape], label: int, keypoints: list[str], size: Size) -> Annotation:
    annotation = Annotation(shapes[0].place, label, _box(shapes, size), crowd=any(shape.crowd for shape in shapes))
    outlines = [shape.points.ravel() for shape in shapes if shape.kind == "outline"]
    masks = [shape.mask for shape in shapes if shape.kind == "mask"]
    if masks:
        parts = [part for outline in outlines for part in clipped(outline.reshape(-1, 2), (0, 0, size[1], size[0]))]
        annotation.segmentation = united([*masks, *((part.ravel(),) for part in parts)], size)
    else:
        annotation.segmentation = [outline.tolist() for outline in outlines]
    if keypoints:
        annotation.keypoints = np.zeros((len(keypoints), 3))
        for shape in shapes:
            if shape.kind == "keypoint":
                annotation.keypoints[keypoints.index(shape.label)] = *shape.points[0], shape.visibility
    return annotation
