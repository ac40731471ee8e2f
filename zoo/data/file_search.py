"""Listing a dataset's images, and resolving paths as people write them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path

from ..files import files_in
from ..markers import MARKER_FILE, is_prelabel_folder, without_earlier, without_outputs
from ..media.images import SUFFIXES
from ..media.label_images import MASK_ENDING
from .values import name_key

MASK_FOLDERS = {"segmentationobject", "segmentationclass", "masks"}
PREVIEW_FOLDER = re.compile(r"(Annotations|SegmentationClass|SegmentationObject)?Visualization")
ANNOTATION_FOLDER = re.compile(r"^ann|annot|label|xml|json", re.IGNORECASE)


def with_suffix(files: Iterable[Path], *suffixes: str) -> list[Path]:
    return [path for path in files if path.suffix.lower() in suffixes]


def data_files(folder: Path) -> list[Path]:
    """Return the files in a folder and below it, without those that commands have moved to `earlier`."""
    return without_earlier(files_in(folder), folder)


def prelabel_folders(files: Iterable[Path], folder: Path) -> list[Path]:
    """Return the subfolders in which `predict` wrote labels, given the folder's files."""
    with_marker = {file.parent for file in files if file.name == MARKER_FILE} - {folder}
    return sorted(filter(is_prelabel_folder, with_marker))


def without_predictions(files: list[Path], folder: Path) -> list[Path]:
    """Drop the labels and the copies of images that `predict` wrote below a folder."""
    marked = set(prelabel_folders(files, folder))
    return [file for file in files if marked.isdisjoint(file.parents)] if marked else files


def images_in(folder: Path) -> list[Path]:
    """Return a folder's images, without masks, labelme's previews, and what `check` and `predict` drew or copied.

    A mask is a file in a folder of masks that is named after an image elsewhere, or most of whose neighbours are.
    That is narrower than `find_label_images`, since labels may well be for a photo called `a_mask.jpg`.
    """
    files = data_files(folder)
    images = without_outputs(with_suffix(without_predictions(files, folder), *SUFFIXES), folder)
    if not images:  # a folder that holds only predictions is read
        marked = set(prelabel_folders(files, folder))
        images = [path for path in with_suffix(files, *SUFFIXES) if not marked.isdisjoint(path.parents)]
    images = [path for path in images if not path.stem.startswith("contact_sheet")]
    images = [path for path in images if not PREVIEW_FOLDER.fullmatch(path.parent.name)]
    maybe_masks = {path for path in images if _is_among_masks(path, folder)}
    stems = {name_key(path.stem) for path in images if path not in maybe_masks}
    masks = {path for path in maybe_masks if _image_stem_of_mask(path) in stems}
    masks_in = Counter(path.parent for path in masks)
    files_in_folder = Counter(path.parent for path in maybe_masks)
    masks |= {path for path in maybe_masks if 2 * masks_in[path.parent] >= files_in_folder[path.parent]}
    return [path for path in images if path not in masks]


def _is_among_masks(path: Path, folder: Path) -> bool:
    # Under `images`, a folder `masks` holds photos of masks, such as face masks.
    parts = [part.lower() for part in path.parts[len(folder.parts) - 1 : -1]]  # from `folder` to the file's parent
    return "images" not in parts and bool(MASK_FOLDERS & set(parts[1:]))


def _image_stem_of_mask(mask: Path) -> str:
    return MASK_ENDING.sub("", name_key(mask.stem))


def path_parts(name: str) -> list[str]:
    """Split a path that was written on any operating system."""
    return [part for part in re.split(r"[\\/]", name.strip()) if part not in ("", ".")]


def find_ignoring_case(path: Path) -> Path | None:
    """Return the path as it is spelt on disk, or None. Paths written on Windows may differ from it in case."""
    try:
        if path.drive.startswith("\\\\"):  # a network share that only the file names
            return None
        if path.exists():
            return path.resolve() if ".." in path.parts else path
        if not path.name:
            return None
        parent = find_ignoring_case(path.parent)
        if parent is None:
            return None
        for sibling in parent.iterdir():
            if name_key(sibling.name) == name_key(path.name):
                return sibling
        return None
    except (OSError, ValueError):
        return None


def shared_depth(paths: Iterable[Path]) -> int:
    """Return the number of leading parts that all paths share."""
    levels = zip(*(path.parts for path in paths), strict=False)
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, levels)))


def image_ids_from_paths(paths: Sequence[Path]) -> list[str]:
    """Make ids for a format that has none: each path below the common folder, without its suffix."""
    depth = shared_depth(path.parent for path in paths)
    return ["/".join((*path.parts[depth:-1], path.stem)) for path in paths]


def dataset_root(folder: Path) -> Path:
    """Return the dataset's root folder, given the folder of its annotations."""
    for candidate in (folder, folder.parent):
        if candidate.name.lower() in ("annotations", "labels"):
            return candidate.parent
    if ANNOTATION_FOLDER.search(folder.name) and not images_in(folder):
        return folder.parent
    return folder
