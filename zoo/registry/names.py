"""Names that users choose, made safe to show and to name files with."""

import os
import re
import unicodedata
from pathlib import Path

from ..errors import ZooError
from ..files import PathLike
from ..text import printable

MAX_NAME_LENGTH = 100
MAX_STEM_BYTES = 150  # which leaves room for suffixes in the usual limit of 255
WINDOWS_DEVICES = re.compile(r"con|prn|aux|nul|(com|lpt)[\d¹²³]", re.IGNORECASE)


def one_line(text: object) -> str:
    """Return text as one printable line of limited length."""
    return " ".join(printable(text).split())[:MAX_NAME_LENGTH].rstrip()


def checked_name(name: object) -> str:
    """Return the name that a user chose for a run, or raise if it could not be shown as it is."""
    if not isinstance(name, str) or not name.strip() or one_line(name) != " ".join(name.split()):
        raise ZooError(
            f"--name (name= in Python) must be printable text of 1 to {MAX_NAME_LENGTH} characters, not {name!r}."
        )
    return one_line(name)


def base_name(path: PathLike) -> str:
    """Return the name of a file or folder, without its place on this machine. That of "." is the working folder's."""
    absolute = os.path.abspath(Path(path).expanduser())  # noqa: PTH100, as a link keeps its own name
    return one_line(Path(absolute).name)


def file_stem(name: str) -> str:
    """Convert a name to a file's stem that is valid on every system, and needs no quotes in a shell or in Markdown."""
    words = re.sub(r"[^\w-]+", " ", unicodedata.normalize("NFC", name)).lstrip("- ").split()
    stem = "_".join(words).encode()[:MAX_STEM_BYTES].decode(errors="ignore") or "model"
    return f"{stem}_" if WINDOWS_DEVICES.fullmatch(stem) else stem
