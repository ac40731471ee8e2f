"""The cache of files that are assembled or built on first use."""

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
    """Return the user's cache folder or, if the default one cannot be written, a temporary one for this process."""
    if configured := os.environ.get("RCNN_ZOO_CACHE"):
        return Path(configured).expanduser()
    default = cache_home() / "rcnn-zoo"
    with suppress(OSError):
        default.mkdir(parents=True, exist_ok=True)
    return default if os.access(default, os.W_OK) else Path(_temporary_folder().name)


@cache
def _temporary_folder() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="rcnn-zoo-", ignore_cleanup_errors=True)


def cached(path: Path, write: Callable[[Path], None]) -> Path:
    """Return `path`, after calling `write` unless the file exists and matches the hash stored beside it."""
    hash_file = path.with_name(f"{path.name}.sha256")
    try:
        is_intact = path.is_file() and hash_file.is_file() and hash_file.read_bytes() == sha256(path).encode()
        if not is_intact:
            write(path)
            write_bytes(hash_file, sha256(path).encode())
    except OSError as error:
        raise ZooError(f"{path}: {error.strerror}. Set RCNN_ZOO_CACHE to a folder that can be written.") from None
    return path


@cache
def source_hash() -> str:
    """Hash the code and the catalogue, so that a file built by an earlier release is not reused."""
    files = sorted(PACKAGE.rglob("*.py"))
    files += sorted(MODELS.glob("*.yaml"))
    files += sorted(WEIGHTS.rglob("*.yaml"))
    files += sorted(WEIGHTS.glob("graphs/*.json"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
