"""The base classes and field types with which each part of a detector declares its settings."""

from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields, replace
from typing import Annotated, Any, Literal, Self

from ..checks import Between, Checked, Count

Counts = tuple[Count, ...]
CountsOrEmpty = Annotated[Counts, Between(0)]
Names = Annotated[tuple[str, ...], Between(0)]
PartNorm = Literal["head_norm", "none", "batch", "group", "layer"]  # the first follows the setting of that name


def setting(default: Any, keyword: str = "", for_training: bool = False) -> Any:
    """Declare a field whose keyword is not its name, or that affects only training."""
    return field(default=default, metadata={"keyword": keyword, "for_training": for_training})


@dataclass(frozen=True)
class PartSettings(Checked):
    """The settings of one part of a detector. Users address each field by a flat keyword."""

    @classmethod
    def keywords(cls) -> dict[str, Field]:
        """Return the dataclass fields by their keywords."""
        return {cls.keyword_of(declared): declared for declared in fields(cls)}

    def override(self, settings: Mapping[str, Any]) -> Self:
        """Return a copy with new values for these keywords."""
        fields_by_keyword = self.keywords()
        changes = {fields_by_keyword[key].name: value for key, value in settings.items()}
        return replace(self, **changes)

    def to_dict(self, with_training: bool = True) -> dict[str, Any]:
        """Return the values by their keywords, with or without those that affect only training."""
        return {
            keyword: getattr(self, declared.name)
            for keyword, declared in self.keywords().items()
            if with_training or not declared.metadata.get("for_training")
        }


@dataclass(frozen=True)
class NormSettings(PartSettings):
    """The normalisation layer that follows a part's convolutions."""

    head_norm: bool = False
    own_norm: PartNorm = "head_norm"

    @property
    def norm(self) -> str:
        """The norm in effect: "none", "batch", "group" or "layer"."""
        if self.own_norm != "head_norm":
            return self.own_norm
        return "batch" if self.head_norm else "none"
