"""Reading the files that users write: bytes, lines, JSON and YAML. Each has a size limit."""

import json
from pathlib import Path
from typing import Any

import yaml

from .errors import ZooError

MAX_CONFIG_BYTES = 4_000_000
MAX_JSON_BYTES = 2_000_000_000
MAX_TEXT_BYTES = 100_000_000


class UnreadableError(ZooError):
    """An error that keeps its cause apart, so that one image's bad file can be reported without stopping the rest."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path}: {cause}.")
        self.cause = cause


def read_bytes(path: Path, limit: int = MAX_TEXT_BYTES) -> bytes:
    """Return a file's content, or raise UnreadableError if it is larger than `limit` bytes."""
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


def read_lines(path: Path, strip: bool = True) -> list[str]:
    """Return a UTF-8 file's lines. Blank ones are kept, so that line numbers stay right."""
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UnreadableError(path, f"not UTF-8 text, at byte {error.start} (save it as UTF-8)") from None
    if "\0" in text:
        raise UnreadableError(path, "not UTF-8 text (save it as UTF-8)")
    return [line.strip() if strip else line for line in text.splitlines()]


def read_yaml(path: Any, loader: type[yaml.SafeLoader | yaml.BaseLoader] = yaml.SafeLoader) -> dict[str, Any]:
    """Return a YAML file's mapping. With `yaml.BaseLoader` each value stays text, so a class may be called `no`."""
    content = read_bytes(Path(path), MAX_CONFIG_BYTES)
    try:
        document = yaml.load(content, loader)
    except yaml.reader.ReaderError as error:
        raise ZooError(f"{path}: not UTF-8 text, at byte {error.position}. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ZooError(f"{path}{line}: not valid YAML: {error.problem}.") from None
    except (ValueError, LookupError, AttributeError, RecursionError) as error:  # such as `!!bool x`, or 31 February
        raise ZooError(f"{path}: not valid YAML: {error}.") from None
    if not isinstance(document, dict):
        raise ZooError(f"{path}: expected lines of the form 'key: value'.")
    return document
