"""The lines of a YOLO label file: boxes, oriented boxes, polygons and poses, perhaps with a score at the end."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely

from ..errors import ZooError
from ..text import plural
from .record_builder import Annotation, RecordBuilder
from .records import Record
from .values import to_number
from .yolo_config import YoloConfig

MAX_FRACTION = 2  # beyond it a coordinate must be in pixels or per cent
KEYPOINT_REACH = 0.6  # of a box's sides, from its centre: the box with a small margin
MIN_POSE_NUMBERS = 13  # a box and three keypoints
MAX_POLYGON_SHARE = 0.7  # of a row's x, y pairs in reach, from which it is taken for a polygon
MIN_POSE_SHARE = 0.8  # of all polygon points in reach, above which the rows could be poses
MIN_RECTANGLE_FILL = 0.8  # of its smallest rectangle, from which four corners are taken for a rectangle
MAX_UPRIGHT_FILL = 0.999  # of the upright box around it, from which a rectangle is not turned


def read_annotations(
    file: Path, lines: list[str], size: tuple[int, int], config: YoloConfig, builder: RecordBuilder
) -> list[Annotation]:
    """Convert the lines of a label file to annotations in pixels, and record a fault for each invalid line."""
    annotations = []
    for line_number, line in enumerate(lines, 1):
        values = _numbers_in_line(line)
        if not values:
            continue
        place = f"line {line_number}"
        try:
            annotations.append(_read_annotation(place, np.array(values), size, config))
        except ZooError as error:
            builder.add_fault(file, place, error, "object skipped")
    return annotations


def _numbers_in_line(line: str) -> list[float]:
    line = line.partition("#")[0].strip()
    # Commas are decimal marks in a line that has other separators and no points.
    if "." not in line and re.search(r"\d[\s;]+-?\d", line):
        line = line.replace(",", ".")
    return [to_number(field) for field in re.findall(r"[^\s,;]+", line)]


def _read_annotation(place: str, values: np.ndarray, size: tuple[int, int], config: YoloConfig) -> Annotation:
    """Read one line's numbers: the class, then a box, a polygon, or a box and its keypoints."""
    if not np.isfinite(values).all():
        raise ZooError("holds something that is not a finite number")
    class_index = _checked_class_index(float(values[0]), config)
    height, width = size
    scale = np.array([width, height])

    coordinates = values[1:]
    keypoints = None
    if config.keypoint_names and len(coordinates) > 5:
        expected = 5 + len(config.keypoint_names) * config.keypoint_size  # with the class and the box
        if len(values) not in (expected, expected + 1):  # a score may follow
            raise ZooError(f"has {len(values)} numbers, but kpt_shape calls for {expected}")
        keypoints = _read_keypoints(coordinates[4 : expected - 1], config.keypoint_size, scale)
        coordinates = coordinates[:4]
    elif _looks_like_pose(coordinates) or _looks_like_pose(coordinates[:-1]) or _looks_like_predicted_pose(coordinates):
        count = (len(coordinates) - 4) // 3
        raise ZooError(f"looks like a pose, which needs a data.yaml with kpt_shape: [{count}, 3]")
    elif len(coordinates) == 5:  # a score or a track's number follows the box
        coordinates = coordinates[:4]
    elif len(coordinates) % 2 and 0 <= coordinates[-1] <= 1:  # a score follows the polygon
        coordinates = coordinates[:-1]

    if len(coordinates) < 4 or len(coordinates) % 2 != 0:
        raise ZooError(f"has {plural(len(values), 'number')}, and so is neither a box nor a polygon")
    largest = np.abs(coordinates).max()
    if largest > MAX_FRACTION:
        raise ZooError(f"{largest:g} is not a fraction of the image's size")
    points = coordinates.reshape(-1, 2) * scale
    if len(points) > 2:
        polygon = points.ravel().tolist()
        return Annotation(place, class_index, box=None, segmentation=[polygon])
    centre, sides = points
    x1, y1 = centre - sides / 2
    x2, y2 = centre + sides / 2
    return Annotation(place, class_index, box=[x1, y1, x2, y2], keypoints=keypoints)


def _checked_class_index(index: float, config: YoloConfig) -> int:
    is_index = index.is_integer() and 0 <= index < 2**31
    if not config.names:
        if not is_index:
            raise ZooError(f"there is no class {index:g}")
    elif not is_index or index not in config.names:
        raise ZooError(f"there is no class {index:g} in {config.file.name}")
    return int(index)


