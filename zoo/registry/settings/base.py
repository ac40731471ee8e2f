"""How a part declares its settings."""

from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields, replace
from typing import Annotated, Any, Literal, Self

from ..checks import Between, Checked, Count

Counts = tuple[Count, ...]
CountsOrNone = Annotated[Counts, Between(0)]
Names = Annotated[tuple[str, ...], Between(0)]
PartNorm = Literal["head_norm", "none", "batch", "group", "layer"]  # the first follows the setting of that name


def setting(default: Any, keyword: str = "", for_training: bool = False) -> Any:
    """Declare a field whose keyword is not its name, or that changes no detection."""
    return field(default=default, metadata={"keyword": keyword, "for_training": for_training})


@dataclass(frozen=True)
class PartSettings(Checked):
    @classmethod
    def keywords(cls) -> dict[str, Field]:
        """Gives the part's fields by their keywords."""
        return {cls.keyword_of(each): each for each in fields(cls)}

    def override(self, settings: Mapping[str, Any]) -> Self:
        """Gives the part with other values for these of its keywords."""
        return replace(self, **{self.keywords()[key].name: value for key, value in settings.items()})

    def to_dict(self, with_training: bool = True) -> dict[str, Any]:
        """Gives the part's values by their keywords."""
        return {
            keyword: getattr(self, each.name)
            for keyword, each in self.keywords().items()
            if with_training or not each.metadata.get("for_training")
        }


@dataclass(frozen=True)
class NormSettings(PartSettings):
    """The choice of the norm that follows a part's convolutions."""

    head_norm: bool = False
    own_norm: PartNorm = "head_norm"

    @property
    def norm(self) -> str:
        """Gives "none", "batch", "group" or "layer"."""
        if self.own_norm != "head_norm":
            return self.own_norm
        return "batch" if self.head_norm else "none"
