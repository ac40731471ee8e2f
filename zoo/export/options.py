"""The options of an export and of a validation, each as one object. `export_model` documents them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Self

from ..files import PathLike
from ..registry.metadata import Metadata
from ..registry.presets import Preset

if TYPE_CHECKING:
    from ..validation.accuracy import LabelledData


@dataclass(frozen=True, kw_only=True)
class ValidationOptions:
    runtime: str | None = None
    samples: Any = None
    data: PathLike | None = None
    images: PathLike | None = None
    data_format: str | None = None
    max_ap_loss: float | None = None

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """Collect the options from the arguments of a command or a public function, which have the same names."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})

    def load_images(self, metadata: Metadata) -> tuple["LabelledData | None", Any]:
        """Return the labelled data, if there is any, and the samples, which by default come from it."""
        from ..validation.accuracy import load_labelled

        labelled = load_labelled(self.data, self.images, self.max_ap_loss, metadata, self.data_format)
        if self.samples is None and labelled is not None:
            return labelled, labelled.samples
        return labelled, self.samples


@dataclass(frozen=True, kw_only=True)
class ExportOptions(ValidationOptions):
    preset: PathLike | None
    choices: Mapping[str, Any]  # fields of `Preset`, which override the preset's values unless they are None
    sidecar: bool
    triton: PathLike | None
    allow_untrained: bool
    overwrite: bool

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        choices = {field.name: arguments[field.name] for field in fields(Preset) if field.name in arguments}
        return super().from_arguments({**arguments, "choices": choices})
