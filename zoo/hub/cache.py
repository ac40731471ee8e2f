"""The folder of the files that we assemble or build on first use."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from ..errors import ZooError
from ..files import sha256, write_bytes
from ..registry.catalogue import MODELS, PACKAGE, WEIGHTS


def cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()


def cache_folder() -> Path:
    """Gives the user's folder. Where the usual one cannot be written, a temporary one serves this process."""
    if chosen := os.environ.get("RCNN_ZOO_CACHE"):
        return Path(chosen).expanduser()
    usual = cache_home() / "rcnn-zoo"
    with suppress(OSError):
        usual.mkdir(parents=True, exist_ok=True)
    return usual if os.access(usual, os.W_OK) else Path(_temporary_folder().name)


@cache
def _temporary_folder() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="rcnn-zoo-", ignore_cleanup_errors=True)


def cached(path: Path, write: Callable[[Path], None]) -> Path:
    """Has the file written, unless it is there and has the hash that was noted beside it."""
    note = path.with_name(f"{path.name}.sha256")
    try:
        is_whole = path.is_file() and note.is_file() and note.read_bytes() == sha256(path).encode()
        if not is_whole:
            write(path)
            write_bytes(note, sha256(path).encode())
    except OSError as error:
        raise ZooError(f"{path}: {error.strerror}. Set RCNN_ZOO_CACHE to a folder that can be written.") from None
    return path


@cache
def source_hash() -> str:
    """Hashes the code and the catalogue, so that a file built by an earlier release is not served."""
    files = [*sorted(PACKAGE.rglob("*.py")), *sorted(MODELS.glob("*.yaml")), *sorted(WEIGHTS.rglob("*.yaml"))]
    files += sorted(WEIGHTS.glob("graphs/*.json"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
