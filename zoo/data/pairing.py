"""Pairing labels with images, for every format. Labels often name an image by a path on somebody else's machine."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from urllib.parse import unquote

from ..media.label_images import LabelImage, find_label_images
from .file_search import images_in, path_parts, shared_depth
from .splits import split_of
from .values import name_key

# Folders that are named after what they hold, and so say nothing of where an image came from.
GENERAL_FOLDER = re.compile(r"^(ann|im(age|g))|annot|label|xml|json|mask|images$", re.IGNORECASE)
WHERE_HINT = "--images says where the images are"


class Wanted(NamedTuple):
    """The image that some labels ask for."""

    names: Sequence[str]  # its possible paths, the likeliest first
    folder: Path  # where the search begins
    split: str | None = None
    label_file: Path | None = None  # if the format has a file for each image


class Pair(NamedTuple):
    """The answer to a `Wanted`."""

    candidates: Sequence[Path]  # that fit equally well
    refusal: str = ""  # unless there is exactly one

    @property
    def image(self) -> Path | str:
        """Return the image, or the reason that there is none."""
        return self.refusal or self.candidates[0]


class Match(NamedTuple):
    strength: tuple[int, ...]  # greater for an earlier name, then for more of its path, then for its exact spelling
    paths: Sequence[Path]


class FileIndex:
    """Files by the end of their path, with or without the suffix, whatever the case."""

    def __init__(self, files: Iterable[Path], place: Path) -> None:
        self._by_tail: dict[str, list[Path]] = defaultdict(list)
        self._split_of_folder: dict[Path, str | None] = {}
        self._namesakes: dict[tuple, tuple[bool, dict[tuple[Path, bool], list[Path]]]] = {}
        parts_above_place = max(len(place.parts) - 1, 0)
        for path in files:
            if path.parent not in self._split_of_folder:
                self._split_of_folder[path.parent] = split_of(path.parent.relative_to(place))
            for tail in _tails(path.parts[parts_above_place:]):
                without_suffix = tail.rpartition(".")[0]
                for key in {tail, without_suffix, without_suffix.removesuffix(".ome")}:
                    self._by_tail[key].append(path)
        self._splits = set(self._split_of_folder.values())
        self._parents_of: dict[str, set[Path]] = defaultdict(set)  # of the folders that hold files, by their name
        for folder in self._split_of_folder:
            for each in (folder, *folder.parents)[: len(folder.parts) - len(place.parts)]:
                if not (GENERAL_FOLDER.search(each.name) or split_of(Path(each.name))):
                    self._parents_of[name_key(each.name)].add(each.parent)

    def find(self, wanted: Wanted) -> Match | None:
        """Return the nearest of the files that share the longest end with the first name that fits any."""
        for rank, name in enumerate(wanted.names):
            for parts in (path_parts(name), path_parts(unquote(name))):
                for start, tail in enumerate(_tails(parts)):
                    if tail in self._by_tail:
                        is_exact, paths = self._nearest(tail, parts[-1], wanted)
                        if not paths or self._is_in_rival_folder(paths[0], parts[:start]):
                            return None
                        return Match((-rank, len(parts) - start, is_exact), paths)
        return None

    def _is_in_rival_folder(self, path: Path, unmatched: Sequence[str]) -> bool:
        """Tell whether labels that ask for `day1/a.png` would get `day2/a.png`, although `day1` is there too."""
        own_folders = set(map(name_key, path.parts))
        names = [name for name in map(name_key, unmatched[-2:]) if name not in own_folders]
        return any(not self._parents_of.get(name, set()).isdisjoint(path.parent.parents) for name in names)

    def _nearest(self, tail: str, spelling: str, wanted: Wanted) -> tuple[bool, Sequence[Path]]:
        # Thousands of images may share one name, so they are sorted into their folders only once.
        key = tail, spelling, self._allowed_splits(wanted)
        is_exact, by_folder = self._namesakes.get(key) or self._by_folder(*key)
        if len(self._by_tail[tail]) > 1:
            self._namesakes[key] = is_exact, by_folder
        target = wanted.label_file or wanted.folder / wanted.names[0]
        for folder in (*target.parents, Path()):
            if paths := by_folder.get((folder, folder == target.parent)) or by_folder.get((folder, False)):
                return is_exact, paths
        return is_exact, ()

    def _by_folder(
        self, tail: str, spelling: str, splits: tuple[str | None, ...]
    ) -> tuple[bool, dict[tuple[Path, bool], list[Path]]]:
        """List the files of a name under each folder above them: once for any depth, and once if directly in it."""
        paths = self._by_tail[tail]
        exact = [path for path in paths if path.name == spelling] or [path for path in paths if path.stem == spelling]
        paths = exact or paths
        if splits:
            in_each_split = ([path for path in paths if self._split_of_folder[path.parent] == each] for each in splits)
            paths = next(filter(None, in_each_split), [])

        by_folder = defaultdict(list, {(Path(), False): paths})
        for path in paths if len(paths) > 1 else ():
            by_folder[path.parent, True].append(path)
            for folder in path.parents:
                by_folder[folder, False].append(path)
        return bool(exact), by_folder

    def _allowed_splits(self, wanted: Wanted) -> tuple[str | None, ...]:
        """Return the splits whose folders may hold the image, in order, or nothing if any may."""
        # Splits often number their images alike, so one that has a folder or is named in the path keeps to it.
        name = wanted.names[0]
        stated = split_of(Path(*path_parts(name)[-3:-1]))
        if stated not in (wanted.split, *self._splits) or PureWindowsPath(name).anchor:
            stated = None  # a word in a path on another machine
        has_own_folder = wanted.split is not None and wanted.split in self._splits
        return (stated or wanted.split, wanted.split, None) if has_own_folder or stated else ()


class ImageSearch:
    """Where images may be: the folder that the user gave, then a label file's own and those up to `root`."""

    def __init__(self, root: Path, images: Path | None) -> None:
        self.root = root
        self.images = images
        self._images_in: dict[Path, list[Path]] = {}
        self._label_images: dict[tuple, dict[Path, LabelImage]] = {}
        self._indices: dict[Path, FileIndex] = {}

    def places(self, folder: Path) -> list[Path]:
        """Return the folders to look into for the labels in `folder`, in order."""
        upwards = [path for path in (folder, *folder.parents) if path.is_relative_to(self.root)]
        return [self.images, *upwards] if self.images else upwards

    def images_in(self, place: Path) -> list[Path]:
        """Return the images in a folder and below it, which is listed only once."""
        if place not in self._images_in:
            self._images_in[place] = images_in(place)
        return self._images_in[place]

    def label_images(self, files: Sequence[Path], root: Path, elsewhere: Sequence[Path] = ()) -> dict[Path, LabelImage]:
        """Return what `find_label_images` does, which runs only once for the same files."""
        key = tuple(files), root, tuple(elsewhere)
        if key not in self._label_images:
            self._label_images[key] = find_label_images(files, root, elsewhere)
        return self._label_images[key]

    def pair(self, wanted: Sequence[Wanted], among: FileIndex | None = None) -> list[Pair]:
        """Pair labels with images, in time that is linear in their numbers.

        An image that several labels match belongs to those that match it best. The others get none, and so do
        labels that match several images equally well.

        Args:
            wanted: What each image's labels ask for.
            among: The only images to consider, for a format that lists them itself.

        Returns:
            A pair for each of `wanted`.
        """
        matches = [among.find(each) for each in wanted] if among else self._matches(wanted)
        claims = [_claim(each, match) if match else None for each, match in zip(wanted, matches, strict=True)]
        strongest: dict[object, tuple[int, ...]] = {}
        for prize, strength in filter(None, claims):
            strongest[prize] = max(strength, strongest.get(prize, strength))

        pairs = []
        for each, match, claim in zip(wanted, matches, claims, strict=True):
            name = Path(each.names[0]).name if each.label_file else each.names[0]
            if match is None or claim is None:
                pairs.append(Pair((), f"the image {name!r} was not found ({WHERE_HINT})"))
            elif claim[1] < strongest[claim[0]]:
                refusal = f"the image {name!r} was not found, since {match.paths[0]} fits other labels better"
                pairs.append(Pair((), f"{refusal} ({WHERE_HINT})"))
            elif len(match.paths) > 1:
                refusal = f"{name!r} could be {match.paths[0]} or {match.paths[1]}"
                pairs.append(Pair(match.paths, f"{refusal} (--images says which folder is meant)"))
            else:
                pairs.append(Pair(match.paths))
        return pairs

    def _matches(self, wanted: Sequence[Wanted]) -> list[Match | None]:
        """Match each folder's labels in the first place that holds any of their images, or else as they are written."""
        rows_by_origin = defaultdict(list)
        for row, each in enumerate(wanted):
            rows_by_origin[each.folder, each.split].append(row)
        matches: dict[int, Match | None] = {}
        for (folder, _), rows in rows_by_origin.items():
            for place in self.places(folder):
                if place not in self._indices:
                    self._indices[place] = FileIndex(self.images_in(place), place)
                matches |= {row: self._indices[place].find(wanted[row]) for row in rows}
                if any(matches[row] for row in rows):
                    break
        for row, each in enumerate(wanted):
            if not matches.get(row):
                path = path_as_written(each.folder, each.names[0])
                matches[row] = Match((0, 0, True), [path]) if path else None
        return [matches[row] for row in range(len(wanted))]


def path_as_written(folder: Path, name: str) -> Path | None:
    """Return the file that a name stands for when it is taken literally, if there is one."""
    path = os.path.normpath(folder / name.replace("\\", "/"))
    # Windows would go to the network for a path that starts with two slashes.
    if path.startswith(("\\\\", "//")):
        return None
    return Path(path) if os.path.isfile(path) else None  # noqa: PTH113, as Path's raises on long names


def _claim(wanted: Wanted, match: Match) -> tuple[object, tuple[int, ...]]:
    """Return what the labels compete for, and how strongly. Lists in different folders may share an image."""
    image = match.paths[0]
    if wanted.label_file is None:
        return (image, wanted.folder, wanted.split), match.strength
    return image, (*match.strength, shared_depth([image, wanted.label_file]))


def _tails(parts: Sequence[str]) -> Iterator[str]:
    """Yield the ends of a path as they are compared, the longest first."""
    keys = [name_key(part) for part in parts]
    return ("/".join(keys[start:]) for start in range(len(keys)))
