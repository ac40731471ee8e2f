"""COCO JSON: boxes, polygons, run-length masks and keypoints."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from ..catalogue.labels import Labels
from ..errors import ZooError
from .building import Builder, Stated, is_set, number
from .classes import checked_sigmas, flip_from_names, join, make_labels
from .finding import Search
from .records import Dataset, Fault
from .splits import WORDS, split_of, words
from .text import MAX_JSON_BYTES, read_bytes, tidy

Entry = dict[str, Any]
SECTIONS = ("images", "annotations", "categories")
MAX_KEYPOINTS = 1000


def read_file(file: Path, search: Search) -> Dataset:
    document = _parse(file)
    if document is None:
        raise ZooError(f"{file}: not COCO JSON, which has the lists 'images', 'annotations' and 'categories'.")
    return _read(file, document, search, "train")


def read_folder(files: list[Path], search: Search, only: str | None = None) -> Dataset | None:
    """The COCO files among `files`, or those of one split. None if there are none."""
    splits = {file: split_of(file.relative_to(search.top)) for file in files}
    coverage = Counter(family for family, _ in {(_family(file), split) for file, split in splits.items()})
    dataset: Dataset | None = None
    for split in (only,) if only else ("train", None, "val", "test"):
        members = [file for file in files if splits[file] == split]
        if split is None and dataset:
            dataset.faults.extend(Fault(file, "", "names no split", "not read") for file in members if _parse(file))
            continue
        for file, document, unused in _choose(members, coverage):
            part = _read(file, document, search, split or "train")
            part.faults.extend(Fault(path, "", f"{file.name} is of the same split", "not read") for path in unused)
            dataset = join(dataset, part, file) if dataset else part
    return dataset


def _family(file: Path) -> str:
    """What a file's name says besides its split: `instances` for `instances_val2017.json`."""
    return " ".join(word for word in words(file.stem) if word not in WORDS)


def _choose(files: list[Path], coverage: Counter[str]) -> Iterator[tuple[Path, Entry, list[Path]]]:
    """Of one split's files, the family that has the most splits, and then `instances`; with the files passed over."""

    def rank(file: Path) -> tuple[int, bool]:
        return -coverage[_family(file)], _family(file) != "instances"

    for level, tier in groupby(sorted(files, key=rank), rank):
        first = None
        for file in tier:
            if (document := _parse(file)) is not None:
                if first and _family(first) != _family(file):
                    raise ZooError(f"{first} and {file} could each be the annotations. Name the one that you mean.")
                yield file, document, [] if first else [p for p in files if rank(p) > level and p.parent == file.parent]
                first = file
        if first:
            return


