"""Writing files so that a crash, a kill or a full disk leaves the old one whole."""

import hashlib
import json
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from .errors import ZooError

PathLike = str | os.PathLike[str]
RETRY_DELAYS = (0.05, 0.2, 0.5, 1, 2) if os.name == "nt" else ()  # seconds before each retry of a rename
DRAFT_LOCK = re.compile(r"\.[0-9a-f]{12}\.part-lock")
FOLDER_LOCK = ".rcnn_zoo.lock"
ENTRIES_PER_WRITE = 100  # how much of a folder may be searched for abandoned drafts, on average, for each write

_writes_until_search: dict[Path, int] = {}  # for large folders only


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a hidden sibling of `path`, with the same suffix, that replaces it if the block succeeds.

    The block may create a folder there, for a format that is a folder.
    """
    path = Path(path)
    with hidden_draft(path) as draft:
        try:
            yield draft
            written_files = files_in(draft) if draft.is_dir() else [draft]
            for written in written_files:
                with written.open("r+b") as file:
                    os.fsync(file.fileno())
            if draft.is_dir() and path.is_dir():
                _replace_folder(draft, path)
            else:
                _replace(draft, path)
        except OSError as error:
            if error.errno and error.filename in (None, str(draft)):
                raise OSError(error.errno, error.strerror, str(path)) from error
            raise


@contextmanager
def hidden_draft(path: Path) -> Iterator[Path]:
    """Yield an unused hidden path beside `path`, with the same suffix, and remove whatever is there afterwards.

    A lock file stands beside the draft, and the operating system releases the lock when the process dies. So a later
    write into the folder can tell the drafts of killed processes from those in use, and removes them.
    """
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_drafts(path.parent.absolute())
    stem = f".{uuid.uuid4().hex[:12]}.part"
    lock_file = path.with_name(f"{stem}-lock")
    draft = path.with_name(f"{stem}{path.suffix}")
    with ExitStack() as stack:
        stack.callback(_remove_lock_file, lock_file)
        try:
            stack.enter_context(FileLock(lock_file))
        except (OSError, NotImplementedError):  # a draft without a lock file is never taken for abandoned
            _remove_lock_file(lock_file)
        stack.callback(remove, draft)
        yield draft


def _remove_abandoned_drafts(folder: Path) -> None:
    """Remove the drafts whose locks are free. A large folder is seldom searched, so writes take linear time."""
    from filelock import FileLock

    if writes_left := _writes_until_search.pop(folder, 0):
        _writes_until_search[folder] = writes_left - 1
        return
    try:
        names = [path.name for path in folder.iterdir()]
    except OSError:  # a folder may allow writing and no reading
        return
    if len(names) >= ENTRIES_PER_WRITE:
        _writes_until_search[folder] = len(names) // ENTRIES_PER_WRITE
    for lock_name in filter(DRAFT_LOCK.fullmatch, names):
        # A lock that is held raises Timeout, which is an OSError.
        with suppress(OSError, NotImplementedError), FileLock(folder / lock_name, timeout=0):
            stem = lock_name.removesuffix("-lock")
            for name in names:
                if name.startswith(stem) and name != lock_name:
                    remove(folder / name)
            _remove_lock_file(folder / lock_name)  # on Windows, filelock does that as it lets go


def _remove_lock_file(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Create a folder and lock other runs out of it. The lock is released if the process dies."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / FOLDER_LOCK)
    try:
        lock.acquire(timeout=0)
        if not (folder / FOLDER_LOCK).exists():  # its last holder has just removed it
            lock.release()
            raise Timeout(lock.lock_file)
    except Timeout:
        raise ZooError(f"{folder}: another run is writing there. Wait for it, or choose another folder.") from None
    try:
        yield
    finally:
        # Remove the file while it is still locked, since afterwards it may be another run's.
        _remove_lock_file(folder / FOLDER_LOCK)  # on Windows this fails, and filelock removes it on release
        lock.release()


def remove(path: Path) -> None:
    """Remove a file or a folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Add `path` to an OSError that names no file, such as that of a full disk."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


def _replace(draft: Path, path: Path) -> None:
    """Rename with retries. Windows refuses while a virus scanner or an indexer briefly has either file open."""
    for seconds in RETRY_DELAYS:
        try:
            draft.replace(path)
            return
        except PermissionError:
            time.sleep(seconds)
    draft.replace(path)


def _replace_folder(draft: Path, path: Path) -> None:
    """Replace a folder in two renames, as no system can in one. In between, the old one is intact beside it."""
    old = path.with_name(f"{path.stem}.replaced{draft.name}")
    _replace(path, old)
    try:
        _replace(draft, path)
    except OSError:
        old.replace(path)
        raise
    remove(old)


def write_bytes(path: PathLike, data: bytes) -> None:
    with atomic(path) as draft:
        draft.write_bytes(data)


def copy_file(source: PathLike, path: PathLike) -> None:
    with atomic(path) as draft:
        shutil.copyfile(source, draft)


def write_json(path: PathLike, document: Any, indent: int | None = 2) -> None:
    write_bytes(path, (json.dumps(document, indent=indent) + "\n").encode())


def sha256(path: PathLike) -> str:
    return digest(path, "sha256")


def digest(path: PathLike, algorithm: str) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def files_in(folder: Path) -> list[Path]:
    """Return the sorted files in a folder and below it, without hidden ones. Links are followed, but not cycles."""
    files = []
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        current = Path(parent)
        if subfolders:
            ancestors = {path.resolve() for path in (current, *current.parents)}
            visible = [name for name in subfolders if not name.startswith(".") and name != "__MACOSX"]
            subfolders[:] = [name for name in visible if (current / name).resolve() not in ancestors]
        files += [current / name for name in names if not name.startswith(".")]
    return sorted(files, key=lambda path: path.parts)
