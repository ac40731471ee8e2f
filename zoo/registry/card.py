"""What travels with a model's tensors, in memory and inside its files."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

from ..errors import ZooError
from .labels import Labels
from .spec import Spec


@dataclass(frozen=True)
class Card:
    name: str
    spec: Spec
    labels: Labels
    recommended_threshold: float = 0.5
    # Layers that were given new values on otherwise trained weights, each with hashes of those values.
    reset_layers: dict[str, str] = field(default_factory=dict)
    credit: str = ""  # whose the weights are, and their licence, if they were converted from another project's

    def __post_init__(self) -> None:
        if not len(self.labels.names) == len(self.labels.ids) == self.spec.num_classes:
            raise ZooError(f"There are {len(self.labels.names)} label names for {self.spec.num_classes} classes.")

    @classmethod
    def unlabelled(cls, name: str, spec: Spec) -> Self:
        return cls(name, spec, Labels.numbered(spec.num_classes, spec.joints))

    def to_dict(self) -> dict[str, Any]:
        document = {
            "format_version": self.spec.format_version,
            "name": self.name,
            "spec": self.spec.to_dict(),
            "labels": asdict(self.labels),
            "recommended_threshold": self.recommended_threshold,
        }
        if self.reset_layers:
            document["reset_layers"] = self.reset_layers
        if self.credit:
            document["credit"] = self.credit
        return document

    @classmethod
    def from_dict(cls, document: dict[str, Any]) -> Self:
        return cls(
            name=str(document["name"]),
            spec=Spec.from_dict(document["spec"]),
            labels=Labels.from_dict(document["labels"]),
            recommended_threshold=float(document["recommended_threshold"]),
            reset_layers=dict(document.get("reset_layers", {})),
            credit=str(document.get("credit", "")),
        )
