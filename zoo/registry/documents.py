"""The versioned JSON documents in our files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import ZooError, first_line

KEY = "rcnn_zoo"
# Of a model's description. Version 2 adds models with several heads or box stages, and 3 targets and skipped levels.
NEWEST_VERSION = 3


@contextmanager
def parsed(text: str | bytes | None, source: object, newest: int = NEWEST_VERSION) -> Iterator[dict[str, Any]]:
    """Yields one of our documents, of a version that we know. Faults met while using it name `source`."""
    if not text:
        raise ZooError(f"{source}: not written by rcnn-zoo: it has no '{KEY}' description.")
    try:
        document = json.loads(text)
        version = document["format_version"]
        if version > newest:
            raise ZooError(f"it has format version {version}, and this release reads up to {newest}. Upgrade.")
        yield document
    except ZooError as error:
        raise ZooError(f"{source}: {error}") from None
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise ZooError(f"{source}: its '{KEY}' description is damaged ({first_line(error)}).") from None
