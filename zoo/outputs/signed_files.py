"""Telling our drawings, crops and videos from the user's own files. Only ours are ever replaced or moved.

Each carries its own hash, so one that someone has edited counts as theirs, even if their editor kept the note.
"""

import hashlib
import io
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from PIL import Image

from ..files import atomic, write_bytes
from ..markers import HEADER_BYTES, SIGNATURE

ZEROS = b"0" * 64  # in the hash's place, while it is taken
# A video or a figure ends in this note. Image viewers do not look there, and to a player it is an MP4 box to skip.
END_NOTE = (8 + len(SIGNATURE + ZEROS)).to_bytes(4, "big") + b"free" + SIGNATURE
MAX_JPEG_SIDE = 65_500


def save_drawing(drawing: Image.Image, path: Path) -> None:
    """Saves a JPEG with its hash in a comment. Trainers take one with bytes after its end for damaged."""
    drawing.thumbnail((MAX_JPEG_SIDE, MAX_JPEG_SIDE))
    buffer = io.BytesIO()
    drawing.save(buffer, "JPEG", quality=92, comment=SIGNATURE + ZEROS)
    content = buffer.getvalue()
    write_bytes(path, content.replace(ZEROS, hashlib.sha256(content).hexdigest().encode(), 1))


def save_figure(path: Path, save: Callable[[Path], object]) -> Path:
    """Has a contact sheet or a plot saved, and gives its path. That has a number added if `path` is the user's file."""
    target = path
    number = 1
    while _belongs_to_user(target):
        number += 1
        target = path.with_stem(f"{path.stem}_{number}")
    with atomic(target) as draft:
        save(draft)
        sign(draft)
    return target


def sign(path: Path) -> None:
    """Appends the note with the file's hash."""
    digest = _digest_of_start(path, path.stat().st_size)
    with path.open("ab") as file:
        file.write(END_NOTE + digest)


def is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    size = path.stat().st_size
    note_size = len(END_NOTE + ZEROS)
    with path.open("rb") as file:
        signed = re.search(SIGNATURE + b"([0-9a-f]{64})", file.read(HEADER_BYTES))
        file.seek(max(0, size - note_size))
        end = file.read()
    if end.startswith(END_NOTE):
        return end == END_NOTE + _digest_of_start(path, size - note_size)
    if not signed:
        return False
    return hashlib.sha256(path.read_bytes().replace(signed[1], ZEROS, 1)).hexdigest().encode() == signed[1]


def _digest_of_start(path: Path, length: int) -> bytes:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(min(1 << 20, length - file.tell())):
            digest.update(chunk)
    return digest.hexdigest().encode()


class Places:
    """Finds a path for each new file: never that of an input, of another file of this run, or of one of the user's."""

    def __init__(self, reserved: Iterable[Path]) -> None:
        self.taken = {_folded(path) for path in reserved}

    def claim(self, folder: Path, stem: str, suffix: str, source: Path) -> Path:
        path = self.find(folder, stem, suffix, source)
        self.taken.add(_folded(path))
        return path

    def find(self, folder: Path, stem: str, suffix: str, source: Path) -> Path:
        """Gives a free path for a stem that this run uses only once."""
        if source.resolve().parent == folder.resolve() or _belongs_to_user(folder / f"{stem}{suffix}"):
            stem += ".detections"
        path = folder / f"{stem}{suffix}"
        number = 1
        while _folded(path) in self.taken or _belongs_to_user(path):
            number += 1
            path = folder / f"{stem}_{number}{suffix}"
        return path


def _belongs_to_user(path: Path) -> bool:
    return os.path.lexists(path) and not is_ours(path)


def _folded(path: Path) -> str:
    """Windows and macOS take names that differ only in case for one file."""
    return str(path.resolve()).lower()
