"""What a caller may pass as pictures: paths, folders, glob patterns, videos, bytes, arrays, and lists of those."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..errors import ZooError
from ..files import PathLike
from .images import Picture, find_pictures, is_picture
from .video import Frame, is_video


def is_one_picture(value: object) -> bool:
    if isinstance(value, str | os.PathLike):
        return not _is_pattern(value) and not Path(value).is_dir() and not is_video(value)
    if isinstance(value, np.ndarray):
        return value.ndim != 4
    return isinstance(value, Image.Image | bytes | bytearray | Frame)


def each_source(pictures: Any) -> Iterator[Picture | Frame]:
    """Single pictures, and the paths of videos."""
    is_tensor = hasattr(pictures, "detach")
    if is_one_picture(pictures):
        yield bytes(pictures) if isinstance(pictures, bytearray) else pictures
    elif isinstance(pictures, str | os.PathLike):
        yield from files_named(pictures)
    elif isinstance(pictures, Iterable) and not is_tensor:
        for each in pictures:
            yield from each_source(each)
    else:
        raise ZooError(f"Expected a path, bytes, a Pillow image or a NumPy array, not {type(pictures).__name__}.")


def files_named(path: PathLike, skipped: Path | None = None) -> list[Path]:
    """A folder's pictures, the pictures and videos that a pattern matches, or the one file."""
    if Path(path).is_dir():
        return find_pictures(path, skipped)
    if not _is_pattern(path):
        return [Path(path)]
    matches = sorted(map(Path, glob.glob(os.fspath(path), recursive=True)))  # noqa: PTH207, as it may be absolute
    found = [match for match in matches if is_picture(match) or is_video(match)]
    if not found:
        raise ZooError(f"{path}: no such file, and as a pattern it matches no image or video.")
    return found


def _is_pattern(path: PathLike) -> bool:
    """A file that is really called so wins."""
    return glob.has_magic(os.fspath(path)) and not os.path.lexists(path)
