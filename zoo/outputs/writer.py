"""The base of every format's writer."""

import hashlib
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..earlier import FileGuard
from ..files import naming, write_bytes
from ..inference.line_counter import Crossing
from ..inference.object_table import Calibration
from ..inference.result import Result
from ..registry.metadata import Metadata


@dataclass(frozen=True)
class Item:
    """One image's or frame's result, ready to be written."""

    result: Result
    confident: Result  # its detections that score high enough to be drawn, counted and taken as labels
    image_id: int
    name: str  # a file's stem that no other item has
    guard: FileGuard
    calibration: Calibration
    source_sha256: str | None  # known for an image, and for the first frame of a video
    files: dict[Path, str | None]  # that were written for it alone, with their hashes where those were at hand
    crossings: Sequence[Crossing] = ()

    def new_file(self, path: Path, sha256: str | None = None) -> Path:
        """Clear the way for a file that is for this item alone, and return its path."""
        self.guard.clear(path)
        self.files[path] = sha256
        return path

    def write_bytes(self, path: Path, content: bytes) -> None:
        write_bytes(self.new_file(path, hashlib.sha256(content).hexdigest()), content)


class GrowingFile:
    """An append-only file that is valid after every write, even a failed one, since each rewrites its closing bytes."""

    def __init__(self, path: Path, start: bytes = b"", end: bytes = b"", separator: bytes = b"") -> None:
        self.path = path
        self.start = start
        self.end = end
        self.separator = separator
        self.length = len(start)  # without the end
        self.checksum = zlib.crc32(start)  # of that length

    def begin(self) -> None:
        write_bytes(self.path, self.start + self.end)

    def add(self, content: bytes) -> None:
        if not content:
            return
        if self.length > len(self.start):
            content = self.separator + content
        try:
            self._write_at_end(content)
        except OSError:
            with suppress(OSError):
                self._write_at_end(b"")  # which needs no more room than the file had
            raise
        self.length += len(content)
        self.checksum = zlib.crc32(content, self.checksum)

    def truncate(self, length: int, checksum: int) -> None:
        """Undo what was added since the file had this length and checksum."""
        self.length, self.checksum = length, checksum
        self._write_at_end(b"")

    @contextmanager
    def as_appended(self) -> Iterator[Path]:
        """Yield the path of the bytes that the journal's lengths and checksums describe."""
        yield self.path

    def _write_at_end(self, content: bytes) -> None:
        with naming(self.path), self.path.open("r+b") as file:
            file.seek(self.length)
            file.write(content + self.end)
            file.truncate()


class Writer:
    def __init__(self, folder: Path, metadata: Metadata, labels: list[int]) -> None:
        """Start a writer for a folder. `labels` are those of the classes that can occur."""
        self.folder = folder
        self.metadata = metadata
        self.labels = labels
        self.growing: list[GrowingFile] = []

    @property
    def target(self) -> Path:
        """Return the file or folder to report to the user."""
        return self.growing[0].path

    @property
    def shared_files(self) -> list[Path]:
        """Return the files that hold all the images' results, and so are changed by a run that resumes."""
        return [file.path for file in self.growing]

    def describe(self) -> list[Path]:
        """Write the files that are about the whole set, unless they are there, and return them."""
        return []

    def check_source(self, source: Path) -> None:
        """Raise ZooError, before the model runs, if an image's results could not be written."""

    def write(self, item: Item) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Complete the files. It is also called after an interruption."""
