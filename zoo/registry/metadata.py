"""The metadata that accompanies a model's weights, in memory and inside its files."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self, get_args

from ..errors import ZooError
from ..text import plural
from .documents import FORMAT_VERSION
from .labels import Labels
from .run_summary import RunSummary, model_hash
from .spec import Spec

Origin = Literal["torchvision", "detectron2", "mmdetection"]


@dataclass(frozen=True)
class Metadata:
    """A model's name, settings, labels and training history."""

    name: str  # the architecture's
    spec: Spec
    labels: Labels
    recommended_threshold: float = 0.5
    # Layers that were reinitialised in an otherwise trained model, each with hashes of its new values.
    reset_layers: dict[str, str] = field(default_factory=dict)
    credit: str = ""  # the source and licence of weights that were converted from another project
    # The project whose rule numbered the classes in training. The catalogue's models and ours follow torchvision's.
    origin: Origin = "torchvision"
    names_from: str = ""  # where the class names came from, if neither the checkpoint nor the user gave them
    tile: int = 0  # the tile size in training, which inference must use too; 0 for whole images
    # Short hashes of all images that `train` has trained these weights on, and of those that it last held out.
    trained_on: frozenset[str] = field(default=frozenset(), repr=False)
    held_out: frozenset[str] = field(default=frozenset(), repr=False)
    run: RunSummary | None = None  # of the last run of `train`
    # After a change of settings, those that the threshold was measured with. Files do not store them.
    original_settings: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not len(self.labels.names) == len(self.labels.ids) == self.spec.num_classes:
            names = plural(len(self.labels.names), "label name")
            raise ZooError(f"The model has {names} for {self.spec.num_classes} classes. Both count the background.")

    @classmethod
    def unlabelled(cls, name: str, spec: Spec) -> Self:
        return cls(name, spec, Labels.numbered(spec.num_classes, spec.num_keypoints))

    @property
    def display_name(self) -> str:
        """The name by which users know the model: its run's, or else its architecture's."""
        return self.run.name if self.run and self.run.name else self.name

    def with_spec(self, spec: Spec) -> Self:
        """Return a copy with new settings. If the number of classes changes, drop all that describes the old ones."""
        labels = self.labels.resized(spec.num_classes, spec.num_keypoints)
        metadata = replace(self, spec=spec, labels=labels, original_settings={})
        if spec.num_classes == self.spec.num_classes:
            original_settings = self.original_settings or self.spec.inference_settings(self.spec.heads)
            return replace(metadata, original_settings=original_settings)
        threshold = Metadata.recommended_threshold
        return replace(metadata, recommended_threshold=threshold, origin=Metadata.origin, names_from="", run=None)

    def for_weights(self, weights_hash: str) -> Self:
        """Return the metadata for a file with these weights: without an AP that was measured on another model."""
        if self.run and self.run.measured_on == model_hash(weights_hash, self.spec, self.tile):
            return self
        return self.without_ap()

    def without_ap(self) -> Self:
        return replace(self, run=replace(self.run, ap={}, measured_on="")) if self.run else self

    def to_dict(self) -> dict[str, Any]:
        """Return the metadata as files store it, without empty entries."""
        document = vars(self) | {"spec": self.spec.to_dict(), "labels": asdict(self.labels)}
        del document["original_settings"]
        document["reset_layers"] = dict(self.reset_layers)
        document["run"] = asdict(self.run) if self.run else {}
        split = {"train": document.pop("trained_on"), "val": document.pop("held_out")}
        if self.trained_on:
            document["split"] = {name: " ".join(sorted(hashes)) for name, hashes in split.items()}
        entries = {key: value for key, value in document.items() if value not in ("", {})}
        return {"format_version": FORMAT_VERSION} | entries

    @classmethod
    def from_dict(cls, document: dict[str, Any]) -> Self:
        labels = Labels.from_dict(document["labels"])
        split = document.get("split", {})
        return cls(
            name=str(document["name"]),
            spec=Spec.from_dict(document["spec"]),
            labels=labels,
            recommended_threshold=float(document["recommended_threshold"]),
            reset_layers=dict(document.get("reset_layers", {})),
            credit=str(document.get("credit", "")),
            origin=_origin_in(document, labels),
            names_from=str(document.get("names_from", "")),
            tile=int(document.get("tile", 0)),
            trained_on=frozenset(split.get("train", "").split()),
            held_out=frozenset(split.get("val", "").split()),
            run=RunSummary.from_dict(document["run"]) if "run" in document else None,
        )


def _origin_in(document: dict[str, Any], labels: Labels) -> Origin:
    # Release 5fcd05b stored the origin only in the credit, which fine-tuning kept. So the credit counts only for a
    # model without class names, which cannot have been fine-tuned.
    for origin in get_args(Origin):
        is_credited = labels.are_placeholders and document.get("credit") == f"Converted from {origin}."
        if document.get("origin") == origin or is_credited:
            return origin
    return "torchvision"