def _parse(file: Path) -> Entry | None:
    """The document, or None if it is JSON of another kind."""
    data = read_bytes(file, MAX_JSON_BYTES)
    try:
        document = json.loads(data)
    except UnicodeDecodeError as error:
        raise ZooError(f"{file}: not UTF-8 text, at byte {error.start}. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise ZooError(f"{file}: not valid JSON: {error}.") from None
    if not isinstance(document, dict) or "images" not in document or "categories" not in document:
        return None
    for section in SECTIONS:
        entries = document.get(section)
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise ZooError(f"{file}: '{section}' must be a list of objects.")
    return document


def _read(file: Path, document: Entry, search: Search, split: str) -> Dataset:
    categories = _categories(file, document)
    builder = Builder()
    labels, flip = _labels(file, categories, document["annotations"], builder)
    label_of = {category: label for label, category in enumerate(labels.ids)}

    images: dict[int | str, Entry] = {}
    for image in document["images"]:
        if image.get("id") is None or not isinstance(image.get("file_name"), str):
            raise ZooError(f"{file}: each image needs an 'id' and a 'file_name', unlike {str(image)[:200]}.")
        if images.setdefault(_id(image["id"]), image)["file_name"] != image["file_name"]:
            raise ZooError(f"{file}: two images have the id {image['id']}, so their annotations cannot be told apart.")

    if brushed := [annotation for annotation in document["annotations"] if _is_cvat_mask(annotation)]:
        builder.note(file, "", f"{len(brushed)} masks are marked as crowds, as CVAT marks any RLE", "taken as objects")
        for annotation in brushed:
            annotation["iscrowd"] = 0

    by_image = defaultdict(list)
    for position, annotation in enumerate(document["annotations"], 1):
        place = f"annotation {annotation.get('id', f'number {position}')}"
        image_id, category = _id(annotation.get("image_id")), _id(annotation.get("category_id"))
        if image_id not in images:
            builder.note(file, place, f"there is no image {image_id}", "object skipped")
        elif not isinstance(category, int) or category not in label_of:
            builder.note(file, place, f"there is no category {category}", "object skipped")
        else:
            joints = _joints(file, place, annotation, categories[category], builder)
            by_image[image_id].append(_stated(place, label_of[category], annotation, joints))

    wanted = [[image["file_name"]] for image in images.values()]
    pictures = search.locate(wanted, file.parent, split_of(file.relative_to(search.top)))
    records = []
    for (image_id, image), picture in zip(images.items(), pictures, strict=True):
        size = builder.measure(file, f"image {image_id}", picture, (image.get("height"), image.get("width")))
        if size and isinstance(picture, Path):
            records.append(builder.record(file, picture, image_id, size, by_image[image_id]))
    return Dataset(labels, {split: records}, builder.faults, flip)


def _is_cvat_mask(annotation: Entry) -> bool:
    """CVAT, which adds `attributes`, sets `iscrowd` to say that a mask is run-length encoded."""
    attributes = annotation.get("attributes")
    from_cvat = isinstance(attributes, dict) and "occluded" in attributes and not is_set(attributes.get("is_crowd"))
    return from_cvat and is_set(annotation.get("iscrowd")) and isinstance(annotation.get("segmentation"), dict)


def _id(value: Any) -> int | str:
    """One id, whether it is written 7, 7.0 or "7"."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
    return int(text) if text.removeprefix("-").isdecimal() and len(text) < 100 and str(int(text)) == text else text


def _categories(file: Path, document: Entry) -> dict[int, Entry]:
    categories: dict[int, Entry] = {}
    for category in document["categories"]:
        if not isinstance(key := _id(category.get("id")), int) or category.get("name") in (None, ""):
            raise ZooError(
                f"{file}: each category needs a whole-number 'id' and a 'name', unlike {str(category)[:200]}."
            )
        if categories.setdefault(key, category)["name"] != category["name"]:
            raise ZooError(f"{file}: two categories have the id {key}.")
    # Roboflow lists the project itself as category 0, the parent of the real ones; other tools, the background.
    if (zero := categories.get(0)) and all(_id(entry.get("category_id")) != 0 for entry in document["annotations"]):
        parents = [category.get("supercategory") for key, category in categories.items() if key]
        is_project = zero.get("supercategory") == "none" and zero["name"] in parents
        if is_project or tidy(zero["name"]).strip("_").lower() == "background":
            del categories[0]
    return categories


def _labels(
    file: Path, categories: dict[int, Entry], annotations: list[Entry], builder: Builder
) -> tuple[Labels, tuple[int, ...] | None]:
    """Also sets the builder's keypoints: those of the category that has most."""
    names = {key: tidy(category["name"]) for key, category in categories.items()}
    lengths = Counter(len(points) // 3 for entry in annotations if (points := _flat(entry.get("keypoints"))))
    if not lengths:
        return make_labels(names), None
    posed = [category for category in categories.values() if _joint_names(category)]
    fullest = max(posed, key=lambda category: len(_joint_names(category)), default={})
    joints = _joint_names(fullest) or [f"keypoint_{index}" for index in range(lengths.most_common(1)[0][0])]
    if len(joints) > MAX_KEYPOINTS:
        raise ZooError(f"{file}: {len(joints)} keypoints are over the limit of {MAX_KEYPOINTS}.")
    builder.num_keypoints, builder.sigmas = len(joints), checked_sigmas(file, fullest.get("sigmas"), len(joints))
    flip = flip_from_names(joints)
    for category in posed:
        if _joint_names(category) != joints:
            cause = f"its keypoints are not those of {fullest['name']!r}"
            builder.note(file, f"category {category['id']}", cause, "matched by position, and pictures are not flipped")
            flip = None
    return make_labels(names, joints, _skeleton(fullest.get("skeleton"), len(joints))), flip


def _joint_names(category: Entry) -> list[str]:
    names = category.get("keypoints")
    return [tidy(name) for name in names] if isinstance(names, list) else []


def _skeleton(links: Any, count: int) -> list[tuple[int, int]]:
    """COCO counts joints from 1, but a file that mentions joint 0 cannot."""
    ends = [number(end) for end in _flat(links)]
    first = 0 if 0 in ends else 1
    pairs = zip(ends[::2], ends[1::2], strict=False)
    return [
        (int(a) - first, int(b) - first) for a, b in pairs if first <= a < count + first and first <= b < count + first
    ]


def _flat(values: Any) -> list[Any]:
    """A list, or a list of lists, as one list."""
    if not isinstance(values, list):
        return []
    return [value for item in values for value in (item if isinstance(item, list) else [item])]


def _joints(file: Path, place: str, annotation: Entry, category: Entry, builder: Builder) -> np.ndarray | None:
    if not (values := _flat(annotation.get("keypoints"))):
        return None
    count = len(_joint_names(category)) or builder.num_keypoints
    if len(values) != 3 * count:
        builder.note(
            file, place, f"{len(values)} numbers are not x, y, visibility for {count} keypoints", "they are dropped"
        )
        return None
    return np.array([number(value) for value in values]).reshape(-1, 3)


def _stated(place: str, label: int, annotation: Entry, joints: np.ndarray | None) -> Stated:
    box = None
    if annotation.get("bbox"):
        values = [number(value) for value in _flat(annotation["bbox"])]
        x, y, width, height = values if len(values) == 4 else [math.nan] * 4
        box = (x, y, x + width, y + height)
    crowd, area = is_set(annotation.get("iscrowd")), number(annotation.get("area"))
    return Stated(place, label, box, annotation.get("segmentation"), joints, crowd, area)
