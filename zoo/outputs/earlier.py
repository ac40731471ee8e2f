"""Making room for new results without losing the earlier ones, and without two runs writing at once."""

import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from ..errors import ZooError
from ..files import atomic, hidden_draft, is_occupied, sha256
from ..text import printable

EARLIER = "earlier"
LOCK = ".rcnn_zoo.lock"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other runs out of a folder, which it creates. The system lifts the lock when a process dies."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise ZooError(f"{folder}: another run is writing there. Wait for it, or choose another folder.") from None
    try:
        yield
    finally:
        lock.release()


def move_to_earlier(folder: Path, paths: Iterable[Path], what: str, copied: Sequence[Path] = ()) -> None:
    """Moves some of a folder's files into a new subfolder of `earlier`, in order, copies others, and says where."""
    present = [path for path in dict.fromkeys([*copied, *paths]) if path.is_file()]
    if not present:
        return
    target = _new_subfolder(folder)
    for path in present:
        place = target / path.relative_to(folder)
        if path in copied:
            with atomic(place) as draft:
                shutil.copyfile(path, draft)
            continue
        place.parent.mkdir(parents=True, exist_ok=True)
        path.rename(place)
        for parent in path.relative_to(folder).parents[:-1]:
            with suppress(OSError):  # unless it is empty
                (folder / parent).rmdir()
    _say(what, target)


@contextmanager
def keeping_earlier(path: Path, identity: Callable[[Path], object] = sha256) -> Iterator[None]:
    """Guards a block that replaces a file atomically. The earlier file is kept if its `identity` differs."""
    if not is_occupied(path):
        yield
        return
    before = identity(path)
    with hidden_draft(path) as spare:
        with atomic(spare) as draft:
            (shutil.copytree if path.is_dir() else shutil.copyfile)(path, draft)
        try:
            yield
        finally:
            if identity(path) != before:
                target = _new_subfolder(path.parent)
                spare.rename(target / path.name)
                _say(f"The earlier {path.name} is", target)


def _new_subfolder(folder: Path) -> Path:
    (folder / EARLIER).mkdir(exist_ok=True)
    for number in count(1):
        with suppress(FileExistsError):
            (folder / EARLIER / str(number)).mkdir()
            break
    return folder / EARLIER / str(number)


def _say(what: str, target: Path) -> None:
    print(printable(f"note: {what} kept in {target}."), file=sys.stderr)
