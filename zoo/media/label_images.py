"""Telling label images from the images that they label, by their names. docs/data.md lists the layouts."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import ZooError
from .channels import stored_page

MASK_FOLDER = re.compile(
    r"(?<![a-z])(?i:masks?|instances)(?![a-z])|Masks?(?![a-z])|^(?i:labels?|segmentationobject|segmentationclass)$"
)
MASK_ENDING = re.compile(r"[-_. ](cp_masks|masks?|instances?|labels?|seg|gt)$", re.IGNORECASE)
CELLPOSE_EXTRAS = re.compile(r"_(flows|dP|cp_output|outlines)$")
IMAGE_ENDING = "_img"  # Cellpose pairs a_img.tif with a_masks.tif
MIN_FLAT_SHARE = 0.7  # of a label image's pixels, which equal their neighbour


class LabelImage(NamedTuple):
    """What a label image's name says about it."""

    image_stem: str
    is_one_object: bool  # whether it is one of a folder of masks for one image


def find_label_images(files: Sequence[Path], root: Path, elsewhere: Sequence[Path] = ()) -> dict[Path, LabelImage]:
    """Find the image files that are named as the masks of other images.

    Args:
        files: The image files in `root` and below it.
        root: The dataset's folder. Only the names of folders below it count.
        elsewhere: Further images, none of which is a mask.

    Returns:
        The masks. A folder that holds some is a folder of masks, so its other files are among them.
    """
    is_mask_folder = {folder: _is_mask_folder(folder, root) for folder in {path.parent for path in files}}
    images = [path for path in files if not is_mask_folder[path.parent]] + list(elsewhere)
    folders_of_stem = defaultdict(set)
    for image in images:
        for stem in _stems(image):
            folders_of_stem[stem].add(image.parent)
    image_folder_names = {_folded(image.parent.name) for image in images}
    files_per_folder = Counter(path.parent for path in {*files, *elsewhere})

    masks = {}
    for path in files:
        stem = _without_ending(path)
        if not is_mask_folder[path.parent]:
            if MASK_ENDING.search(_stem(path)) and _folded(stem) in folders_of_stem:
                masks[path] = LabelImage(stem, is_one_object=False)
            continue
        folder, owner = path.parent, path.parent.parent
        # In the layout ID/masks/*.png, the image ID is the only file in ID or in ID/images.
        owners_folders = folders_of_stem.get(_folded(owner.name), set()) & {owner, owner / "images"}
        has_lone_owner = [files_per_folder[parent] for parent in owners_folders] == [1]
        if _folded(folder.name) in folders_of_stem and _folded(folder.name) not in image_folder_names:
            masks[path] = LabelImage(folder.name, is_one_object=True)  # masks/ID/*.png
        elif has_lone_owner and (files_per_folder[folder] > 1 or _folded(stem) != _folded(owner.name)):
            masks[path] = LabelImage(owner.name, is_one_object=True)  # ID/masks/*.png
        elif _folded(_stem(path)) in folders_of_stem:
            masks[path] = LabelImage(_stem(path), is_one_object=False)
        elif _folded(stem) in folders_of_stem:
            masks[path] = LabelImage(stem, is_one_object=False)

    used_folders = {path.parent for path in masks if is_mask_folder[path.parent]}
    orphans = [path for path in files if path.parent in used_folders and path not in masks]
    return masks | {path: LabelImage(_without_ending(path), is_one_object=False) for path in orphans}


def is_cellpose_extra(path: Path) -> bool:
    """Return whether this is one of the further images that Cellpose saves beside its masks."""
    return bool(CELLPOSE_EXTRAS.search(path.stem))


def masks_among(files: Sequence[Path], root: Path) -> list[Path]:
    """Return the files that are named as masks and consist of flat regions, unlike photos of people in masks."""
    return [path for path in sorted(find_label_images(files, root)) if _is_flat(path)]


def _is_flat(path: Path) -> bool:
    try:
        values = stored_page(path).stored
    except ZooError:  # it is reported when it is read as an image
        return False
    equal_neighbours = (values[:, 1:] == values[:, :-1]).all(2)
    return bool(np.count_nonzero(equal_neighbours) >= MIN_FLAT_SHARE * equal_neighbours.size)


def _is_mask_folder(folder: Path, root: Path) -> bool:
    """Return whether a folder or a parent is named for masks. Only names below `root` and any `images` count."""
    below_images = takewhile(lambda part: part.lower() != "images", reversed(folder.relative_to(root).parts))
    return any(MASK_FOLDER.search(part) for part in below_images)


def _stem(path: Path) -> str:
    return path.stem.removesuffix(".ome")


def _without_ending(mask: Path) -> str:
    return MASK_ENDING.sub("", _stem(mask))


def _stems(image: Path) -> set[str]:
    """Return the names by which a mask may refer to an image."""
    stem = _folded(_stem(image))
    return {stem, stem.removesuffix(IMAGE_ENDING), _folded(image.stem)}


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
