"""The names, numbers and flags in annotation files, however they are spelt."""

import math
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..text_files import read_lines


def read_list(path: Path) -> dict[str, int]:
    """Read a list of files, and return each distinct entry with its line number."""
    entries = {}
    for line_number, line in enumerate(read_lines(path), 1):
        if line and not line.startswith("#"):
            entries[line.strip('"')] = line_number
    return entries


def tidy_name(name: object) -> str:
    """Normalise a name's whitespace, and compose its accents (NFC), which macOS stores decomposed."""
    return " ".join(unicodedata.normalize("NFC", str(name)).split())


def class_name(value: object) -> str:
    """Return a class's name, which is the same for the number 1 and for 1.0, as a table may hold it."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", tidy_name(value))


def name_key(name: object) -> str:
    """Normalise a name for case-insensitive comparison."""
    return tidy_name(name).casefold()


def to_number(value: Any) -> float:
    """Convert a value to a float, or NaN. Text may have a decimal comma, but "1,234" could be a thousand."""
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
    """Return the same id whether it is written 7, 7.0 or "7"."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = str(value).strip()
    is_whole_number = text.removeprefix("-").isdecimal() and len(text) < 100
    if is_whole_number and str(int(text)) == text:  # "007" stays text
        return int(text)
    return text


def is_crowd_attribute(attributes: Mapping[Any, Any]) -> bool:
    """Return whether the attributes mark a crowd. CVAT has no such flag, so its users add an attribute."""
    return any(is_true(value) for key, value in attributes.items() if re.fullmatch("(is[ _]?)?crowd", name_key(key)))


def is_true(flag: Any) -> bool:
    return to_number(flag) > 0 or str(flag).strip().lower() in ("true", "yes")