def _looks_like_pose(coordinates: np.ndarray) -> bool:
    """Return whether a box is followed by triples of x, y and a visibility of 0, 1 or 2, with at least one 2."""
    after_box = coordinates[4:]
    if len(after_box) == 0 or len(after_box) % 3 != 0:
        return False
    visibilities = after_box[2::3]
    return 2 in visibilities and bool(np.isin(visibilities, (0, 1, 2)).all())


def _looks_like_predicted_pose(coordinates: np.ndarray) -> bool:
    """Return whether a row that would be a polygon with a score is rather a box with x, y, confidence triples."""
    num_keypoints, num_left_over = divmod(len(coordinates) - 4, 3)
    if len(coordinates) % 2 == 0 or len(coordinates) < MIN_POSE_NUMBERS or num_left_over == 2:
        return False
    centre, sides, after_box = coordinates[:2], coordinates[2:4], coordinates[4:]
    keypoints = after_box[: 3 * num_keypoints].reshape(-1, 3)[:, :2]
    pairs = after_box[:-1].reshape(-1, 2)

    # A polygon's points lie in the box that its first two would make, or do not, however they are grouped.
    keypoints_fit = _could_be_keypoints(keypoints, centre, sides).all()
    return bool(keypoints_fit and _could_be_keypoints(pairs, centre, sides).mean() < MAX_POLYGON_SHARE)


def _could_be_keypoints(points: np.ndarray, centre: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Return whether each of the points [..., 2] lies in the box, or is 0, 0 as an unlabelled keypoint is."""
    is_in_box = (np.abs(points - centre) <= KEYPOINT_REACH * sides).all(-1)
    return is_in_box | ~points.any(-1)


def _read_keypoints(values: np.ndarray, keypoint_size: int, scale: np.ndarray) -> np.ndarray:
    """Return keypoints [K, 3] in pixels. Without a stated visibility, one at 0, 0 or below 0 is not labelled."""
    points = values.reshape(-1, keypoint_size)
    positions = points[:, :2]
    if keypoint_size == 3:
        visibilities = points[:, 2]
    else:
        labelled = (positions >= 0).all(1) & positions.any(1)
        visibilities = np.where(labelled, 2, 0)
    return np.column_stack([positions * scale, visibilities])


def are_oriented_boxes(records: Sequence[Record]) -> bool:
    """Return whether all objects have four corners, most of them those of a rectangle, and some rectangle is turned.

    Such a row is also a polygon, and stays one, so that a mask model learns from it either way.
    """
    outlines = []
    for record in records:
        for index in range(len(record.labels)):
            outline = record.outline(index)
            if outline is None or len(outline) != 4:
                return False
            outlines.append(outline)
    if not outlines:
        return False
    polygons = shapely.polygons(outlines)
    areas = shapely.area(polygons)
    is_rectangle = areas >= MIN_RECTANGLE_FILL * shapely.area(shapely.oriented_envelope(polygons))
    is_turned = areas < MAX_UPRIGHT_FILL * shapely.area(shapely.envelope(polygons))
    return bool(is_rectangle.mean() > 0.5 and (is_rectangle & is_turned).any())


def report_poses_read_as_polygons(records: Sequence[Record], config: YoloConfig, builder: RecordBuilder) -> None:
    """Record a fault if the polygons could be poses, which are all of one length and lie in their boxes."""
    shapes = [shape for record in records for shape in record.shapes]
    rows = [shape[0].reshape(-1, 2) for shape in shapes if isinstance(shape, tuple)]
    all_are_polygons = bool(rows) and len(rows) == len(shapes)
    if config.keypoint_names or not all_are_polygons:
        return
    if len({len(row) for row in rows}) > 1:
        return
    centres, sides, keypoints = np.split(np.array(rows), [1, 2], axis=1)  # [N, 1, 2] twice, and [N, K, 2]
    if _could_be_keypoints(keypoints, centres, sides).mean() > MIN_POSE_SHARE:
        cause = f"its rows could also be poses (for that, put kpt_shape: [{keypoints.shape[1]}, 2] into data.yaml)"
        builder.add_fault(config.file, "", cause, "read as polygons")
