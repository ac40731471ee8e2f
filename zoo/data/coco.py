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
from ..text import plural
from ..text_files import MAX_JSON_BYTES, UnreadableError, read_bytes, read_json
from . import coco_dialects
from .classes import MAX_KEYPOINTS, checked_sigmas, flip_from_names, join_datasets, make_labels
from .file_search import with_suffix
from .pairing import ImageQuery, ImageSearch
from .record_builder import Annotation, RecordBuilder
from .records import Dataset, Fault
from .source import Source
from .splits import NO_SPLIT_IN_NAME, SPLIT_WORDS, split_of, words_in
from .values import is_true, normalise_id, tidy_name, to_number

JsonObject = dict[str, Any]
SECTIONS = ("images", "annotations", "categories")
NOT_COCO = "not COCO JSON, which has the lists 'images', 'annotations' and 'categories'"
PARSED_ONCE_BYTES = 20_000_000  # a larger file is detected by the names of its lists
CVAT_FILE = re.compile(r"(instances|person_keypoints)_(.+)")  # and its subset
LIKE_COCO = re.compile(rb'"(images|annotations|categories)"\s*:\s*\[')


def detect(source: Source) -> list[Path]:
    """Return the JSON files that look like COCO's, provided that at least one is COCO or is damaged."""
    candidates = [file for file in source.with_suffix(".json") if source.is_file or _may_be_coco(file)]
    smallest_first = sorted(candidates, key=lambda file: file.stat().st_size)
    return candidates if any(_is_coco(file, source.is_file) for file in smallest_first) else []


def read(files: list[Path], source: Source) -> Dataset:
    """Read one file, or the files of a folder's splits."""
    if source.is_file:
        document = _checked_document(source.path, read_json(source.path))
        if document is None:
            raise ZooError(f"{source.path}: {NOT_COCO}.")
        return _read_document(source.path, document, source.search, "train")
    return _read_splits(files, source.search)


def detect_above(source: Source) -> list[Path]:
    """Return the annotation files further up from a folder of one split's images, such as val2017 or images/val."""
    split = None if source.is_file else split_of(Path(source.path.name))
    if not split:
        return []
    for root in source.path.parents[:2]:
        annotation_files = files_in(root / "annotations")
        files = [file for file in annotation_files if split_of(file.relative_to(root)) == split]
        if detect(replace(source, files=files)):
            return with_suffix(annotation_files, ".json")
    return []


def read_above(files: list[Path], source: Source) -> Dataset:
    """Read the split that a folder of images is named after."""
    root = next(root for root in source.path.parents if files[0].is_relative_to(root / "annotations"))
    search = ImageSearch(root, source.search.images or source.path)
    return _read_splits(files, search, split_of(Path(source.path.name)))


def _may_be_coco(file: Path) -> bool:
    """Return whether a file's name, size or keys suggest COCO, without parsing it."""
    if _is_named_like_coco(file) or file.stat().st_size > MAX_JSON_BYTES:
        return True
    try:
        content = read_bytes(file, MAX_JSON_BYTES).replace(b"\0", b"")  # so that UTF-16 reads as ASCII
    except UnreadableError:
        return False
    return b'"categories"' in content or bool(LIKE_COCO.search(content))


def _is_coco(file: Path, is_given_directly: bool) -> bool:
    """Return whether a file is COCO JSON or is damaged. One that was found in a folder must have annotations."""
    try:
        if file.stat().st_size > PARSED_ONCE_BYTES:
            sections = set(LIKE_COCO.findall(read_bytes(file, MAX_JSON_BYTES)))
            if len(sections) == len(SECTIONS):
                return True
        document = _checked_document(file, read_json(file)) if is_given_directly else _parse_json(file)
        return bool(document)
    except ZooError:  # reading it will report the cause
        return True


def _is_named_like_coco(file: Path) -> bool:
    return bool({"instances", "annotations", "coco"} & set(words_in(file.stem)))


def _read_splits(files: list[Path], search: ImageSearch, only_split: str | None = None) -> Dataset:
    """Read and join each split's files. Those that name no split are for training, unless others are named so."""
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
                    dataset.faults.append(Fault(file, "", NO_SPLIT_IN_NAME, "not read"))
            continue
        for file, document, skipped in _choose_files(split_files, splits_per_kind):
            part = _read_document(file, document, search, split or "train")
            for path in skipped:
                part.faults.append(Fault(path, "", f"{file.name} is of the same split", "not read"))
            dataset = join_datasets(dataset, part, file) if dataset else part
    if dataset is None:
        raise ZooError(f"{files[0]}: {NOT_COCO}.")
    return dataset


def _file_kind(file: Path) -> str:
    """Return a file's name without its split or subset: `instances` for `instances_val2017.json`."""
    if _subset_of(file):
        return "instances" if file.name.startswith("instances") else "person keypoints"
    return " ".join(word for word in words_in(file.stem) if word not in SPLIT_WORDS)


def _subset_of(file: Path) -> str | None:
    # CVAT names a file and a folder of images after each subset.
    match = CVAT_FILE.fullmatch(file.stem)
    if match and (file.parent.parent / "images" / match[2]).is_dir():
        return match[2]
    return None


