"""The description that travels with a model, in memory and inside its files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any, Self

from ..errors import ZooError, first_line
from .labels import Labels
from .spec import Spec

KEY = "rcnn_zoo"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Card:
    name: str
    spec: Spec
    labels: Labels
    recommended_threshold: float = 0.5

    def __post_init__(self) -> None:
        if not len(self.labels.names) == len(self.labels.ids) == self.spec.num_classes:
            raise ZooError(f"There are {len(self.labels.names)} label names for {self.spec.num_classes} classes.")

    @classmethod
    def untrained(cls, name: str, spec: Spec) -> Self:
        return cls(name, spec, Labels.numbered(spec.num_classes, spec.joints))

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    @classmethod
    def from_dict(cls, document: dict[str, Any]) -> Self:
        spec, labels = Spec.from_dict(document["spec"]), Labels.from_dict(document["labels"])
        return cls(str(document["name"]), spec, labels, float(document["recommended_threshold"]))


@contextmanager
def parsed(text: str | bytes | None, source: object) -> Iterator[dict[str, Any]]:
    """Yields one of our JSON documents, of a version that we know. Faults met while using it name `source`."""
    if not text:
        raise ZooError(f"{source}: not written by rcnn-zoo: it has no '{KEY}' description.")
    try:
        document = json.loads(text)
        if (version := document["format_version"]) > FORMAT_VERSION:
            raise ZooError(f"it has format version {version}, and this release reads up to {FORMAT_VERSION}. Upgrade.")
        yield document
    except ZooError as error:
        raise ZooError(f"{source}: {error}") from None
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise ZooError(f"{source}: its '{KEY}' description is damaged ({first_line(error)}).") from None
