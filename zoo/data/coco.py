"""COCO JSON: boxes, polygons, run-length masks and keypoints."""

import math
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ZooError
from ..files import files_in
from ..registry.labels import Labels
from ..text_files import MAX_JSON_BYTES, UnreadableError, read_bytes, read_json
from . import coco_dialects
from .classes import MAX_KEYPOINTS, checked_sigmas, flip_from_names, join_datasets, make_labels
from .file_search import with_suffix
from .pairing import ImageSearch, Wanted
from .record_builder import Annotation, RecordBuilder
from .records import Dataset, Fault
from .source import Source
from .splits import SPLIT_WORDS, split_of, words_in
from .values import is_true, normalise_id, tidy_name, to_number

JsonObject = dict[str, Any]
SECTIONS = ("images", "annotations", "categories")
NOT_COCO = "not COCO JSON, which has the lists 'images', 'annotations' and 'categories'"
PARSED_ONCE_BYTES = 20_000_000  # a larger file is detected by the names of its lists
CVAT_FILE = re.compile(r"(instances|person_keypoints)_(.+)")  # and its subset
LIKE_COCO = re.compile(rb'"(images|annotations|categories)"\s*:\s*\[')


def detect(source: Source) -> list[Path]:
    """Return the JSON files that look like COCO's, if one of them is, or is damaged."""
    candidates = [file for file in source.with_suffix(".json") if source.is_file or _may_be_coco(file)]
    smallest_first = sorted(candidates, key=lambda file: file.stat().st_size)
    return candidates if any(_is_coco(file, source.is_file) for file in smallest_first) else []


def read(files: list[Path], source: Source) -> Dataset:
    """Read one file, or the files of a folder's splits."""
    if source.is_file:
        document = _checked(source.path, read_json(source.path))
        if document is None:
            raise ZooError(f"{source.path}: {NOT_COCO}.")
        return _read_document(source.path, document, source.search, "train")
    return _read_splits(files, source.search)


def detect_above(source: Source) -> list[Path]:
    """Return the files for a folder of one split's images, such as val2017 or images/val, which lie further up."""
    split = None if source.is_file else split_of(Path(source.path.name))
    for root in source.path.parents[:2] if split else ():
        files = [file for file in files_in(root / "annotations") if split_of(file.relative_to(root)) == split]
        if detect(replace(source, files=files)):
            return with_suffix(files_in(root / "annotations"), ".json")
    return []


def read_above(files: list[Path], source: Source) -> Dataset:
    """Read the split that a folder of images is named after."""
    root = next(root for root in source.path.parents if files[0].is_relative_to(root / "annotations"))
    search = ImageSearch(root, source.search.images or source.path)
    return _read_splits(files, search, split_of(Path(source.path.name)))


def _may_be_coco(file: Path) -> bool:
    if _is_named_like_coco(file) or file.stat().st_size > MAX_JSON_BYTES:
        return True
    try:
        content = read_bytes(file, MAX_JSON_BYTES).replace(b"\0", b"")
    except UnreadableError:
        return False
    return b'"categories"' in content or bool(LIKE_COCO.search(content))


def _is_coco(file: Path, is_named: bool) -> bool:
    """Tell whether a file is COCO's. In a folder it must have annotations. One that is damaged counts."""
    try:
        if (
            file.stat().st_size > PARSED_ONCE_BYTES
            and len(set(LIKE_COCO.findall(read_bytes(file, MAX_JSON_BYTES)))) == 3
        ):
            return True
        return bool(_checked(file, read_json(file)) if is_named else _parse_json(file))
    except ZooError:  # reading names the cause
        return True


def _is_named_like_coco(file: Path) -> bool:
    return bool({"instances", "annotations", "coco"} & set(words_in(file.stem)))


def _read_splits(files: list[Path], search: ImageSearch, only_split: str | None = None) -> Dataset:
    split_of_file = {file: split_of(file.relative_to(search.root)) for file in files}
    kinds_and_splits = {(_file_kind(file), split) for file, split in split_of_file.items()}
    splits_per_kind = Counter(kind for kind, _ in kinds_and_splits)
    splits = (only_split,) if only_split else ("train", None, "val", "test")

    dataset: Dataset | None = None
    for split in splits:
        split_files = [file for file in files if split_of_file[file] == split]
        if split is None and dataset:
            for file in split_files:
                if _parse_json(file):
                    dataset.faults.append(Fault(file, "", "names no split", "not read"))
            continue
        for file, document, passed_over in _choose_files(split_files, splits_per_kind):
            part = _read_document(file, document, search, split or "train")
            for path in passed_over:
                part.faults.append(Fault(path, "", f"{file.name} is of the same split", "not read"))
            dataset = join_datasets(dataset, part, file) if dataset else part
    if dataset is None:
        raise ZooError(f"{files[0]}: {NOT_COCO}.")
    return dataset


def _file_kind(file: Path) -> str:
    """Gives what a file's name says besides its split or subset: `instances` for `instances_val2017.json`."""
    if _subset_of(file):
        return "instances" if file.name.startswith("instances") else "person keypoints"
    return " ".join(word for word in words_in(file.stem) if word not in SPLIT_WORDS)


