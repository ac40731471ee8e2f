"""Reading the YAML files that we ship and that users write."""

from pathlib import Path
from typing import Any

import yaml

from ..errors import ZooError
from ..files import PathLike

MAX_BYTES = 4_000_000


def read_yaml(path: PathLike) -> dict[str, Any]:
    """The file's mapping. The parser reads UTF-8 and UTF-16, with or without a byte-order mark."""
    return read_yaml_with(path, yaml.SafeLoader)


def read_yaml_as_text(path: PathLike) -> dict[str, Any]:
    """As `read_yaml`, with each value left as it was typed: classes called `no` and `010` are not False and 8."""
    return read_yaml_with(path, yaml.BaseLoader)


def read_yaml_with(path: PathLike, loader: type[yaml.SafeLoader | yaml.BaseLoader]) -> dict[str, Any]:
    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise ZooError(f"{path}: over the limit of {MAX_BYTES // 10**6} MB for a YAML file.")
        document = yaml.load(Path(path).read_bytes(), loader)
    except OSError as error:
        raise ZooError(f"{path}: {error.strerror}.") from None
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
