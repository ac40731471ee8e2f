"""In-place corrections for the COCO files of tools that depart from the format: Label Studio, CVAT, detectron2."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ZooError
from ..media.images import displayed_size
from ..text import plural
from .geometry import box_around, rotated_rectangle, visible_box
from .record_builder import RecordBuilder
from .values import is_crowd_attribute, is_true, normalise_id, to_number

JsonObject = dict[str, Any]
BOX_TOLERANCE = 2.0  # pixels by which two boxes may differ and count as the same
MAX_VOTERS = 1000  # objects whose polygons decide the box format
MAX_COORDINATE = 1e9
ROTATED_CORNERS: Any = object()  # the key under which `fix_boxes` leaves them in an entry, which no file can have


def _is_from_label_studio(document: JsonObject) -> bool:
    info = document.get("info")
    return isinstance(info, dict) and info.get("contributor") == "Label Studio"


def fix_label_studio_rotation(document: JsonObject, paths: Mapping[Any, Path | str]) -> None:
    """Correct Label Studio's image sizes and polygons, which ignore a photo's EXIF rotation while its boxes do not.

    `paths` holds each image's file by its id, or the reason that it was not found.
    """
    if not _is_from_label_studio(document):
        return
    factors = {}  # for x and y, by the id of each rotated image
    for image in document["images"]:
        image_id = normalise_id(image["id"])
        with suppress(ZooError):  # it is reported when the image is read
            height, width = displayed_size(paths[image_id])
            stated_size = image.get("height"), image.get("width")
            if height != width and stated_size == (width, height):
                image |= {"height": height, "width": width}
                factors[image_id] = width / height, height / width
    for entry in document["annotations"]:
        points = _polygon_points(entry)
        if points is not None and normalise_id(entry.get("image_id")) in factors:
            points = points * factors[normalise_id(entry["image_id"])]
            entry |= {"segmentation": [points.ravel().tolist()], "bbox": None}


def attach_label_studio_keypoints(file: Path, document: JsonObject, builder: RecordBuilder) -> None:
    """Move keypoints to their objects. Label Studio exports them as a separate annotation of the class `default`."""
    categories = document["categories"]
    defaults = (
        category for category in categories if category.get("name") == category.get("supercategory") == "default"
    )
    default: dict[str, Any] = next(defaults, {})
    if "keypoints" not in default:
        return
    poses, objects = [], []
    for entry in document["annotations"]:
        if entry.get("category_id") == default.get("id"):
            poses.append(entry)
        else:
            objects.append(entry)
    if not objects:
        return
    objects_of = defaultdict(list)
    for entry in objects:
        objects_of[normalise_id(entry.get("image_id"))].append(entry)
    for pose in poses:
        owners = objects_of[normalise_id(pose.get("image_id"))]
        if len(owners) > 1:
            owners = [entry for entry in owners if _box_contains(entry, pose)]
        if len(owners) == 1:
            owners[0]["keypoints"] = pose.get("keypoints")
        else:
            cause = (
                "its keypoints belong to no single object, since Label Studio's COCO export merges those of an image "
                "(export as JSON instead)"
            )
            builder.add_fault(file, f"annotation {pose.get('id')}", cause, "they are dropped")
    document["annotations"] = objects
    keypoints = {"keypoints": default["keypoints"]}
    document["categories"] = [category | keypoints for category in categories if category != default]


def _box_contains(entry: JsonObject, pose: JsonObject) -> bool:
    outer, inner = _bbox_array(entry), _bbox_array(pose)  # x, y, width, height
    if outer is None or inner is None:
        return False
    starts_inside = (inner[:2] >= outer[:2] - BOX_TOLERANCE).all()
    inner_end = inner[:2] + inner[2:]
    outer_end = outer[:2] + outer[2:]
    ends_inside = (inner_end <= outer_end + BOX_TOLERANCE).all()
    return bool(starts_inside and ends_inside)


def fix_crowds(file: Path, entries: list[JsonObject], builder: RecordBuilder) -> None:
    """Separate crowds from painted masks, for both of which CVAT sets `iscrowd`. Crowds are never most of a class."""
    ambiguous = defaultdict(list)  # CVAT's painted masks that have iscrowd set, by category
    num_regular: Counter[Any] = Counter()
    for entry in entries:
        attributes = _cvat_attributes(entry)
        category = normalise_id(entry.get("category_id"))
        if is_crowd_attribute(attributes):
            entry["iscrowd"] = 1
        elif not is_true(entry.get("iscrowd")):
            num_regular[category] += 1
        elif "occluded" in attributes and "rotation" not in attributes and _is_rle(entry):  # a box has a rotation
            ambiguous[category].append(entry)
    for category, masks in ambiguous.items():
        are_objects = len(masks) > num_regular[category]
        count = plural(len(masks), "mask")
        cause = f"iscrowd is set on {count} of category {category}, as CVAT does for any painted mask"
        action = "taken as objects" if are_objects else "taken as crowds, since they are few"
        builder.add_fault(file, "", cause, action)
        for entry in masks:
            entry["iscrowd"] = int(not are_objects)

    crowds = [entry for entry in entries if is_true(entry.get("iscrowd")) and _is_rle(entry)]
    num_crowds = sum(not _cvat_attributes(entry) for entry in crowds)
    if 2 * num_crowds > len(entries):
        share = f"{num_crowds:,} of its {plural(len(entries), 'object')}"
        cause = f"iscrowd is set on {share} (set it to 0 for a single object's RLE mask)"
        builder.add_fault(file, "", cause, "they are neither learnt nor scored")


def _cvat_attributes(entry: JsonObject) -> JsonObject:
    attributes = entry.get("attributes")
    return attributes if isinstance(attributes, dict) else {}


def _is_rle(entry: JsonObject) -> bool:
    return isinstance(entry.get("segmentation"), dict)


def fix_boxes(file: Path, entries: list[JsonObject], images: Mapping[Any, JsonObject], builder: RecordBuilder) -> None:
    """Convert each `bbox` to the x, y, width and height of an axis-aligned box, where the file shows its format."""
    boxes = []
    for entry in entries:
        bbox = _bbox_array(entry)
        if bbox is not None:
            boxes.append((entry, bbox))
    undeclared = [(entry, box) for entry, box in boxes if "bbox_mode" not in entry]
    are_corners = _polygons_show_corners(undeclared)
    if are_corners:
        builder.add_fault(file, "", "its polygons show that each bbox is x1, y1, x2, y2", "read as that")
    elif _sizes_suggest_corners(undeclared, images):
        cause = "its boxes seem to be x1, y1, x2, y2 (if so, convert them, or add 'bbox_mode': 0 to each)"
        builder.add_fault(file, "", cause, "read as x, y, width, height")

    default_mode = 0 if are_corners else 1
    for entry, box in boxes:
        mode = str(entry.get("bbox_mode", default_mode)).removeprefix("BoxMode.")  # detectron2's
        if mode in ("0", "XYXY_ABS"):
            box[2:] -= box[:2]
        elif mode not in ("1", "XYWH_ABS"):
            raise ZooError(
                f"{file}, annotation {entry.get('id')}: bbox_mode {mode} is not supported. "
                "Use 0 (XYXY_ABS) or 1 (XYWH_ABS)."
            )
        degrees = to_number(_cvat_attributes(entry).get("rotation", 0))
        is_rotated_box = degrees and np.isfinite(degrees) and not entry.get("segmentation")
        if is_rotated_box and (box[2:] > 0).all():
            image = images.get(normalise_id(entry.get("image_id")), {})
            corners = rotated_rectangle([*box[:2], *(box[:2] + box[2:])], degrees)
            entry[ROTATED_CORNERS] = corners
            box = _visible_bbox(corners, image)
        entry["bbox"] = box.tolist()


def _visible_bbox(corners: np.ndarray, image: JsonObject) -> np.ndarray:
    """Return the x, y, width and height of the box around a rotated rectangle's part inside the image."""
    image_size = np.nan_to_num([to_number(image.get("height")), to_number(image.get("width"))])
    x1, y1, x2, y2 = visible_box(corners, *image_size)
    return np.array([x1, y1, x2 - x1, y2 - y1])


