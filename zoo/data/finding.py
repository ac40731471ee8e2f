"""Finding the files that annotations name, often by a path on somebody else's machine."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from ..runtime.images import SUFFIXES
from .splits import split_of
from .text import fold

MASK_FOLDERS = {"segmentationobject", "segmentationclass", "masks"}
ANNOTATION_FOLDER = re.compile(r"^ann|annot|label|xml|json", re.IGNORECASE)


def walk(folder: Path) -> list[Path]:
    """The files in a folder and below it, in order, without hidden ones. Links are followed, but not in circles."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        above = {path.resolve() for path in (here, *here.parents)} if folders else set()
        folders[:] = [n for n in folders if n[0] != "." and n != "__MACOSX" and (here / n).resolve() not in above]
        found += [here / name for name in names if name[0] != "."]
    return sorted(found, key=lambda path: path.parts)


def with_suffix(files: Iterable[Path], *suffixes: str) -> list[Path]:
    return [path for path in files if path.suffix.lower() in suffixes]


def pictures_in(folder: Path) -> list[Path]:
    """Those that are neither masks nor a contact sheet that `check` left there."""
    depth = len(folder.parts)
    pictures = [path for path in with_suffix(walk(folder), *SUFFIXES) if path.stem != "contact_sheet"]
    return [path for path in pictures if MASK_FOLDERS.isdisjoint(part.lower() for part in path.parts[depth:])]


def parts_of(name: str) -> list[str]:
    """The parts of a path written on any system."""
    return [part for part in re.split(r"[\\/]", name.strip()) if part not in ("", ".")]


def on_disk(path: Path) -> Path | None:
    """The path as it is spelt on the disk, which Windows users need not have kept to."""
    try:
        if path.drive.startswith("\\\\"):  # a network share that only the file names
            return None
        if path.exists():
            return path.resolve() if ".." in path.parts else path
        parent = on_disk(path.parent) if path.name else None
        return next((each for each in parent.iterdir() if fold(each.name) == fold(path.name)), None) if parent else None
    except (OSError, ValueError):
        return None


def shared_depth(paths: Iterable[Path]) -> int:
    """How many parts all the paths start with."""
    levels = zip(*(path.parts for path in paths), strict=False)
    return len(list(takewhile(lambda level: len(set(level)) == 1, levels)))


def top_of(folder: Path) -> Path:
    """The data set's folder, given that of its annotations."""
    for above in (folder, folder.parent):
        if above.name.lower() in ("annotations", "labels"):
            return above.parent
    return folder.parent if ANNOTATION_FOLDER.search(folder.name) and not pictures_in(folder) else folder


class Match(NamedTuple):
    strength: tuple[int, int]  # greater for an earlier name, then for more of its path
    paths: list[Path]


class Index:
    """Files by the end of their path, with or without the suffix, whatever the case."""

    def __init__(self, files: Iterable[Path], folder: Path) -> None:
        self._by_tail: dict[str, list[Path]] = defaultdict(list)
        for path in files:
            parts = path.parts[max(len(folder.parts) - 1, 0) :]
            for start in range(len(parts)):
                tail = fold("/".join(parts[start:]))
                self._by_tail[tail].append(path)
                self._by_tail[tail.rpartition(".")[0]].append(path)

    def find(self, *names: str) -> Match | None:
        """The files that share the longest end with the first of `names` that fits any."""
        for rank, name in enumerate(names):
            for parts in (parts_of(name), parts_of(unquote(name))):
                for start in range(len(parts)):
                    if paths := self._by_tail.get(fold("/".join(parts[start:]))):
                        exact = [path for path in paths if path.name == parts[-1]]
                        return Match((-rank, len(parts) - start), exact or paths)
        return None


@dataclass(frozen=True)
class Search:
    """Where pictures may be: the folder that the user gave, then an annotation file's own and those up to `top`."""

    top: Path
    images: Path | None

    def locate(self, wanted: Sequence[Sequence[str]], folder: Path, split: str | None) -> list[Path | str]:
        """For each picture, given by the names that it may have, its file or the reason that there is none."""
        matches = next((found for found in self._attempts(wanted, folder, split) if any(found)), [None] * len(wanted))
        strongest: dict[Path, tuple[int, int]] = {}
        for strength, paths in filter(None, matches):
            strongest[paths[0]] = max(strength, strongest.get(paths[0], strength))

        located: list[Path | str] = []
        for names, match in zip(wanted, matches, strict=True):
            if match is None or match.strength < strongest[match.paths[0]]:
                located.append(f"the picture {names[0]!r} was not found (--images says where the pictures are)")
            elif len(paths := _nearest(match.paths, folder / names[0])) > 1:
                located.append(f"{names[0]!r} could be {paths[0]} or {paths[1]} (--images says which folder is meant)")
            else:
                located.append(paths[0])
        return located

    def _attempts(
        self, wanted: Sequence[Sequence[str]], folder: Path, split: str | None
    ) -> Iterator[list[Match | None]]:
        scopes = [path for path in (folder, *folder.parents) if path.is_relative_to(self.top)]
        for scope in [self.images, *scopes] if self.images else scopes:
            pictures = pictures_in(scope)
            index = Index(pictures, scope)
            anywhere = [index.find(*names) for names in wanted]
            # Splits often number their pictures alike, so a split that has a folder keeps to it.
            own = {
                path for path in {p.parent for p in pictures} if split and split_of(path.relative_to(scope)) == split
            }
            index = Index((path for path in pictures if path.parent in own), scope)
            inside = [index.find(*names) for names in wanted]
            found = inside if 2 * sum(map(bool, inside)) > sum(map(bool, anywhere)) else anywhere
            if any(found):
                yield [match or _as_written(folder, names[0]) for match, names in zip(found, wanted, strict=True)]
        yield [_as_written(folder, names[0]) for names in wanted]


def _as_written(folder: Path, name: str) -> Match | None:
    path = os.path.normpath(folder / name.replace("\\", "/"))
    # Windows would go to the network for a path that starts with two slashes.
    local = not path.startswith(("\\\\", "//")) and os.path.isfile(path)  # noqa: PTH113, as Path's raises on long names
    return Match((0, 0), [Path(path)]) if local else None


def _nearest(paths: list[Path], to: Path) -> list[Path]:
    """Those that share the most folders with `to`; one beside it comes first."""
    ranks = [(shared_depth([path, to]), path.parent == to.parent) for path in paths]
    best = max(ranks)
    return [path for path, rank in zip(paths, ranks, strict=True) if rank == best]
