"""The record from which a run of `predict` resumes: a line for the job, and then one for each picture or frame."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import ZooError
from ..formats.document import parsed
from .writer import GrowingFile

FILE = ".progress.jsonl"
VERSION = 1


@dataclass
class Progress:
    """What the journal's lines come to."""

    done: set[str] = field(default_factory=set)  # sources, by their whole paths
    names: dict[str, str] = field(default_factory=dict)  # each source's stem among the outputs
    drawings: dict[str, str] = field(default_factory=dict)  # each source's drawing or video
    ids: set[int] = field(default_factory=set)
    highest_id: int = 0
    lengths: dict[str, int] = field(default_factory=dict)  # of the growing files
    hashes: dict[str, str] = field(default_factory=dict)  # of the shared files, if the run ended in good order
    items: int = 0
    shown: int = 0
    open_video: str | None = None  # the one that was begun and not finished
    open_frames: int = 0  # how many of its frames are done

    def add(self, line: dict[str, Any]) -> None:
        self.hashes = line.get("hashes", {})
        if "finished" in line:
            self.done.add(line["finished"])
            self.open_video, self.open_frames = None, 0
        if "source" not in line:
            return
        source = line["source"]
        self.names[source] = line["name"]
        self.drawings[source] = line["drawing"]
        self.lengths = line["lengths"]
        self.highest_id = max(self.highest_id, line["id"])
        self.ids.add(line["id"])
        self.items += 1
        self.shown += line["shown"]
        if line["frame"] is None:
            self.done.add(source)
        else:
            self.open_video = source
            self.open_frames += 1


class Journal:
    def __init__(self, folder: Path, job: dict[str, Any]) -> None:
        """`job` holds all that decides the results, as plain data."""
        self.job = json.loads(json.dumps(job))
        self.file = GrowingFile(folder / FILE, _encoded({"format_version": VERSION, "job": self.job}))
        self.progress = Progress()
        self.length: int | None = None  # of the part that is kept

    def read(self, most_items: int | None = None) -> None:
        """Takes in an earlier run of the same job, or only its first pictures and frames."""
        self.progress = Progress()
        for line, end in self._lines():
            if "source" in line and self.progress.items == most_items:
                break
            self.progress.add(line)
            self.length = end

    def open(self) -> None:
        self.file.open(self.length)

    def add(self, line: dict[str, Any]) -> None:
        self.file.add(_encoded(line))
        self.progress.add(line)

    def _lines(self) -> Iterator[tuple[dict[str, Any], int]]:
        """Each with the place where it ends. A kill may have cut the last one short."""
        with self.file.path.open("rb") as file:
            with parsed(file.readline(), self.file.path, VERSION) as start:
                changed = [key for key, value in self.job.items() if start["job"].get(key) != value]
            if changed:
                raise ZooError(
                    f"{self.file.path.parent}: its run had another {' and '.join(changed)}. Resume it with the same "
                    "options, or leave out --resume."
                )
            yield {}, file.tell()
            for text in iter(file.readline, b""):
                try:
                    line = json.loads(text) if text.endswith(b"\n") else None
                except ValueError:
                    line = None
                if not isinstance(line, dict):
                    return
                yield line, file.tell()


def _encoded(line: dict[str, Any]) -> bytes:
    return f"{json.dumps(line)}\n".encode()
