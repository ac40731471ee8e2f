"""Where the COCO files of other tools mean something else than COCO's own. Each function corrects them in place."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ZooError
from ..media.images import displayed_size
from .geometry import box_around, rectangle, turned, visible_box
from .record_builder import RecordBuilder
from .values import is_crowd_attribute, is_true, normalise_id, to_number

JsonObject = dict[str, Any]
SAME_BOX = 2.0  # pixels


def _is_from_label_studio(document: JsonObject) -> bool:
    info = document.get("info")
    return isinstance(info, dict) and info.get("contributor") == "Label Studio"


def turn_label_studios_photos(document: JsonObject, paths: Mapping[Any, Path | str]) -> None:
    """Turns Label Studio's stated sizes and polygons, which ignore a photo's rotation tag as its boxes do not."""
    if not _is_from_label_studio(document):
        return
    factors = {}
    for image in document["images"]:
        path = paths[normalise_id(image["id"])]
        with suppress(ZooError):  # it is named when the image is read
            height, width = displayed_size(path)
            if height != width and (image.get("height"), image.get("width")) == (width, height):
                image |= {"height": height, "width": width}
                factors[normalise_id(image["id"])] = width / height, height / width
    for entry in document["annotations"]:
        points = _polygon_points(entry)
        if points is not None and normalise_id(entry.get("image_id")) in factors:
            points = points * factors[normalise_id(entry["image_id"])]
            entry |= {"segmentation": [points.ravel().tolist()], "bbox": None}


def attach_label_studios_keypoints(file: Path, document: JsonObject, builder: RecordBuilder) -> None:
    """Gives objects their keypoints, which Label Studio puts into one further annotation of the class `default`."""
    categories = document["categories"]
    default = [each for each in categories if each.get("name") == each.get("supercategory") == "default"]
    if not default or "keypoints" not in default[0]:
        return
    poses = [entry for entry in document["annotations"] if entry.get("category_id") == default[0].get("id")]
    objects = [entry for entry in document["annotations"] if entry.get("category_id") != default[0].get("id")]
    if not objects:
        return
    objects_of = defaultdict(list)
    for entry in objects:
        objects_of[normalise_id(entry.get("image_id"))].append(entry)
    for pose in poses:
        candidates = objects_of[normalise_id(pose.get("image_id"))]
        owners = candidates if len(candidates) == 1 else [entry for entry in candidates if _holds(entry, pose)]
        if len(owners) == 1:
            owners[0]["keypoints"] = pose.get("keypoints")
        else:
            cause = "its keypoints fit no one object, as this export mixes those of an image (export as JSON instead)"
            builder.add_fault(file, f"annotation {pose.get('id')}", cause, "they are dropped")
    document["annotations"] = objects
    document["categories"] = [
        each | {"keypoints": default[0]["keypoints"]} for each in categories if each != default[0]
    ]


def _holds(entry: JsonObject, pose: JsonObject) -> bool:
    outer, inner = _numbers(entry), _numbers(pose)
    if outer is None or inner is None:
        return False
    starts_inside = (inner[:2] >= outer[:2] - SAME_BOX).all()
    return bool(starts_inside and (inner[:2] + inner[2:] <= outer[:2] + outer[2:] + SAME_BOX).all())


def settle_crowds(file: Path, entries: list[JsonObject], builder: RecordBuilder) -> None:
    """Tells crowds from painted masks, for both of which CVAT sets `iscrowd`. Crowds are never most of a class."""
    unclear = defaultdict(list)
    plain: Counter[Any] = Counter()
    for entry in entries:
        attributes = _cvat_attributes(entry)
        category = normalise_id(entry.get("category_id"))
        if is_crowd_attribute(attributes):
            entry["iscrowd"] = 1
        elif not is_true(entry.get("iscrowd")):
            plain[category] += 1
        elif "occluded" in attributes and "rotation" not in attributes and _is_rle(entry):  # a box has a rotation
            unclear[category].append(entry)
    for category, masks in unclear.items():
        are_objects = len(masks) > plain[category]
        cause = f"{len(masks)} masks of category {category} have iscrowd set, which CVAT does for any painted mask"
        builder.add_fault(file, "", cause, "taken as objects" if are_objects else "taken as crowds, since they are few")
        for entry in masks:
            entry["iscrowd"] = int(not are_objects)

    crowds = sum(is_true(entry.get("iscrowd")) and _is_rle(entry) and not _cvat_attributes(entry) for entry in entries)
    if 2 * crowds > len(entries):
        cause = f"{crowds} of its {len(entries)} objects have iscrowd set (set it to 0 for a single object's RLE mask)"
        builder.add_fault(file, "", cause, "they are neither learnt nor scored")


def _cvat_attributes(entry: JsonObject) -> JsonObject:
    attributes = entry.get("attributes")
    return attributes if isinstance(attributes, dict) else {}


def _is_rle(entry: JsonObject) -> bool:
    return isinstance(entry.get("segmentation"), dict)


def settle_boxes(
    file: Path, entries: list[JsonObject], images: Mapping[Any, JsonObject], builder: RecordBuilder
) -> None:
    """Leaves each `bbox` as the x, y, width and height of an upright box, as far as the file says what it is."""
    boxes = [(entry, box) for entry in entries if (box := _numbers(entry)) is not None]
    undeclared = [(entry, box) for entry, box in boxes if "bbox_mode" not in entry]
    are_corners = _polygons_show_corners(undeclared)
    if are_corners:
        builder.add_fault(file, "", "its polygons show that each bbox is x1, y1, x2, y2", "read as that")
    elif _sizes_suggest_corners(undeclared, images):
        cause = "its boxes seem to be x1, y1, x2, y2 (if so, convert them, or add 'bbox_mode': 0 to each)"
        builder.add_fault(file, "", cause, "read as x, y, width, height")

    for entry, box in boxes:
        mode = str(entry.get("bbox_mode", int(not are_corners))).removeprefix("BoxMode.")  # detectron2's
        if mode in ("0", "XYXY_ABS"):
            box[2:] -= box[:2]
        elif mode not in ("1", "XYWH_ABS"):
            raise ZooError(f"{file}, annotation {entry.get('id')}: bbox_mode {mode} is not read. Use 0 or 1.")
        degrees = to_number(_cvat_attributes(entry).get("rotation", 0))
        if degrees and np.isfinite(degrees) and not entry.get("segmentation") and (box[2:] > 0).all():
            corners = rectangle(*box[:2], *(box[:2] + box[2:]))
            image = images.get(normalise_id(entry.get("image_id")), {})
            height, width = np.nan_to_num([to_number(image.get("height")), to_number(image.get("width"))])
            box = np.array(visible_box(turned(corners, degrees, corners.mean(0)), height, width))
            box[2:] -= box[:2]
        entry["bbox"] = box.tolist()


def _polygons_show_corners(boxes: list[tuple[JsonObject, np.ndarray]]) -> bool:
    """Tells whether the boxes are corners, by a vote among the first objects that have a polygon."""
    votes = []
    for entry, box in boxes[:1000]:
        points = _polygon_points(entry)
        if points is not None:
            low, high = np.reshape(box_around(points), (2, 2))
            as_corners = np.abs(box - [*low, *high]).max()
            as_sizes = np.abs(box - [*low, *(high - low)]).max()
            if low.max() > 2 * SAME_BOX:  # at the origin, the two readings are one
                votes.append(as_corners <= SAME_BOX < as_sizes)
    return 2 * sum(votes) > len(votes)


def _sizes_suggest_corners(boxes: list[tuple[JsonObject, np.ndarray]], images: Mapping[Any, JsonObject]) -> bool:
    """Tells whether all the boxes fit their images as corners, while many do not as sizes."""
    too_large = 0
    for entry, box in boxes:
        image = images.get(normalise_id(entry.get("image_id")), {})
        sides = np.array([to_number(image.get("width")), to_number(image.get("height"))]) + SAME_BOX
        if not ((box[:2] < box[2:]) & (box[2:] <= sides)).all():
            return False
        too_large += bool((box[:2] + box[2:] > sides).any())
    return too_large >= 2 and 4 * too_large >= len(boxes)


def _numbers(entry: JsonObject) -> np.ndarray | None:
    """Gives an entry's bbox, if that is four finite numbers. Any other is named later."""
    bbox = entry.get("bbox")
    if not isinstance(bbox, list) or len(bbox) != 4:
        return None
    box = np.array([to_number(value) for value in bbox])
    return box if np.abs(box).max() < 1e9 else None


def _polygon_points(entry: JsonObject) -> np.ndarray | None:
    polygons = entry.get("segmentation")
    if not isinstance(polygons, list) or not polygons:
        return None
    with suppress(TypeError, ValueError, OverflowError):
        points = np.concatenate([np.array(polygon, float).reshape(-1, 2) for polygon in polygons])
        return points if len(points) > 2 else None
    return None
