"""Annotation files as bytes, lines, names and numbers."""

import json
import math
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import ZooError

MAX_JSON_BYTES = 2_000_000_000
MAX_TEXT_BYTES = 100_000_000


class UnreadableError(ZooError):
    """Kept in two parts, so that a file about one image can become a fault and not stop the rest."""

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


def read_json(path: Path) -> Any:
    data = read_bytes(path, MAX_JSON_BYTES)
    try:
        return json.loads(data)
    except UnicodeDecodeError as error:
        raise UnreadableError(path, f"not UTF-8 text, at byte {error.start}. Save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise UnreadableError(path, f"not valid JSON: {error}") from None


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
    entries = {}
    for line_number, line in enumerate(read_lines(path), 1):
        if line and not line.startswith("#"):
            entries[line.strip('"')] = line_number
    return entries


def tidy_name(name: object) -> str:
    """A name with plain single spaces, and with its accents composed: macOS stores them apart."""
    return " ".join(unicodedata.normalize("NFC", str(name)).split())


def name_key(name: object) -> str:
    """A name as it is compared."""
    return tidy_name(name).casefold()


def to_number(value: Any) -> float:
    """NaN for what is not a number. Text may have a decimal comma, but "1,234" could be a thousand."""
    if isinstance(value, str):
        after_comma = value.strip().partition(",")[2]
        could_be_thousands = len(after_comma) == 3 and not value.startswith("0,")
        if not could_be_thousands:
            value = value.replace(",", ".")
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def normalise_id(value: Any) -> int | str:
    """One id, whether it is written 7, 7.0 or "7"."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = str(value).strip()
    is_whole_number = text.removeprefix("-").isdecimal() and len(text) < 100
    if is_whole_number and str(int(text)) == text:  # "007" stays text
        return int(text)
    return text


def is_crowd_attribute(attributes: Mapping[Any, Any]) -> bool:
    """CVAT has no crowds of its own, so its users add an attribute."""
    return any(is_true(value) for key, value in attributes.items() if re.fullmatch("(is[ _]?)?crowd", name_key(key)))


def is_true(flag: Any) -> bool:
    return to_number(flag) > 0 or str(flag).strip().lower() in ("true", "yes")
