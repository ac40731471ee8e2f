"""The one rule for files that are in the way of a command's output.

Such a file moves to `earlier/`, and an input never moves. With `overwrite`, a file is deleted instead if it is still
exactly as the last run wrote it.
"""

import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import count
from pathlib import Path

from .errors import ZooError
from .files import PathLike, atomic, copy_file, files_in, hidden_draft, remove, sha256
from .markers import EARLIER, RECORD, Written, written_files
from .text import printable


class FileGuard:
    """Apply the rule to one run's output folder. All that it moves goes to one new subfolder of `earlier`.

    Args:
        folder: The folder that the run writes to.
        overwrite: Whether to delete the last run's files instead of moving them.
        inputs: The files that the run reads. Anything that is not the path of a file is ignored.
    """

    def __init__(self, folder: Path, overwrite: bool = False, inputs: Iterable[object] = ()) -> None:
        self.folder = folder
        self.overwrite = overwrite
        self.inputs = [source for source in inputs if isinstance(source, str | os.PathLike)]

    @cached_property
    def last_run(self) -> Written:
        """The files that `overwrite` may delete. A caller that keeps its own list sets them."""
        return written_files(self.folder / RECORD)

    def holds_input(self, path: Path) -> bool:
        """Return whether `path` is an input, under any name, or a folder that contains one."""
        identities = map(_identity, files_in(path) if path.is_dir() else [path])
        return any(identity and identity in self._input_identities for identity in identities)

    def check(self, *paths: Path) -> None:
        """Raise a ZooError if writing to any of these paths would replace an input."""
        for path in filter(self.holds_input, paths):
            verb = "holds" if path.is_dir() else "is"
            raise ZooError(f"{path}: {verb} an input of this command, and is in the way. Choose another output.")

    def clear(self, *paths: Path, overwrite: bool = False) -> None:
        """Get files and folders out of the way, in order. A folder is moved or deleted only as a whole.

        Args:
            paths: Places in the guard's folder or below it. They need not exist.
            overwrite: Whether to overwrite these even if the run does not.
        """
        self.check(*filter(os.path.lexists, paths))
        for path in filter(os.path.lexists, paths):
            if (overwrite or self.overwrite) and self._is_as_written(path):
                remove(path)
            else:
                shutil.move(path, self._place_in_earlier(path))
            for parent in path.relative_to(self.folder).parents[:-1]:
                with suppress(OSError):  # only an empty folder is removed
                    (self.folder / parent).rmdir()

    def keep_copies(self, *paths: Path) -> None:
        """Copy files that are about to be changed in place."""
        for path in filter(Path.is_file, paths):
            copy_file(path, self._earlier / self._name(path))

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """Yield a draft that takes the place of `path` if the block succeeds. Until then nothing is moved."""
        self.check(path)
        with atomic(path) as draft:
            yield draft
            new_hashes = hashes_of(draft, self._name(path))
            has_content = path.is_file() and path.stat().st_size > 0
            if has_content or (draft.is_dir() and path.exists()):
                old_hashes = hashes_of(path, self._name(path))
                if old_hashes != new_hashes and not (self.overwrite and self._is_recorded(old_hashes)):
                    self._keep(path, draft)
        self._append_to_record(new_hashes)

    def write_bytes(self, path: Path, content: bytes) -> None:
        with self.writing(path) as draft:
            draft.write_bytes(content)

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Yield a hidden folder whose files all move into the output folder if the block succeeds."""
        with hidden_draft(self.folder / "staging") as staging_folder:
            staging_folder.mkdir()
            try:
                yield staging_folder
            except ZooError as error:
                error.args = (str(error).replace(str(staging_folder), str(self.folder)),)
                raise
            for staged in files_in(staging_folder):
                with self.writing(self.folder / staged.name) as draft:
                    staged.rename(draft)

    def record(self, *paths: Path) -> None:
        """Record files or folders that this run wrote without `writing`."""
        for path in filter(Path.exists, paths):
            self._append_to_record(hashes_of(path, self._name(path)))

    @cached_property
    def _input_identities(self) -> set[tuple[int, int] | None]:
        return set(map(_identity, self.inputs))

    @cached_property
    def _earlier(self) -> Path:
        """Create the next numbered subfolder of `earlier`, and tell the user where it is."""
        (self.folder / EARLIER).mkdir(exist_ok=True)
        for number in count(1):
            subfolder = self.folder / EARLIER / str(number)
            with suppress(FileExistsError):
                subfolder.mkdir()
                break
        print(printable(f"note: the files that were in the way are kept in {subfolder}."), file=sys.stderr)
        return subfolder

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def _is_as_written(self, path: Path) -> bool:
        return not path.is_symlink() and self._is_recorded(hashes_of(path, self._name(path)))

    def _is_recorded(self, hashes: Written) -> bool:
        """Return whether the last run wrote all of these files, with these hashes."""
        return hashes.items() <= self.last_run.items()

    def _keep(self, path: Path, draft: Path) -> None:
        """Save in `earlier` what a draft will replace. A file is hard-linked, so its name is never missing."""
        target = self._place_in_earlier(path)
        if draft.is_file():
            with suppress(OSError, NotImplementedError):  # not every file system has hard links
                os.link(path, target, follow_symlinks=False)
                return
        with suppress(FileNotFoundError):  # another process was first
            shutil.move(path, target)

    def _place_in_earlier(self, path: Path) -> Path:
        if os.path.lexists(self._earlier / self._name(path)):  # this run has moved a file of that name before
            del self._earlier
        target = self._earlier / self._name(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        return target

    def _append_to_record(self, written: Written) -> None:
        if self._is_recorded(written):
            return
        # Without the line, a later run only moves what it could have deleted.
        with suppress(OSError), (self.folder / RECORD).open("a") as record:
            record.write(json.dumps({"written": written}) + "\n")


def hashes_of(path: Path, name: str) -> Written:
    """Return the hash of a file under `name`, or those of all the files in a folder, hidden ones too."""
    if path.is_file():
        return {name: sha256(path)}
    if path.is_symlink() or not path.is_dir():
        return {name: ""}  # a hash that matches no run's record
    hashes: Written = {}
    for child in path.iterdir():
        hashes |= hashes_of(child, f"{name}/{child.name}")
    return hashes


def _identity(path: PathLike) -> tuple[int, int] | None:
    """Return a file's device and inode, which are the same through links and in any letter case."""
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino
