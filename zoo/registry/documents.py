"""Parsing the versioned JSON documents that rcnn-zoo stores in its files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import ZooError, first_line

KEY = "rcnn_zoo"
# The version of a model's metadata. A key that an earlier version lacks takes its default, so one reader serves all.
FORMAT_VERSION = 5


@contextmanager
def parsed(text: str | bytes | None, source: object, newest: int = FORMAT_VERSION) -> Iterator[dict[str, Any]]:
    """Parse a document and check its version. Errors inside the `with` block become a `ZooError` naming `source`."""
    if not text:
        raise ZooError(f"{source}: not written by rcnn-zoo: it has no '{KEY}' description.")
    try:
        document = json.loads(text)
        version = document["format_version"]
        if version > newest:
            raise ZooError(f"it has format version {version}, and this release reads up to {newest}. Upgrade rcnn-zoo.")
        yield document
    except ZooError as error:
        raise ZooError(f"{source}: {error}") from None
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise ZooError(f"{source}: its '{KEY}' description is damaged ({first_line(error)}).") from None
