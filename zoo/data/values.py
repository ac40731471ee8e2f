"""The names, numbers and flags in annotation files, however they are spelt."""

import math
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..text_files import read_lines


def read_list(path: Path) -> dict[str, int]:
    """Gives the different entries of a list of files, each with its line number."""
    entries = {}
    for line_number, line in enumerate(read_lines(path), 1):
        if line and not line.startswith("#"):
            entries[line.strip('"')] = line_number
    return entries


def tidy_name(name: object) -> str:
    """Gives a name with plain single spaces, and with its accents composed: macOS stores them apart."""
    return " ".join(unicodedata.normalize("NFC", str(name)).split())


def class_name(value: object) -> str:
    """Return a class's name, which is the same for the number 1 and for 1.0, as a table may hold it."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", tidy_name(value))


def name_key(name: object) -> str:
    """Gives a name as it is compared."""
    return tidy_name(name).casefold()


def to_number(value: Any) -> float:
    """Gives a value as a number, or NaN. Text may have a decimal comma, but "1,234" could be a thousand."""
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
    """Gives one id, whether it is written 7, 7.0 or "7"."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = str(value).strip()
    is_whole_number = text.removeprefix("-").isdecimal() and len(text) < 100
    if is_whole_number and str(int(text)) == text:  # "007" stays text
        return int(text)
    return text


def is_crowd_attribute(attributes: Mapping[Any, Any]) -> bool:
    """Tells whether the attributes mark a crowd. CVAT has none of its own, so its users add one."""
    return any(is_true(value) for key, value in attributes.items() if re.fullmatch("(is[ _]?)?crowd", name_key(key)))


def is_true(flag: Any) -> bool:
    return to_number(flag) > 0 or str(flag).strip().lower() in ("true", "yes")