def _choose_files(files: list[Path], splits_per_kind: Counter[str]) -> Iterator[tuple[Path, JsonObject, list[Path]]]:
    """Yield the files to read for one split, each with its document and the files that are skipped in its favour.

    The kind of file that exists for the most splits is preferred, and then `instances`.
    """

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
            skipped = []
            if chosen is None:
                skipped = [other for other in files if rank(other) > current_rank and other.parent == file.parent]
            yield file, document, skipped
            chosen = file
        if chosen:
            return


def _parse_json(file: Path) -> JsonObject | None:
    """Parse a COCO file. Return None for other JSON, and for a file without annotations."""
    try:
        document = read_json(file)
    except UnreadableError as error:
        is_json_lines = "Extra data" in error.cause
        if _is_named_like_coco(file):
            raise
        if not is_json_lines and LIKE_COCO.search(read_bytes(file, MAX_JSON_BYTES)):
            raise
        return None
    has_annotations = isinstance(document, dict) and "annotations" in document
    return _checked_document(file, document) if has_annotations else None


def _checked_document(file: Path, document: Any) -> JsonObject | None:
    if not isinstance(document, dict) or "images" not in document or "categories" not in document:
        return None
    for section in SECTIONS:
        entries = document.get(section)
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise ZooError(f"{file}: '{section}' must be a list of objects.")
    return document


def _read_document(file: Path, document: JsonObject, search: ImageSearch, split: str) -> Dataset:
    """Convert one parsed COCO file to a dataset with a single split, correcting other tools' dialects first."""
    builder = RecordBuilder()
    coco_dialects.attach_label_studio_keypoints(file, document, builder)
    categories = _categories_by_id(file, document)
    labels, flip = _labels_and_flip(file, categories, document["annotations"], builder)
    label_of = {category_id: label for label, category_id in enumerate(labels.ids)}
    images = _images_by_id(file, document)
    subset = _subset_of(file)
    names = [f"{subset}/{image['file_name']}" if subset else image["file_name"] for image in images.values()]
    named_split = split_of(file.relative_to(search.root))
    queries = [ImageQuery([name], file.parent, named_split) for name in names]
    paths = [pair.image for pair in search.pair(queries)]
    coco_dialects.fix_label_studio_rotation(document, dict(zip(images, paths, strict=True)))
    coco_dialects.fix_crowds(file, document["annotations"], builder)
    coco_dialects.fix_boxes(file, document["annotations"], images, builder)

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
            annotation = _read_annotation(place, label_of[category_id], entry, keypoints)
            annotations_of[image_id].append(annotation)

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
    """Return the labels and the keypoint flip, and set the builder's keypoints from the category that has the most."""
    names = {category_id: tidy_name(category["name"]) for category_id, category in categories.items()}
    common_count = _commonest_keypoint_count(entries)
    if common_count is None:
        return make_labels(names), None

    with_keypoints = [category for category in categories.values() if _keypoint_names(category)]
    reference = max(with_keypoints, key=lambda category: len(_keypoint_names(category)), default={})
    keypoint_names = _keypoint_names(reference)
    if not keypoint_names:
        keypoint_names = [f"keypoint_{index}" for index in range(common_count)]
    count = len(keypoint_names)
    if count > MAX_KEYPOINTS:
        raise ZooError(f"{file}: {count} keypoints are over the limit of {MAX_KEYPOINTS}.")
    builder.num_keypoints = count
    builder.sigmas = checked_sigmas(file, reference.get("sigmas"), count)

    flip = flip_from_names(keypoint_names)
    for category in with_keypoints:
        if _keypoint_names(category) != keypoint_names:
            place = f"category {category['id']}"
            cause = f"its keypoints are not those of {reference['name']!r}"
            builder.add_fault(file, place, cause, "matched by position, and images are not flipped")
            flip = None
    skeleton = _read_skeleton(reference.get("skeleton"), count)
    return make_labels(names, keypoint_names, skeleton), flip


def _commonest_keypoint_count(entries: list[JsonObject]) -> int | None:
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
    """Flatten a list by one level. Anything else becomes an empty list."""
    if not isinstance(values, list):
        return []
    flat: list[Any] = []
    for item in values:
        flat += item if isinstance(item, list) else [item]
    return flat


def _read_keypoints(
    file: Path, place: str, entry: JsonObject, category: JsonObject, builder: RecordBuilder
) -> np.ndarray | None:
    """Return an annotation's keypoints as [K, 3], or None if it has none or the wrong number."""
    values = _flatten(entry.get("keypoints"))
    if not values:
        return None
    count = len(_keypoint_names(category)) or builder.num_keypoints
    if len(values) != 3 * count:
        cause = f"its keypoints have {plural(len(values), 'number')}, not {3 * count} (x, y and visibility of each)"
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
        rotated_corners=entry.get(coco_dialects.ROTATED_CORNERS),
    )


def _read_box(bbox: Any) -> tuple[float, float, float, float] | None:
    """Convert COCO's x, y, width, height to x1, y1, x2, y2. Anything but four values becomes NaN, a fault later."""
    if not bbox:
        return None
    values = [to_number(value) for value in _flatten(bbox)]
    if len(values) != 4:
        return math.nan, math.nan, math.nan, math.nan
    x, y, width, height = values
    return x, y, x + width, y + height
