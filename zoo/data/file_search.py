"""Finding the files that annotations name, often by a path on somebody else's machine."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from urllib.parse import unquote

from ..files import files_in
from ..media.images import SUFFIXES
from .splits import split_of
from .values import name_key

MASK_FOLDERS = {"segmentationobject", "segmentationclass", "masks"}
PREVIEW_FOLDER = re.compile(r"(Annotations|SegmentationClass|SegmentationObject)?Visualization")
MASK_ENDING = re.compile(r"[-_. ](masks?|instances?|seg|gt)$")
ANNOTATION_FOLDER = re.compile(r"^ann|annot|label|xml|json", re.IGNORECASE)


def with_suffix(files: Iterable[Path], *suffixes: str) -> list[Path]:
    return [path for path in files if path.suffix.lower() in suffixes]


def images_in(folder: Path) -> list[Path]:
    """Gives a folder's images that are neither masks, nor labelme's previews, nor a contact sheet of `check`.

    A mask is a file in a folder of masks that is named after an image elsewhere.
    """
    images = [path for path in with_suffix(files_in(folder), *SUFFIXES) if not path.stem.startswith("contact_sheet")]
    images = [path for path in images if not PREVIEW_FOLDER.fullmatch(path.parent.name)]
    maybe_masks = {path for path in images if _is_among_masks(path, folder)}
    stems = {name_key(path.stem) for path in images if path not in maybe_masks}
    return [path for path in images if path not in maybe_masks or image_stem_of_mask(path) not in stems]


def _is_among_masks(path: Path, folder: Path) -> bool:
    # Under `images`, a folder `masks` holds images of masks.
    parts = [part.lower() for part in path.parts[len(folder.parts) - 1 : -1]]
    return "images" not in parts and bool(MASK_FOLDERS & set(parts[1:]))


def image_stem_of_mask(mask: Path) -> str:
    return MASK_ENDING.sub("", name_key(mask.stem))


def path_parts(name: str) -> list[str]:
    """Gives the parts of a path written on any system."""
    return [part for part in re.split(r"[\\/]", name.strip()) if part not in ("", ".")]


def find_ignoring_case(path: Path) -> Path | None:
    """Gives the path as it is spelt on the disk, which Windows users need not have kept to."""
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
    """Counts the parts that all the paths start with."""
    levels = zip(*(path.parts for path in paths), strict=False)
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, levels)))


def image_ids_from_paths(paths: Sequence[Path]) -> list[str]:
    """Ids for a format that has none: each path below the folder that they share, without its suffix."""
    depth = shared_depth(path.parent for path in paths)
    return ["/".join((*path.parts[depth:-1], path.stem)) for path in paths]


def dataset_root(folder: Path) -> Path:
    """Gives the data set's folder, given that of its annotations."""
    for candidate in (folder, folder.parent):
        if candidate.name.lower() in ("annotations", "labels"):
            return candidate.parent
    if ANNOTATION_FOLDER.search(folder.name) and not images_in(folder):
        return folder.parent
    return folder


class FileMatch(NamedTuple):
    strength: tuple[int, int]  # greater for an earlier name, then for more of its path
    paths: list[Path]


class FileIndex:
    """Files by the end of their path, with or without the suffix, whatever the case."""

    def __init__(self, files: Iterable[Path], folder: Path) -> None:
        self._by_tail: dict[str, list[Path]] = defaultdict(list)
        parts_above_folder = max(len(folder.parts) - 1, 0)
        for path in files:
            parts = path.parts[parts_above_folder:]
            for start in range(len(parts)):
                tail = name_key("/".join(parts[start:]))
                without_suffix = tail.rpartition(".")[0]
                self._by_tail[tail].append(path)
                self._by_tail[without_suffix].append(path)

    def find(self, *names: str) -> FileMatch | None:
        """Gives the files that share the longest end with the first of `names` that fits any."""
        for rank, name in enumerate(names):
            for parts in (path_parts(name), path_parts(unquote(name))):
                for start in range(len(parts)):
                    tail = name_key("/".join(parts[start:]))
                    paths = self._by_tail.get(tail)
                    if paths:
                        spelt_exactly = [path for path in paths if path.name == parts[-1]]
                        strength = (-rank, len(parts) - start)
                        return FileMatch(strength, spelt_exactly or paths)
        return None


