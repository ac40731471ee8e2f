"""The folder or file that a user gives as data, as the readers see it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..text_files import MAX_JSON_BYTES, UnreadableError, read_bytes, read_json
from .file_search import with_suffix
from .pairing import ImageSearch

START_BYTES = 4096


@dataclass(frozen=True)
class Source:
    """A data path with its files, and the search for its images."""

    path: Path
    files: list[Path]  # the file itself, or those in the folder and below it
    search: ImageSearch

    @cached_property
    def is_file(self) -> bool:
        return not self.path.is_dir()

    def with_suffix(self, *suffixes: str) -> list[Path]:
        """Return the files that have one of these suffixes, in any case."""
        return with_suffix(self.files, *suffixes)

    def json_files(self, marker: bytes, accepts: Callable[[Any], bool]) -> list[Path]:
        """Return the JSON files whose document is accepted. Only those that hold the `marker` are parsed."""
        files = []
        for file in self.with_suffix(".json"):
            try:
                # Without its zero bytes, UTF-16 spells the marker as UTF-8 does.
                has_marker = marker in read_bytes(file, MAX_JSON_BYTES).replace(b"\0", b"")
                if has_marker and accepts(read_json(file)):
                    files.append(file)
            except UnreadableError:
                continue
        return files


def start_of(file: Path, size: int = START_BYTES) -> bytes:
    """Return the start of a text file in lower case, in which to look for ASCII words whatever the encoding."""
    with file.open("rb") as stream:
        return stream.read(size).replace(b"\0", b"").lower()
