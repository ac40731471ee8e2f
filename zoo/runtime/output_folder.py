"""Writing drawings and results into a folder that may hold the user's own files. Only ours are ever replaced."""

import hashlib
import io
import json
import os
import re
from pathlib import Path

from PIL import Image

from ..errors import ZooError
from ..files import write_bytes

# A drawing's JPEG comment holds the hash of the file, taken with zeros in the hash's place.
# So a drawing that someone has edited counts as theirs, even if their editor kept the comment.
SIGNATURE = b"Drawn by rcnn-zoo: "
ZEROS = b"0" * 64
HEADER_BYTES = 1024
ROW_KEYS = {"image_id", "file_name", "category_id", "label", "bbox", "score"}


def save_drawing(drawing: Image.Image, path: Path) -> None:
    buffer = io.BytesIO()
    drawing.save(buffer, "JPEG", quality=92, comment=SIGNATURE + ZEROS)
    content = buffer.getvalue()
    write_bytes(path, content.replace(ZEROS, _digest(content), 1))


def drawing_paths(pictures: list[Path], folder: Path) -> dict[Path, Path]:
    """Where each picture's drawing goes: never onto an input, another drawing of this run, or a file of the user's."""
    real_folder = folder.resolve()
    taken = {_folded(picture.resolve()) for picture in pictures}
    paths = {}
    for picture in pictures:
        stem = picture.stem
        if picture.resolve().parent == real_folder or _belongs_to_user(folder / f"{stem}.jpg"):
            stem += ".detections"
        name = f"{stem}.jpg"
        number = 1
        while _folded(real_folder / name) in taken or _belongs_to_user(folder / name):
            number += 1
            name = f"{stem}_{number}.jpg"
        taken.add(_folded(real_folder / name))
        paths[picture] = folder / name
    return paths


def check_results_file(path: Path) -> None:
    """Refuses a file in the place of our results, unless it is an earlier run's."""
    if not path.exists():
        return
    try:
        rows = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        rows = None
    if not isinstance(rows, list) or not all(isinstance(row, dict) and row.keys() >= ROW_KEYS for row in rows):
        raise ZooError(f"{path}: was not written by `predict`, and would be replaced. Choose another folder with -o.")


def _belongs_to_user(path: Path) -> bool:
    return os.path.lexists(path) and not _is_our_drawing(path)


def _is_our_drawing(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        signed = re.search(SIGNATURE + b"([0-9a-f]{64})", file.read(HEADER_BYTES))
    if not signed:
        return False
    return _digest(path.read_bytes().replace(signed[1], ZEROS, 1)) == signed[1]


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _folded(path: Path) -> str:
    """Windows and macOS take names that differ only in case for one file."""
    return str(path).lower()
