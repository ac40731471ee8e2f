"""Telling the files that a command wrote from people's own, by the markers that it left in their folder."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any

from .files import sha256

JOURNAL = ".progress.jsonl"  # lists the files of the last run of `predict`
RECORD = ".rcnn_zoo.written"  # lists those of the other commands, in lines of the same form
EARLIER = "earlier"
CROPS = "crops"
NOTE_FILE = "README.txt"
MODEL_LABELLED = "Model-labelled"
DRAWN = ".detections"  # in a drawing's name, where the plain one would be an image's
SIGNATURE = b"Drawn by rcnn-zoo: "  # in the header of each JPEG beside a journal of version 1 or 2
HEADER_BYTES = 1024

# The SHA-256 of each file as it was written, or None if that is not known, by its path below the folder.
Written = dict[str, str | None]


def is_prelabel_folder(folder: Path) -> bool:
    """Tell whether `predict` wrote this folder of labels."""
    note = folder / NOTE_FILE
    return note.is_file() and note.read_bytes().startswith(MODEL_LABELLED.encode())


def read_lines(listing: Path) -> Iterator[dict[str, Any]]:
    """Yield the lines of a journal or a record, if there is one, without any that a kill has cut short."""
    if not listing.is_file():
        return
    with listing.open("rb") as file:
        for text in file:
            with suppress(ValueError):
                line = json.loads(text)
                if text.endswith(b"\n") and isinstance(line, dict):
                    yield line


def written_files(listing: Path) -> Written:
    """Return the files that a journal or a record lists. A name that leads out of its folder is ignored."""
    written: Written = {}
    for line in read_lines(listing):
        for name in (line.get("drawing"), *line.get("files", ()), *line.get("lengths", ())):
            if name:
                written.setdefault(name, None)
        written |= line.get("written", {}) | line.get("hashes", {})
    return {name: digest for name, digest in written.items() if _stays_inside(name)}


def written_by_predict(folder: Path) -> Written:
    """Return the files of the last run of `predict` in a folder."""
    return dict.fromkeys(signed_jpegs(folder)) | written_files(folder / JOURNAL)


def signed_jpegs(folder: Path) -> list[str]:
    """Return the drawings and crops beside an old journal, which may not list them all."""
    if next(read_lines(folder / JOURNAL), {}).get("format_version") not in (1, 2):
        return []
    names = []
    for path in filter(Path.is_file, (*folder.glob("*.jpg"), *folder.glob(f"{CROPS}/*/*.jpg"))):
        with path.open("rb") as file:
            if SIGNATURE in file.read(HEADER_BYTES):
                names.append(path.relative_to(folder).as_posix())
    return names


def _is_output(file: Path, folder: Path, written: Written) -> bool:
    """Tell whether a file is one that was `written` to a folder, and so no image to run or to train on.

    An edited one still is. But a changed file with a photo's plain name may be a photo by now.
    """
    name = file.relative_to(folder).as_posix()
    if file.parent != folder:
        return name in written
    return DRAWN in name or (name in written and (written[name] is None or written[name] == sha256(file)))


def without_outputs(files: list[Path], folder: Path) -> list[Path]:
    """Drop the files that a journal or a record lists, in a folder or below it."""

    @cache
    def listings(place: Path) -> list[tuple[Path, Written]]:
        written = written_files(place / RECORD) | written_by_predict(place)
        above = listings(place.parent) if folder in place.parents else []
        return [(place, written), *above] if written else above

    return [file for file in files if not any(_is_output(file, *listing) for listing in listings(file.parent))]


def without_earlier(files: list[Path], folder: Path) -> list[Path]:
    """Drop the files that commands have moved to `earlier`, in a folder or below it."""

    @cache
    def is_set_aside(place: Path) -> bool:
        if place == folder or not place.is_relative_to(folder):
            return False
        is_numbered = place.parent.name == EARLIER and place.name.isdecimal() and place.parent != folder
        if is_numbered and any((place.parent.parent / listing).exists() for listing in (JOURNAL, RECORD)):
            return True
        return is_set_aside(place.parent)

    return [file for file in files if not is_set_aside(file.parent)]


def _stays_inside(name: str) -> bool:
    if "\0" in name:
        return False
    path = PureWindowsPath(name)  # which knows both kinds of separator
    return not path.root and ".." not in path.parts and not Path(name).drive
