"""Annotation files as bytes, lines and names."""

import unicodedata
from pathlib import Path

from ..errors import ZooError

MAX_JSON_BYTES = 2_000_000_000
MAX_TEXT_BYTES = 100_000_000


class UnreadableError(ZooError):
    """Kept in two parts, so that a file about one picture can become a fault and not stop the rest."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path}: {cause}.")
        self.cause = cause


def read_bytes(path: Path, limit: int = MAX_TEXT_BYTES) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise UnreadableError(path, f"over the limit of {limit // 10**6} MB")
        return path.read_bytes()
    except OSError as error:
        raise UnreadableError(path, str(error.strerror)) from None


def read_lines(path: Path) -> list[str]:
    """Stripped lines, with the blank ones left in so that they can be counted."""
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UnreadableError(path, f"not UTF-8 text, at byte {error.start} (save it as UTF-8)") from None
    if "\0" in text:
        raise UnreadableError(path, "not UTF-8 text (save it as UTF-8)")
    return [line.strip() for line in text.splitlines()]


def read_list(path: Path) -> dict[str, int]:
    """The different entries of a list of files, each with its line number."""
    lines = enumerate(read_lines(path), 1)
    return {line.strip('"'): number for number, line in lines if line and not line.startswith("#")}


def tidy(name: object) -> str:
    """A name with plain single spaces, and with its accents composed: macOS stores them apart."""
    return " ".join(unicodedata.normalize("NFC", str(name)).split())


def fold(name: object) -> str:
    """A name as it is compared."""
    return tidy(name).casefold()
