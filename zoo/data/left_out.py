"""Reporting the label files and images that are left out when a folder is read in one format."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ..media.images import SUFFIXES
from ..media.label_images import is_cellpose_extra
from .file_search import with_suffix
from .readers import Detected, Reader, is_last_resort
from .records import Dataset, Fault
from .source import Source
from .splits import words_in
from .unknown_files import image_stems_of, unknown_files
from .values import name_key

MAX_NAMED_FILES = 3


def unlabelled_images(dataset: Dataset, source: Source) -> list[Path]:
    """Return the images that lie beside those of the dataset, and are not in it."""
    if source.is_file:
        return []
    used = {record.path for record in dataset.records}
    folders = {path.parent for path in used}
    images = with_suffix(source.files, *SUFFIXES)
    unused = [path for path in images if path.parent in folders and path not in used]
    others = [path for path in unused if not is_cellpose_extra(path)]
    if not others:
        return []
    masks = source.search.label_images(images, source.path)
    known = set(source.search.images_in(source.path))
    return [path for path in others if path in known and path not in masks]


def left_out_faults(
    dataset: Dataset, source: Source, detected: Detected, chosen: Reader, unlabelled: Sequence[Path]
) -> list[Fault]:
    """Return a fault for each group of label files that were not read.

    Args:
        dataset: What was read.
        source: What it was read from.
        detected: Every format that is present.
        chosen: The format that was read.
        unlabelled: The images that got no labels. Files of unknown kinds matter only if there are such images.
    """
    faults = []
    explained = {fault.file for fault in dataset.faults} | dataset.label_files | set(detected[chosen])
    for reader, files in detected.items():
        if is_last_resort(reader):
            continue
        others = [file for file in files if file not in explained]
        explained.update(files)
        if reader.name != chosen.name:
            remedy = f'choose it with --data-format {reader.name}, or data_format="{reader.name}" in Python'
            faults += grouped_faults(others, f"in another format, {reader.title} ({remedy})")
        elif chosen.name != "yolo":  # whose reader reports unused files itself
            faults += grouped_faults(others, "in another form than the files that were read")

    unknown = [file for file in unknown_files(source) if file not in explained]
    stems = {name_key(path.stem) for path in unlabelled}
    name_matches = [file for file in unknown if image_stems_of(file) & stems]
    # One file may also hold the labels of many images.
    used_stems = {name_key(record.path.stem) for record in dataset.records}
    candidates = [file for file in unknown if unlabelled and not _is_notes(file)]
    shared_files = [file for file in candidates if not image_stems_of(file) & used_stems]
    return faults + grouped_faults(name_matches or shared_files, "of a kind that is not known")


def grouped_faults(files: Sequence[Path], description: str) -> list[Fault]:
    """Return one fault for the files of each suffix."""
    by_suffix = defaultdict(list)
    for file in files:
        by_suffix[file.suffix.lower()].append(file)
    faults = []
    for first, *others in by_suffix.values():
        names = ", ".join(file.name for file in others[:MAX_NAMED_FILES])
        if len(others) > MAX_NAMED_FILES:
            names += ", …"
        subject = f"it and {len(others):,} more ({names}) are" if others else "is"
        faults.append(Fault(first, "", f"{subject} {description}", "not read"))
    return faults


def _is_notes(file: Path) -> bool:
    """Return whether this is a text file whose name does not suggest labels, such as a list or notes."""
    return file.suffix.lower() == ".txt" and not {"labels", "annotations", "gt"} & set(words_in(file.stem))
