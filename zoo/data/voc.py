"""Pascal VOC: one XML file for each picture, and optional lists of the splits."""

from collections import defaultdict
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from .building import Builder, Stated, is_set, number, relative_ids
from .classes import make_labels
from .finding import Index, Search, parts_of, walk, with_suffix
from .records import Dataset, Record
from .splits import WORDS, split_of
from .text import UnreadableError, read_bytes, read_list, tidy
from .voc_masks import attach_masks

CORNERS = ("xmin", "ymin", "xmax", "ymax")


class Sheet(NamedTuple):
    """What one XML file says."""

    file: Path
    filename: str
    size: tuple[str, str]
    objects: list[Stated]


def read_folder(folder: Path, files: list[Path], search: Search) -> Dataset:
    """Splits are those of ImageSets/Main, or else those that the folders' names give."""
    builder = Builder()
    splits: dict[str, list[Path]] = defaultdict(list)
    sheets = with_suffix(files, ".xml")
    lists = [path for path in with_suffix(files, ".txt") if is_list(path) and path.parent.name.lower() == "main"]
    for path in lists:
        has_train = any(other.parent == path.parent and other.stem.lower() == "train" for other in lists)
        if (split := WORDS.get(path.stem.lower())) and not (path.stem.lower() == "trainval" and has_train):
            splits[split] += _listed(path, builder)
    if not splits:
        for sheet in sheets:
            splits[split_of(sheet.parent.relative_to(folder)) or "train"].append(sheet)
    elif any(path.stem.lower() == "trainval" for path in lists) and "train" not in {p.stem.lower() for p in lists}:
        held = set(splits.get("val", ()))
        splits["train"] = [sheet for sheet in splits["train"] if sheet not in held]
    if "train" not in splits:
        held = {sheet for members in splits.values() for sheet in members}
        if rest := [sheet for sheet in sheets if sheet not in held]:
            splits["train"] = rest
    return _read(splits, search, builder)


def read_file(file: Path, search: Search) -> Dataset:
    """One list of ImageSets, or one XML file."""
    builder = Builder()
    if is_list(file):
        return _read({"train": _listed(file, builder)}, replace(search, top=file.parents[2]), builder)
    return _read({"train": [file]}, search, builder)


def is_list(file: Path) -> bool:
    return file.suffix.lower() == ".txt" and file.parent.parent.name.lower() == "imagesets"


def _listed(file: Path, builder: Builder) -> list[Path]:
    top = file.parents[2]
    index, sheets = Index(with_suffix(walk(top), ".xml"), top), []
    for name, line in read_list(file).items():
        # A line may add a picture's suffix, or the flag of a list for one class.
        stem, *flag = name.rsplit(maxsplit=1) or [name]
        names = [name, name.rpartition(".")[0], stem if flag in (["1"], ["0"], ["-1"]) else ""]
        if match := index.find(*(f"Annotations/{each}.xml" for each in names if each)):
            sheets.append(match.paths[0])
        else:
            builder.note(file, f"line {line}", f"there is no XML file for {name!r}", "picture skipped")
    return list(dict.fromkeys(sheets))


def _read(splits: dict[str, list[Path]], search: Search, builder: Builder) -> Dataset:
    met: dict[str, int] = {}  # labels in the order met, until all the names are known
    masks = _mask_files(search.top)
    found = {split: _records(files, search, masks, met, builder) for split, files in splits.items()}
    names = sorted(met)
    table = np.array([names.index(name) + 1 for name in met], np.int64)
    found = {split: [replace(r, labels=table[r.labels]) for r in records] for split, records in found.items()}
    return Dataset(make_labels(dict(enumerate(names, 1))), found, builder.faults)


def _mask_files(top: Path) -> dict[tuple[str, ...], Path]:
    files = with_suffix(walk(top), ".png")
    return {_key(path, top): path for path in files if {"segmentationobject", "masks"} & _folders(path, top)}


def _folders(path: Path, top: Path) -> set[str]:
    return {part.lower() for part in path.parent.relative_to(top).parts}


def _key(path: Path, top: Path) -> tuple[str, ...]:
    """What the paths of an XML file and of its mask have in common."""
    parts = (tidy(part).lower() for part in path.relative_to(top).with_suffix("").parts)
    return tuple(part for part in parts if part not in ("annotations", "segmentationobject", "masks"))


def _records(
    files: list[Path], search: Search, masks: dict[tuple[str, ...], Path], met: dict[str, int], builder: Builder
) -> list[Record]:
    sheets = []
    for file in files:
        try:
            sheets.append(_sheet(file, met, builder))
        except UnreadableError as error:
            builder.note(file, "", error.cause, "picture skipped")
    homes = {split_of(folder.relative_to(search.top)) for folder in {file.parent for file in files}}
    wanted = [_picture_names(sheet, search.top) for sheet in sheets]
    pictures = search.locate(wanted, search.top, homes.pop() if len(homes) == 1 else None)

    records = []
    for sheet, picture, image_id in zip(sheets, pictures, relative_ids([s.file for s in sheets]), strict=True):
        if (size := builder.measure(sheet.file, "", picture, sheet.size)) and isinstance(picture, Path):
            if mask := masks.get(_key(sheet.file, search.top)):
                attach_masks(mask, sheet.objects, size, builder)
            records.append(builder.record(sheet.file, picture, image_id, size, sheet.objects))
    return records


def _picture_names(sheet: Sheet, top: Path) -> list[str]:
    """The XML file's own name comes first: the one inside it goes stale when files are renamed."""
    stem = sheet.file.relative_to(top).with_suffix("").as_posix()
    return [stem + PurePosixPath(*parts_of(sheet.filename)).suffix, stem, sheet.filename]


def _sheet(file: Path, met: dict[str, int], builder: Builder) -> Sheet:
    root, objects = _parse(file), []
    if root.tag != "annotation":
        raise UnreadableError(file, f"not Pascal VOC, whose root is <annotation> and not <{root.tag}>")
    for position, element in enumerate(root.iterfind("object"), 1):
        place = f"object {position}"
        if not (name := _text(element, "name")):
            builder.note(file, place, "has no name", "object skipped")
            continue
        has_box = element.find("bndbox") is not None
        box = [number(_text(element, f"bndbox/{corner}")) for corner in CORNERS] if has_box else None
        # Roboflow adds <polygon><x1/><y1/><x2/>…
        points = takewhile(bool, (_text(element, f"polygon/{axis}{n}") for n in count(1) for axis in "xy"))
        label, difficult = met.setdefault(name, len(met)), is_set(_text(element, "difficult"))
        objects.append(Stated(place, label, box, [number(value) for value in points], crowd=difficult))
    return Sheet(file, _text(root, "filename"), (_text(root, "size/height"), _text(root, "size/width")), objects)


def _text(element: Element, path: str) -> str:
    return tidy(element.findtext(path, ""))


def _parse(file: Path) -> Element:
    def refuse(*_: object) -> None:
        raise UnreadableError(file, "declares an XML entity, which is not allowed")

    tree, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler = lambda tag, _: tree.start(tag.lower(), {})
    parser.EndElementHandler = lambda tag: tree.end(tag.lower())
    parser.CharacterDataHandler = tree.data
    parser.EntityDeclHandler = refuse
    try:
        parser.Parse(read_bytes(file).lstrip(), True)
    except UnreadableError:
        raise
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise UnreadableError(file, f"not valid XML in UTF-8 or the encoding that it declares: {error}") from None
    return tree.close()
