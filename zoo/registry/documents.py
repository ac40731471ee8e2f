"""The versioned JSON documents in our files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import ZooError, first_line

KEY = "rcnn_zoo"
# Of a model's description. A key that an earlier version lacks has its default there, so all are read alike.
FORMAT_VERSION = 4


@contextmanager
def parsed(text: str | bytes | None, source: object, newest: int = FORMAT_VERSION) -> Iterator[dict[str, Any]]:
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
