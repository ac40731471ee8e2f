"""What every format's writer has in common."""

from dataclasses import dataclass
from pathlib import Path

from ..errors import ZooError
from ..registry.card import Card
from ..runtime.result import Result


@dataclass(frozen=True)
class Item:
    """One picture's or frame's result, ready to be written."""

    result: Result
    shown: Result  # its detections that score high enough to be drawn, counted and taken as labels
    image_id: int
    name: str  # a file's stem that no other item has


class GrowingFile:
    """A file that is whole after every addition, since its closing bytes are written again with each."""

    def __init__(self, path: Path, start: bytes = b"", end: bytes = b"") -> None:
        self.path = path
        self.start = start
        self.end = end
        self.length = 0  # without the end

    def open(self, length: int | None) -> None:
        """Starts anew, or goes on from a length that the file had earlier."""
        if length is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.write_bytes(b"")
            self.add(self.start)
            return
        if not self.path.is_file() or self.path.stat().st_size < length:
            raise ZooError(f"{self.path}: was removed or shortened since the run stopped, so it cannot be resumed.")
        self.length = length
        self.add(b"")

    @property
    def is_empty(self) -> bool:
        return self.length == len(self.start)

    def add(self, content: bytes) -> None:
        with self.path.open("r+b") as file:
            file.seek(self.length)
            file.write(content + self.end)
            file.truncate()
        self.length += len(content)


class Writer:
    def __init__(self, folder: Path, card: Card, labels: list[int]) -> None:
        """`labels` are those of the classes that can occur."""
        self.folder = folder
        self.card = card
        self.labels = labels
        self.growing: list[GrowingFile] = []

    @property
    def target(self) -> Path:
        """The file or folder to tell the user of."""
        return self.growing[0].path

    @property
    def shared_files(self) -> list[Path]:
        """Those that hold all the pictures' results, and so are changed by a run that resumes."""
        return [each.path for each in self.growing]

    def check_free(self) -> None:
        """Refuses to start where something of the user's would be replaced."""
        raise NotImplementedError

    def write(self, item: Item) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Also after an interruption."""


def not_ours(path: Path) -> ZooError:
    return ZooError(f"{path}: was not written by `predict`, and would be replaced. Choose another folder with -o.")
