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
IMAGES_HINT = "name the folder of images with --images, or images= in Python"


class ImageQuery(NamedTuple):
    """A request for the image that some labels belong to."""

    names: Sequence[str]  # its possible paths, the likeliest first
    folder: Path  # where the search begins
    split: str | None = None
    label_file: Path | None = None  # if the format has a file for each image


class Pair(NamedTuple):
    """The result of an `ImageQuery`."""

    candidates: Sequence[Path]  # that fit equally well
    reason: str = ""  # why there is no image, unless there is exactly one candidate

    @property
    def image(self) -> Path | str:
        """Return the image, or the reason that there is none."""
        return self.reason or self.candidates[0]


class Match(NamedTuple):
    strength: tuple[int, ...]  # greater for an earlier name, then for more of its path, then for its exact spelling
    paths: Sequence[Path]


class FileIndex:
    """An index of files by the tail of their path, with or without the suffix, ignoring case.

    The tails of day1/a.ome.tif are that and a.ome.tif. Each is also indexed without .tif and without .ome.tif.
    """

    def __init__(self, files: Iterable[Path], root: Path) -> None:
        self._by_tail: dict[str, list[Path]] = defaultdict(list)
        self._split_of_folder: dict[Path, str | None] = {}
        # What `_group_by_folder` returned, by its arguments.
        self._grouped_cache: dict[tuple, tuple[bool, dict[tuple[Path, bool], list[Path]]]] = {}
        parts_above_root = max(len(root.parts) - 1, 0)
        for path in files:
            if path.parent not in self._split_of_folder:
                self._split_of_folder[path.parent] = split_of(path.parent.relative_to(root))
            for tail in _tails(path.parts[parts_above_root:]):
                without_suffix = tail.rpartition(".")[0]
                for key in {tail, without_suffix, without_suffix.removesuffix(".ome")}:
                    self._by_tail[key].append(path)
        self._splits = set(self._split_of_folder.values())
        self._parents_of: dict[str, set[Path]] = defaultdict(set)  # of the folders that hold files, by their name
        for folder in self._split_of_folder:
            depth = len(folder.parts) - len(root.parts)
            for ancestor in (folder, *folder.parents)[:depth]:
                is_general = GENERAL_FOLDER.search(ancestor.name) or split_of(Path(ancestor.name))
                if not is_general:
                    self._parents_of[name_key(ancestor.name)].add(ancestor.parent)

    def find(self, query: ImageQuery) -> Match | None:
        """Match the first name that fits any file, by its longest tail. Of several files, return the nearest."""
        for rank, name in enumerate(query.names):
            for parts in (path_parts(name), path_parts(unquote(name))):
                for start, tail in enumerate(_tails(parts)):
                    if tail in self._by_tail:
                        is_exact, paths = self._nearest(tail, parts[-1], query)
                        if not paths or self._is_in_rival_folder(paths[0], parts[:start]):
                            return None
                        return Match((-rank, len(parts) - start, is_exact), paths)
        return None

    def _is_in_rival_folder(self, path: Path, unmatched: Sequence[str]) -> bool:
        """Return whether labels that ask for `day1/a.png` would get `day2/a.png`, although `day1` is there too."""
        path_folders = set(map(name_key, path.parts))
        names = [name for name in map(name_key, unmatched[-2:]) if name not in path_folders]
        return any(not self._parents_of.get(name, set()).isdisjoint(path.parent.parents) for name in names)

    def _nearest(self, tail: str, spelling: str, query: ImageQuery) -> tuple[bool, Sequence[Path]]:
        """Return whether a file has the exact `spelling`, and the files with this tail nearest to the labels."""
        # Thousands of images may share one name, so they are sorted into their folders only once.
        key = tail, spelling, self._allowed_splits(query)
        is_exact, by_folder = self._grouped_cache.get(key) or self._group_by_folder(*key)
        if len(self._by_tail[tail]) > 1:
            self._grouped_cache[key] = is_exact, by_folder
        target = query.label_file or query.folder / query.names[0]
        # Go up from the labels' own folder. There, files directly in it come before those in its subfolders.
        for folder in (*target.parents, Path()):
            is_target_folder = folder == target.parent
            if paths := by_folder.get((folder, is_target_folder)) or by_folder.get((folder, False)):
                return is_exact, paths
        return is_exact, ()

    def _group_by_folder(
        self, tail: str, spelling: str, splits: tuple[str | None, ...]
    ) -> tuple[bool, dict[tuple[Path, bool], list[Path]]]:
        """Group the files with this tail under each folder above them.

        Returns:
            Whether any file has the exact spelling, and the groups: (folder, True) holds the files directly in a
            folder, and (folder, False) those at any depth below it.
        """
        paths = self._by_tail[tail]
        exact = [path for path in paths if path.name == spelling]
        if not exact:
            exact = [path for path in paths if path.stem == spelling]
        paths = exact or paths
        if splits:
            in_each_split = (
                [path for path in paths if self._split_of_folder[path.parent] == split] for split in splits
            )
            paths = next(filter(None, in_each_split), [])

        by_folder = defaultdict(list, {(Path(), False): paths})
        if len(paths) > 1:
            for path in paths:
                by_folder[path.parent, True].append(path)
                for folder in path.parents:
                    by_folder[folder, False].append(path)
        return bool(exact), by_folder

    def _allowed_splits(self, query: ImageQuery) -> tuple[str | None, ...]:
        """Return the splits whose folders may hold the image, in order, or nothing if any may."""
        # Splits often number their images alike, so one that has a folder or is named in the path keeps to it.
        name = query.names[0]
        stated = split_of(Path(*path_parts(name)[-3:-1]))
        if stated not in (query.split, *self._splits) or PureWindowsPath(name).anchor:
            stated = None  # a word in a path on another machine
        has_own_folder = query.split is not None and query.split in self._splits
        return (stated or query.split, query.split, None) if has_own_folder or stated else ()