@dataclass(frozen=True)
class ImageSearch:
    """Where images may be: the folder that the user gave, then an annotation file's own and those up to `root`."""

    root: Path
    images: Path | None

    def locate(self, wanted: Sequence[Sequence[str]], folder: Path, split: str | None) -> list[Path | str]:
        """Gives each image's file, or the reason that there is none. `wanted` has each image's possible names."""
        matches = self._matches(wanted, folder, split)
        # A file that several images match belongs to those that match it best.
        strongest: dict[Path, tuple[int, int]] = {}
        for match in matches:
            if match is not None:
                file = match.paths[0]
                strongest[file] = max(match.strength, strongest.get(file, match.strength))

        located: list[Path | str] = []
        for names, match in zip(wanted, matches, strict=True):
            name = names[0]
            if match is None or match.strength < strongest[match.paths[0]]:
                located.append(f"the image {name!r} was not found (--images says where the images are)")
                continue
            paths = _nearest_paths(match.paths, folder / name)
            if len(paths) > 1:
                located.append(f"{name!r} could be {paths[0]} or {paths[1]} (--images says which folder is meant)")
            else:
                located.append(paths[0])
        return located

    def _matches(self, wanted: Sequence[Sequence[str]], folder: Path, split: str | None) -> list[FileMatch | None]:
        """Gives the matches in the first place that holds any image. The rest are looked for as they are written."""
        places = [path for path in (folder, *folder.parents) if path.is_relative_to(self.root)]
        if self.images:
            places.insert(0, self.images)
        for place in places:
            matches = _matches_in(place, wanted, split)
            if any(matches):
                return [
                    match or match_as_written(folder, names[0]) for match, names in zip(matches, wanted, strict=True)
                ]
        return [match_as_written(folder, names[0]) for names in wanted]


def _matches_in(place: Path, wanted: Sequence[Sequence[str]], split: str | None) -> list[FileMatch | None]:
    images = images_in(place)
    index = FileIndex(images, place)
    split_of_folder = {folder: split_of(folder.relative_to(place)) for folder in {path.parent for path in images}}
    has_own_folder = split is not None and split in split_of_folder.values()

    def match_of(names: Sequence[str]) -> FileMatch | None:
        # Splits often number their images alike, so one that has a folder or is named in the path keeps to it.
        match = index.find(*names)
        stated = split_of(Path(*path_parts(names[0])[-3:-1]))
        if stated not in (split, *split_of_folder.values()) or not _is_relative(names[0]):
            stated = None  # a word in a path on another machine
        if match is None or not (has_own_folder or stated):
            return match
        for allowed in (stated or split, split, None):
            paths = [path for path in match.paths if split_of_folder[path.parent] == allowed]
            if paths:
                return match._replace(paths=paths)
        return None

    return [match_of(names) for names in wanted]


def _is_relative(name: str) -> bool:
    return not PureWindowsPath(name).anchor


def match_as_written(folder: Path, name: str) -> FileMatch | None:
    path = os.path.normpath(folder / name.replace("\\", "/"))
    # Windows would go to the network for a path that starts with two slashes.
    if path.startswith(("\\\\", "//")):
        return None
    if not os.path.isfile(path):  # noqa: PTH113, as Path's raises on long names
        return None
    return FileMatch((0, 0), [Path(path)])


def _nearest_paths(paths: list[Path], target: Path) -> list[Path]:
    """Gives the paths that share the most folders with `target`. One beside it comes first."""
    ranks = [(shared_depth([path, target]), path.parent == target.parent) for path in paths]
    best = max(ranks)
    return [path for path, rank in zip(paths, ranks, strict=True) if rank == best]