def _subset_of(file: Path) -> str | None:
    # CVAT names a file and a folder of images after each subset.
    match = CVAT_FILE.fullmatch(file.stem)
    return match[2] if match and (file.parent.parent / "images" / match[2]).is_dir() else None


def _choose_files(files: list[Path], splits_per_kind: Counter[str]) -> Iterator[tuple[Path, JsonObject, list[Path]]]:
    """Yields one split's files of the kind that has the most splits, or `instances`, with those passed over."""

    def rank(file: Path) -> tuple[int, bool, bool]:
        kind = _file_kind(file)
        return -splits_per_kind[kind], kind != "instances", "instances" not in kind.split()

    for current_rank, candidates in groupby(sorted(files, key=rank), rank):
        chosen = None
        for file in candidates:
            document = _parse_json(file)
            if document is None:
                continue
            if chosen and _file_kind(chosen) != _file_kind(file):
                raise ZooError(f"{chosen} and {file} could each be the annotations. Name the one that you mean.")
            passed_over = []
            if chosen is None:
                passed_over = [other for other in files if rank(other) > current_rank and other.parent == file.parent]
            yield file, document, passed_over
            chosen = file
        if chosen:
            return


def _parse_json(file: Path) -> JsonObject | None:
    """Parse a file. One of another kind, or without labels, gives None."""
    try:
        document = read_json(file)
    except UnreadableError as error:
        is_json_lines = "Extra data" in error.cause
        if _is_named_like_coco(file) or (not is_json_lines and LIKE_COCO.search(read_bytes(file, MAX_JSON_BYTES))):
            raise
        return None
    return _checked(file, document) if isinstance(document, dict) and "annotations" in document else None


def _checked(file: Path, document: Any) -> JsonObject | None:
    if not isinstance(document, dict) or "images" not in document or "categories" not in document:
        return None
    for section in SECTIONS:
        entries = document.get(section)
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise ZooError(f"{file}: '{section}' must be a list of objects.")
    return document


def _read_document(file: Path, document: JsonObject, search: ImageSearch, split: str) -> Dataset:
    builder = RecordBuilder()
    coco_dialects.attach_label_studios_keypoints(file, document, builder)
    categories = _categories_by_id(file, document)
    labels, flip = _labels_and_flip(file, categories, document["annotations"], builder)
    label_of = {category_id: label for label, category_id in enumerate(labels.ids)}
    images = _images_by_id(file, document)
    subset = _subset_of(file)
    names = [f"{subset}/{image['file_name']}" if subset else image["file_name"] for image in images.values()]
    named_split = split_of(file.relative_to(search.root))
    paths = [pair.image for pair in search.pair([Wanted([name], file.parent, named_split) for name in names])]
    coco_dialects.turn_label_studios_photos(document, dict(zip(images, paths, strict=True)))
    coco_dialects.settle_crowds(file, document["annotations"], builder)
    coco_dialects.settle_boxes(file, document["annotations"], images, builder)

    annotations_of = defaultdict(list)
    for position, entry in enumerate(document["annotations"], 1):
        annotation_id = entry.get("id", f"number {position}")
        place = f"annotation {annotation_id}"
        image_id = normalise_id(entry.get("image_id"))
        category_id = normalise_id(entry.get("category_id"))
        if image_id not in images:
            builder.add_fault(file, place, f"there is no image {image_id}", "object skipped")
        elif not isinstance(category_id, int) or category_id not in label_of:
            builder.add_fault(file, place, f"there is no category {category_id}", "object skipped")
        else:
            keypoints = _read_keypoints(file, place, entry, categories[category_id], builder)
            annotations_of[image_id].append(_read_annotation(place, label_of[category_id], entry, keypoints))

    records = []
    for (image_id, image), path in zip(images.items(), paths, strict=True):
        stated_size = (image.get("height"), image.get("width"))
        size = builder.image_size(file, f"image {image_id}", path, stated_size)
        if size and isinstance(path, Path):
            records.append(builder.make_record(file, path, image_id, size, annotations_of[image_id]))
    return Dataset(labels, {split: records}, builder.faults, flip)


def _images_by_id(file: Path, document: JsonObject) -> dict[int | str, JsonObject]:
    images: dict[int | str, JsonObject] = {}
    for image in document["images"]:
        if image.get("id") is None or not isinstance(image.get("file_name"), str):
            raise ZooError(f"{file}: each image needs an 'id' and a 'file_name', unlike {str(image)[:200]}.")
        image_id = normalise_id(image["id"])
        if image_id not in images:
            images[image_id] = image
        elif images[image_id]["file_name"] != image["file_name"]:
            raise ZooError(f"{file}: two images have the id {image['id']}, so their annotations cannot be told apart.")
    return images


def _categories_by_id(file: Path, document: JsonObject) -> dict[int, JsonObject]:
    categories: dict[int, JsonObject] = {}
    for category in document["categories"]:
        category_id = normalise_id(category.get("id"))
        if not isinstance(category_id, int) or category.get("name") in (None, ""):
            raise ZooError(
                f"{file}: each category needs a whole-number 'id' and a 'name', unlike {str(category)[:200]}."
            )
        first = categories.setdefault(category_id, category)
        if first["name"] != category["name"]:
            raise ZooError(f"{file}: two categories have the id {category_id}.")
    if 0 in categories and _category_zero_is_no_class(categories, document["annotations"]):
        del categories[0]
    return categories