def _polygons_show_corners(boxes: list[tuple[JsonObject, np.ndarray]]) -> bool:
    """Return whether the boxes are x1, y1, x2, y2, by a vote among the first objects that have a polygon."""
    votes = []
    for entry, box in boxes[:MAX_VOTERS]:
        points = _polygon_points(entry)
        if points is not None:
            x1, y1, x2, y2 = box_around(points)
            error_as_xyxy = np.abs(box - [x1, y1, x2, y2]).max()
            error_as_xywh = np.abs(box - [x1, y1, x2 - x1, y2 - y1]).max()
            if np.max([x1, y1]) > 2 * BOX_TOLERANCE:  # at the origin, the two formats are the same
                votes.append(error_as_xyxy <= BOX_TOLERANCE < error_as_xywh)
    return 2 * sum(votes) > len(votes)


def _sizes_suggest_corners(boxes: list[tuple[JsonObject, np.ndarray]], images: Mapping[Any, JsonObject]) -> bool:
    """Return whether all boxes fit their images as x1, y1, x2, y2, while many do not as x, y, width, height."""
    too_large = 0
    for entry, box in boxes:
        image = images.get(normalise_id(entry.get("image_id")), {})
        sides = np.array([to_number(image.get("width")), to_number(image.get("height"))]) + BOX_TOLERANCE
        fits_as_xyxy = (box[:2] < box[2:]) & (box[2:] <= sides)
        if not fits_as_xyxy.all():
            return False
        too_large += bool((box[:2] + box[2:] > sides).any())
    return too_large >= 2 and 4 * too_large >= len(boxes)


def _bbox_array(entry: JsonObject) -> np.ndarray | None:
    """Return an entry's bbox if it is four finite numbers. Any other is reported as a fault later."""
    bbox = entry.get("bbox")
    if not isinstance(bbox, list) or len(bbox) != 4:
        return None
    box = np.array([to_number(value) for value in bbox])
    return box if np.abs(box).max() < MAX_COORDINATE else None


def _polygon_points(entry: JsonObject) -> np.ndarray | None:
    """Return the points [P, 2] of all an entry's polygons, or None unless they are valid and at least three."""
    polygons = entry.get("segmentation")
    if not isinstance(polygons, list) or not polygons:
        return None
    with suppress(TypeError, ValueError, OverflowError):
        points = np.concatenate([np.array(polygon, float).reshape(-1, 2) for polygon in polygons])
        return points if len(points) > 2 else None
    return None
