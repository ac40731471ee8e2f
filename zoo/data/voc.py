"""Pascal VOC: one XML file for each image, and optional lists of the splits."""

import math
import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from ..text_files import UnreadableError
from .classes import make_labels
from .file_search import data_files, image_ids_from_paths, path_parts, with_suffix
from .geometry import rotated_rectangle
from .pairing import FileIndex, ImageQuery, ImageSearch
from .record_builder import Annotation, RecordBuilder
from .records import Dataset, Record
from .source import Source, start_of
from .splits import SPLIT_WORDS, split_of
from .values import is_true, read_list, tidy_name, to_number
from .voc_masks import attach_masks
from .xml_files import Element, read_xml

ROOT_TAG = re.compile(rb"<(\w+:)?annotation[\s/>]")
SIDECARS = (".aux.xml", ".shp.xml")  # of GDAL and ArcGIS
CORNERS = ("xmin", "ymin", "xmax", "ymax")
ROTATED_FIELDS = ("cx", "cy", "w", "h", "angle")
INSTANCE_MASK_FOLDERS = ("segmentationobject", "masks")


class AnnotationFile(NamedTuple):
    """The content of one XML file."""

    path: Path
    image_name: str
    stated_size: tuple[str, str]  # height and width
    annotations: list[Annotation]


def detect(source: Source) -> list[Path]:
    """Return the XML files whose root is <annotation>, or a list of ImageSets that is given by itself."""
    if source.is_file and is_image_set(source.path):
        return [source.path]
    return [file for file in source.with_suffix(".xml") if ROOT_TAG.search(start_of(file))]


def read(files: list[Path], source: Source) -> Dataset:
    """Read a folder, a list of ImageSets, or one XML file."""
    if source.is_file:
        return _read_file(source.path, source.search)
    return _read_folder(source.path, source.files, source.search)


def _read_folder(folder: Path, files: list[Path], search: ImageSearch) -> Dataset:
    """Read a folder, with the splits of ImageSets/Main, or else those in the folders' names."""
    builder = RecordBuilder()
    xml_files = [file for file in with_suffix(files, ".xml") if not file.name.lower().endswith(SIDECARS)]
    lists = [path for path in files if is_image_set(path) and path.parent.name.lower() == "main"]
    splits = _splits_from_lists(lists, builder)
    if not splits:
        for file in xml_files:
            split = split_of(file.parent.relative_to(folder)) or "train"
            splits.setdefault(split, []).append(file)
    in_a_split = {file for split_files in splits.values() for file in split_files}
    rest = [file for file in xml_files if file not in in_a_split]
    if rest and "train" not in splits:
        splits["train"] = rest
    else:
        builder.add_unlisted(rest)
    return _read_splits(splits, search, builder)


def _read_file(file: Path, search: ImageSearch) -> Dataset:
    """Read one list of ImageSets, or one XML file."""
    builder = RecordBuilder()
    xml_files = [file]
    if is_image_set(file):
        xml_files = _listed_xml_files(file, builder)
        search = ImageSearch(file.parents[2], search.images)
    return _read_splits({"train": xml_files}, search, builder)


def is_image_set(file: Path) -> bool:
    """Return whether this is a list of images, such as ImageSets/Main/train.txt."""
    return file.suffix.lower() == ".txt" and file.parent.parent.name.lower() == "imagesets"


def _splits_from_lists(lists: list[Path], builder: RecordBuilder) -> dict[str, list[Path]]:
    """Return each split's XML files. `trainval`, less the validation images, stands in for a missing `train`."""
    splits: dict[str, list[Path]] = defaultdict(list)
    folders_with_train = {path.parent for path in lists if path.stem.lower() == "train"}
    for path in lists:
        name = path.stem.lower()
        if name == "trainval" and path.parent in folders_with_train:
            continue
        if name in SPLIT_WORDS:
            splits[SPLIT_WORDS[name]] += _listed_xml_files(path, builder)
    has_trainval = any(path.stem.lower() == "trainval" for path in lists)
    if has_trainval and not folders_with_train:
        validation = set(splits.get("val", ()))
        splits["train"] = [file for file in splits["train"] if file not in validation]
    return splits


def _listed_xml_files(list_file: Path, builder: RecordBuilder) -> list[Path]:
    root = list_file.parents[2]
    index = FileIndex(with_suffix(data_files(root), ".xml"), root)
    xml_files = []
    for entry, line in read_list(list_file).items():
        candidates = [f"Annotations/{stem}.xml" for stem in _possible_stems(entry)]
        match = index.find(ImageQuery(candidates, root))
        if match:
            xml_files.append(match.paths[0])
        else:
            builder.add_fault(list_file, f"line {line}", f"there is no XML file for {entry!r}", "image skipped")
    return list(dict.fromkeys(xml_files))


def _possible_stems(entry: str) -> list[str]:
    # A line may add an image's suffix, or the flag of a list for one class.
    without_suffix = entry.rpartition(".")[0]
    stems = [entry, without_suffix]
    fields = entry.rsplit(maxsplit=1)
    if len(fields) == 2 and fields[1] in ("1", "0", "-1"):
        stems.append(fields[0])
    return [stem for stem in stems if stem]


def _read_splits(splits: dict[str, list[Path]], search: ImageSearch, builder: RecordBuilder) -> Dataset:
    provisional_labels: dict[str, int] = {}  # in the order met, until all the names are known
    mask_files = _mask_files(search.root)
    records_of = {}
    for split, files in splits.items():
        records_of[split] = _read_records(files, search, mask_files, provisional_labels, builder)

    names = sorted(provisional_labels)
    final_labels = np.array([names.index(name) + 1 for name in provisional_labels], np.int64)  # a lookup table
    for split, records in records_of.items():
        records_of[split] = [replace(record, labels=final_labels[record.labels]) for record in records]
    labels = make_labels(dict(enumerate(names, 1)))
    listed = {file for files in splits.values() for file in files}
    return Dataset(labels, records_of, builder.faults, label_files=frozenset({*listed, *mask_files.values()}))