def _category_zero_is_no_class(categories: dict[int, JsonObject], entries: list[JsonObject]) -> bool:
    # Roboflow lists the project itself as category 0, the parent of the real ones; other tools, the background.
    if any(normalise_id(entry.get("category_id")) == 0 for entry in entries):
        return False
    zero = categories[0]
    parents = [category.get("supercategory") for category_id, category in categories.items() if category_id != 0]
    is_project = zero.get("supercategory") == "none" and zero["name"] in parents
    is_background = tidy_name(zero["name"]).strip("_").lower() == "background"
    return is_project or is_background


def _labels_and_flip(
    file: Path, categories: dict[int, JsonObject], entries: list[JsonObject], builder: RecordBuilder
) -> tuple[Labels, tuple[int, ...] | None]:
    """Gives the labels and the flip, and sets the builder's keypoints: those of the category that has most."""
    names = {category_id: tidy_name(category["name"]) for category_id, category in categories.items()}
    usual_count = _usual_keypoint_count(entries)
    if usual_count is None:
        return make_labels(names), None

    with_keypoints = [category for category in categories.values() if _keypoint_names(category)]
    fullest = max(with_keypoints, key=lambda category: len(_keypoint_names(category)), default={})
    keypoint_names = _keypoint_names(fullest)
    if not keypoint_names:
        keypoint_names = [f"keypoint_{index}" for index in range(usual_count)]
    count = len(keypoint_names)
    if count > MAX_KEYPOINTS:
        raise ZooError(f"{file}: {count} keypoints are over the limit of {MAX_KEYPOINTS}.")
    builder.num_keypoints = count
    builder.sigmas = checked_sigmas(file, fullest.get("sigmas"), count)

    flip = flip_from_names(keypoint_names)
    for category in with_keypoints:
        if _keypoint_names(category) != keypoint_names:
            place = f"category {category['id']}"
            cause = f"its keypoints are not those of {fullest['name']!r}"
            builder.add_fault(file, place, cause, "matched by position, and images are not flipped")
            flip = None
    skeleton = _read_skeleton(fullest.get("skeleton"), count)
    return make_labels(names, keypoint_names, skeleton), flip


def _usual_keypoint_count(entries: list[JsonObject]) -> int | None:
    """Gives the commonest number of keypoints, or None if no annotation has any."""
    poses = filter(None, (_flatten(entry.get("keypoints")) for entry in entries))
    counts = [len(values) // 3 for values in poses]
    return statistics.mode(counts) if counts else None


def _keypoint_names(category: JsonObject) -> list[str]:
    names = category.get("keypoints")
    if not isinstance(names, list):
        return []
    return [tidy_name(name) for name in names]


def _read_skeleton(links: Any, count: int) -> list[tuple[int, int]]:
    # COCO counts keypoints from 1, but a file that mentions keypoint 0 cannot.
    keypoints = [to_number(keypoint) for keypoint in _flatten(links)]
    first = 0 if 0 in keypoints else 1
    skeleton = []
    for start, end in zip(keypoints[::2], keypoints[1::2], strict=False):
        if first <= start < first + count and first <= end < first + count:
            skeleton.append((int(start) - first, int(end) - first))
    return skeleton


def _flatten(values: Any) -> list[Any]:
    """Gives a list, or a list of lists, as one list."""
    if not isinstance(values, list):
        return []
    return [value for item in values for value in (item if isinstance(item, list) else [item])]


def _read_keypoints(
    file: Path, place: str, entry: JsonObject, category: JsonObject, builder: RecordBuilder
) -> np.ndarray | None:
    values = _flatten(entry.get("keypoints"))
    if not values:
        return None
    count = len(_keypoint_names(category)) or builder.num_keypoints
    if len(values) != 3 * count:
        cause = f"{len(values)} numbers are not x, y, visibility for {count} keypoints"
        builder.add_fault(file, place, cause, "they are dropped")
        return None
    return np.array([to_number(value) for value in values]).reshape(-1, 3)


def _read_annotation(place: str, label: int, entry: JsonObject, keypoints: np.ndarray | None) -> Annotation:
    return Annotation(
        place,
        label,
        box=_read_box(entry.get("bbox")),
        segmentation=entry.get("segmentation"),
        keypoints=keypoints,
        crowd=is_true(entry.get("iscrowd")),
        area=to_number(entry.get("area")),
    )


def _read_box(bbox: Any) -> tuple[float, float, float, float] | None:
    """Turns COCO's x, y, width, height into x1, y1, x2, y2. Anything but four values gives NaN, to be named later."""
    if not bbox:
        return None
    values = [to_number(value) for value in _flatten(bbox)]
    if len(values) != 4:
        return math.nan, math.nan, math.nan, math.nan
    x, y, width, height = values
    return x, y, x + width, y + height