class ImageSearch:
    """The search for images: in the folder that the user gave, then from a label file's folder up to `root`."""

    def __init__(self, root: Path, images: Path | None) -> None:
        self.root = root
        self.images = images
        self._images_in: dict[Path, list[Path]] = {}
        self._label_images: dict[tuple, dict[Path, LabelImage]] = {}
        self._indices: dict[Path, FileIndex] = {}

    def search_folders(self, folder: Path) -> list[Path]:
        """Return the folders to look into for the labels in `folder`, in order."""
        upwards = [path for path in (folder, *folder.parents) if path.is_relative_to(self.root)]
        return [self.images, *upwards] if self.images else upwards

    def images_in(self, folder: Path) -> list[Path]:
        """Return the images in a folder and below it, listing it only once."""
        if folder not in self._images_in:
            self._images_in[folder] = images_in(folder)
        return self._images_in[folder]

    def label_images(self, files: Sequence[Path], root: Path, elsewhere: Sequence[Path] = ()) -> dict[Path, LabelImage]:
        """Call `find_label_images`, caching its result."""
        key = tuple(files), root, tuple(elsewhere)
        if key not in self._label_images:
            self._label_images[key] = find_label_images(files, root, elsewhere)
        return self._label_images[key]

    def pair(self, queries: Sequence[ImageQuery], index: FileIndex | None = None) -> list[Pair]:
        """Pair labels with images, in time that is linear in their numbers.

        An image that several labels match belongs to those that match it best. The others get none, and so do
        labels that match several images equally well.

        Args:
            queries: The image that each set of labels asks for.
            index: The only images to consider, for a format that lists them itself.

        Returns:
            A pair for each query.
        """
        matches = [index.find(query) for query in queries] if index else self._matches(queries)
        claims = [_claim(query, match) if match else None for query, match in zip(queries, matches, strict=True)]
        strongest: dict[object, tuple[int, ...]] = {}
        for key, strength in filter(None, claims):
            strongest[key] = max(strength, strongest.get(key, strength))

        pairs = []
        for query, match, claim in zip(queries, matches, claims, strict=True):
            name = Path(query.names[0]).name if query.label_file else query.names[0]
            if match is None or claim is None:
                pairs.append(Pair((), f"the image {name!r} was not found ({IMAGES_HINT})"))
                continue
            key, strength = claim
            if strength < strongest[key]:
                reason = f"the image {name!r} was not found, since {match.paths[0]} fits other labels better"
                pairs.append(Pair((), f"{reason} ({IMAGES_HINT})"))
            elif len(match.paths) > 1:
                reason = f"{name!r} could be {match.paths[0]} or {match.paths[1]}"
                pairs.append(Pair(match.paths, f"{reason} ({IMAGES_HINT})"))
            else:
                pairs.append(Pair(match.paths))
        return pairs

    def _matches(self, queries: Sequence[ImageQuery]) -> list[Match | None]:
        """Match each folder's labels in the first search folder with any of their images, or else literally."""
        rows_by_origin = defaultdict(list)
        for row, query in enumerate(queries):
            rows_by_origin[query.folder, query.split].append(row)
        matches: dict[int, Match | None] = {}
        for (folder, _), rows in rows_by_origin.items():
            for root in self.search_folders(folder):
                if root not in self._indices:
                    self._indices[root] = FileIndex(self.images_in(root), root)
                matches |= {row: self._indices[root].find(queries[row]) for row in rows}
                if any(matches[row] for row in rows):
                    break
        for row, query in enumerate(queries):
            if not matches.get(row):
                path = path_as_written(query.folder, query.names[0])
                matches[row] = Match((0, 0, True), [path]) if path else None
        return [matches[row] for row in range(len(queries))]


def path_as_written(folder: Path, name: str) -> Path | None:
    """Return the file that a name stands for when it is taken literally, if there is one."""
    path = os.path.normpath(folder / name.replace("\\", "/"))
    # Windows would go to the network for a path that starts with two slashes.
    if path.startswith(("\\\\", "//")):
        return None
    return Path(path) if os.path.isfile(path) else None  # noqa: PTH113, as Path's raises on long names


def _claim(query: ImageQuery, match: Match) -> tuple[object, tuple[int, ...]]:
    """Return the key that the labels compete for, and their strength. Lists in different folders may share an image."""
    image = match.paths[0]
    if query.label_file is None:
        return (image, query.folder, query.split), match.strength
    return image, (*match.strength, shared_depth([image, query.label_file]))


def _tails(parts: Sequence[str]) -> Iterator[str]:
    """Yield the tails of a path, normalised for comparison, the longest first."""
    keys = [name_key(part) for part in parts]
    return ("/".join(keys[start:]) for start in range(len(keys)))