def _mask_files(root: Path) -> dict[tuple[str, ...], Path]:
    mask_files = {}
    for path in with_suffix(data_files(root), ".png"):
        folders = path.parent.relative_to(root).parts
        if any(folder.lower() in INSTANCE_MASK_FOLDERS for folder in folders):
            mask_files[_mask_key(path, root)] = path
    return mask_files


def _mask_key(path: Path, root: Path) -> tuple[str, ...]:
    """Return a key that the paths of an XML file and of its mask share."""
    relative = path.relative_to(root).with_suffix("")
    parts = [unicodedata.normalize("NFC", part).lower() for part in relative.parts]
    return tuple(part for part in parts if part not in ("annotations", *INSTANCE_MASK_FOLDERS))


def _read_records(
    files: list[Path],
    search: ImageSearch,
    mask_files: dict[tuple[str, ...], Path],
    provisional_labels: dict[str, int],
    builder: RecordBuilder,
) -> list[Record]:
    """Read one split's XML files, with each one's image and any instance mask. The labels are provisional."""
    xml_files = []
    for file in files:
        try:
            xml_files.append(_read_annotation_file(file, provisional_labels, builder))
        except UnreadableError as error:
            builder.add_fault(file, "", error.cause, "image skipped")

    folders = {file.parent for file in files}
    folder_splits = {split_of(folder.relative_to(search.root)) for folder in folders}
    split = folder_splits.pop() if len(folder_splits) == 1 else None
    queries = [ImageQuery(_image_names(xml, search.root), search.root, split, xml.path) for xml in xml_files]
    images = [pair.image for pair in search.pair(queries)]
    image_ids = image_ids_from_paths([xml.path for xml in xml_files])

    records = []
    for xml, image, image_id in zip(xml_files, images, image_ids, strict=True):
        size = builder.image_size(xml.path, "", image, xml.stated_size)
        if size and isinstance(image, Path):
            mask_file = mask_files.get(_mask_key(xml.path, search.root))
            if mask_file:
                attach_masks(mask_file, xml.annotations, size, builder)
            records.append(builder.make_record(xml.path, image, image_id, size, xml.annotations))
    return records


def _image_names(xml: AnnotationFile, root: Path) -> list[str]:
    # The XML file's own name comes first: the one inside it goes stale when files are renamed.
    stem = xml.path.relative_to(root).with_suffix("").as_posix()
    suffix = PurePosixPath(*path_parts(xml.image_name)).suffix
    return [stem + suffix, stem, xml.image_name]


def _read_annotation_file(file: Path, provisional_labels: dict[str, int], builder: RecordBuilder) -> AnnotationFile:
    """Read one XML file, adding any new class names to `provisional_labels`."""
    document = read_xml(file)
    if document.tag != "annotation":
        raise UnreadableError(file, f"not Pascal VOC, whose root is <annotation> and not <{document.tag}>")
    annotations = []
    for position, element in enumerate(document.iterfind(".//object"), 1):
        place = f"object {position}"
        name = _text_at(element, "name")
        if not name:
            builder.add_fault(file, place, "has no name", "object skipped")
            continue
        label = provisional_labels.setdefault(name, len(provisional_labels))
        difficult = is_true(_text_at(element, "difficult"))
        boxes = [_read_box(bndbox) for bndbox in element.iterfind("bndbox")]
        if len(boxes) > 1:  # some tools list all of a class's objects in one element
            for number, box in enumerate(boxes, 1):
                annotations.append(Annotation(f"{place}, box {number}", label, box, crowd=difficult))
        else:
            only_box = boxes[0] if boxes else None
            corners = _read_rotated_corners(element, only_box)
            upright_box = only_box if corners is None else None  # CVAT's is the box before its rotation
            polygon = _read_polygon(element)
            annotations.append(Annotation(place, label, upright_box, polygon, crowd=difficult, rotated_corners=corners))
    stated_size = (_text_at(document, "size/height"), _text_at(document, "size/width"))
    return AnnotationFile(file, _text_at(document, "filename"), stated_size, annotations)


def _read_box(bndbox: Element) -> list[float]:
    return [to_number(_text_at(bndbox, corner)) for corner in CORNERS]


def _read_rotated_corners(element: Element, box: list[float] | None) -> np.ndarray | None:
    """Read roLabelImg's <robndbox>, whose angle is in radians, or CVAT's attribute, in degrees. Both are clockwise."""
    if element.find("robndbox") is not None:
        x, y, width, height, angle = (to_number(_text_at(element, f"robndbox/{key}")) for key in ROTATED_FIELDS)
        box, degrees = [x - width / 2, y - height / 2, x + width / 2, y + height / 2], math.degrees(angle)
    else:
        degrees = to_number(_text_at(element, "attributes/attribute[name='rotation']/value"))
        if not box or not degrees or math.isnan(degrees):
            return None
    return rotated_rectangle(box, degrees) if np.isfinite([*box, degrees]).all() else np.full((4, 2), np.nan)


def _read_polygon(element: Element) -> list[float]:
    """Read Roboflow's <polygon><x1/><y1/><x2/>…, up to the first value that is missing."""
    values: list[float] = []
    point = 1
    while True:
        for axis in ("x", "y"):
            text = _text_at(element, f"polygon/{axis}{point}")
            if not text:
                return values
            values.append(to_number(text))
        point += 1


def _text_at(element: Element, path: str) -> str:
    return tidy_name(element.findtext(path, ""))
