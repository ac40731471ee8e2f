"""Naming the label files and the images that reading a folder in one format leaves out."""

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


def unlabelled_images(dataset: Dataset, source: Source) -> list[Path]:
    """Return the images that lie beside those of the data set, and are not in it."""
    if source.is_file:
        return []
    used = {record.path for record in dataset.records}
    folders = {path.parent for path in used}
    images = with_suffix(source.files, *SUFFIXES)
    others = [path for path in images if path.parent in folders and path not in used and not is_cellpose_extra(path)]
    masks = source.search.label_images(images, source.path) if others else {}
    known = set(source.search.images_in(source.path)) if others else set()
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
            action = f"{reader.title} (--data-format {reader.name} chooses that)"
            faults += grouped_faults(others, f"in another format, {action}")
        elif chosen.name != "yolo":  # whose data.yaml names its own strays
            faults += grouped_faults(others, "in another form than the files that were read")

    unknown = [file for file in unknown_files(source) if file not in explained]
    stems = {name_key(path.stem) for path in unlabelled}
    namesakes = [file for file in unknown if image_stems_of(file) & stems]
    # One file may also hold the labels of many images.
    used_stems = {name_key(record.path.stem) for record in dataset.records}
    lists = [file for file in unknown if unlabelled and not image_stems_of(file) & used_stems and not _is_notes(file)]
    return faults + grouped_faults(namesakes or lists, "of a kind that is not known")


def grouped_faults(files: Sequence[Path], description: str) -> list[Fault]:
    """Return one fault for the files of each suffix."""
    by_suffix = defaultdict(list)
    for file in files:
        by_suffix[file.suffix.lower()].append(file)
    faults = []
    for first, *others in by_suffix.values():
        names = ", ".join(file.name for file in others[:3]) + (", …" if others[3:] else "")
        subject = f"it and {len(others)} more ({names}) are" if others else "is"
        faults.append(Fault(first, "", f"{subject} {description}", "not read"))
    return faults


def _is_notes(file: Path) -> bool:
    """Tell whether this is a text file whose name does not speak of labels, as those of lists and notes do not."""
    return file.suffix.lower() == ".txt" and not {"labels", "annotations", "gt"} & set(words_in(file.stem))
