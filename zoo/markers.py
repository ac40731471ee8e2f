"""Telling the files that a command wrote from users' own, by the marker files that it left in their folder."""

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
MARKER_FILE = "README.txt"
MODEL_LABELLED = "Model-labelled"
DRAWING_SUFFIX = ".detections"  # added to a drawing's name if the plain name belongs to an input image
SIGNATURE = b"Drawn by rcnn-zoo: "  # in the header of each JPEG beside a journal of version 1 or 2
HEADER_BYTES = 1024

# The SHA-256 of each file as it was written, or None if that is not known, by its path below the folder.
Written = dict[str, str | None]


def is_prelabel_folder(folder: Path) -> bool:
    """Return whether `predict` wrote this folder of labels."""
    marker = folder / MARKER_FILE
    return marker.is_file() and marker.read_bytes().startswith(MODEL_LABELLED.encode())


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
        names = (line.get("drawing"), *line.get("files", ()), *line.get("lengths", ()))
        for name in names:
            if name:
                written.setdefault(name, None)
        written |= line.get("written", {}) | line.get("hashes", {})
    return {name: digest for name, digest in written.items() if _stays_inside(name)}


def written_by_predict(folder: Path) -> Written:
    """Return the files of the last run of `predict` in a folder."""
    return dict.fromkeys(signed_jpegs(folder)) | written_files(folder / JOURNAL)


def signed_jpegs(folder: Path) -> list[str]:
    """Return the drawings and crops beside an old journal, which may not list them all."""
    header = next(read_lines(folder / JOURNAL), {})
    if header.get("format_version") not in (1, 2):
        return []
    names = []
    jpegs = (*folder.glob("*.jpg"), *folder.glob(f"{CROPS}/*/*.jpg"))
    for path in filter(Path.is_file, jpegs):
        with path.open("rb") as file:
            if SIGNATURE in file.read(HEADER_BYTES):
                names.append(path.relative_to(folder).as_posix())
    return names


def _is_output(file: Path, folder: Path, written: Written) -> bool:
    """Return whether a command wrote this file to `folder`, so that it is no input to predict or train on.

    An edited output still counts as one. But a changed file with a photo's plain name may be a photo by now.
    """
    name = file.relative_to(folder).as_posix()
    if file.parent != folder:
        return name in written
    if DRAWING_SUFFIX in name:
        return True
    return name in written and (written[name] is None or written[name] == sha256(file))


def without_outputs(files: list[Path], folder: Path) -> list[Path]:
    """Drop the files that a journal or a record lists, in a folder or below it."""

    @cache
    def listings(subfolder: Path) -> list[tuple[Path, Written]]:
        written = written_files(subfolder / RECORD) | written_by_predict(subfolder)
        inherited = listings(subfolder.parent) if folder in subfolder.parents else []
        return [(subfolder, written), *inherited] if written else inherited

    def is_listed(file: Path) -> bool:
        return any(_is_output(file, *listing) for listing in listings(file.parent))

    return [file for file in files if not is_listed(file)]


def without_earlier(files: list[Path], folder: Path) -> list[Path]:
    """Drop the files that commands have moved to `earlier`, in a folder or below it."""

    @cache
    def is_set_aside(subfolder: Path) -> bool:
        if subfolder == folder or not subfolder.is_relative_to(folder):
            return False
        parent = subfolder.parent
        is_numbered = parent.name == EARLIER and subfolder.name.isdecimal() and parent != folder
        if is_numbered and any((parent.parent / listing).exists() for listing in (JOURNAL, RECORD)):
            return True
        return is_set_aside(parent)

    return [file for file in files if not is_set_aside(file.parent)]


def _stays_inside(name: str) -> bool:
    if "\0" in name:
        return False
    path = PureWindowsPath(name)  # which knows both kinds of separator
    return not path.root and ".." not in path.parts and not Path(name).drive
