"""The architectures in `models/` and the weights manifests in `weights/`."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from ..errors import ZooError, unknown
from ..files import PathLike
from .card import Card
from .labels import Labels
from .spec import Spec
from .yaml_files import read_yaml

PACKAGE = Path(__file__).resolve().parents[1]
# The wheel holds the two folders inside the package; a checkout, beside it.
DATA = PACKAGE if (PACKAGE / "models").is_dir() else PACKAGE.parent
MODELS = DATA / "models"
WEIGHTS = DATA / "weights"


@dataclass(frozen=True)
class Manifest:
    """One file of weights. `models` maps each architecture that reads it to its AP."""

    tag: str
    models: dict[str, dict[str, float]]
    sha256: str  # whole, or the prefix that torchvision publishes
    licence: str
    labels: str
    bn_eps: float
    figures: str  # who measured the AP, and on what
    about: str
    file: str | None = None  # bundled
    url: str | None = None
    default: bool = True
    recommended_threshold: float = 0.5
    replaces: dict[str, str] = field(default_factory=dict)  # the tags and hashes of files bundled before this one

    def card(self, name: str) -> Card:
        spec = find_spec(name).override({"bn_eps": self.bn_eps})
        labels = Labels.from_dict(read_yaml(WEIGHTS / "labels" / f"{self.labels}.yaml"))
        return Card(name, spec, labels.resized(spec.num_classes, spec.joints), self.recommended_threshold)


def list_models(pattern: str = "*") -> list[str]:
    """The catalogue's names that match a shell-style pattern."""
    return sorted(path.stem for path in MODELS.glob("*.yaml") if fnmatchcase(path.stem, pattern))


def is_yaml(model: PathLike) -> bool:
    return Path(model).suffix.lower() in (".yaml", ".yml")


def find_spec(model: PathLike) -> Spec:
    """The spec of a catalogue name, or of a user's YAML file."""
    if is_yaml(model):
        return _read_spec(Path(model))
    if model not in list_models():
        raise unknown("model", str(model), list_models())
    return _read_spec(MODELS / f"{model}.yaml")


def _read_spec(path: Path) -> Spec:
    settings: dict[str, Any] = read_yaml(path)
    base = settings.pop("base", None)
    try:
        if base is None:
            return Spec.from_dict(settings)
        if base not in list_models():
            raise unknown("base", base, list_models())
        return find_spec(base).override(settings)
    except ZooError as error:
        raise ZooError(f"{path}: {error}") from None


@cache
def manifests() -> tuple[Manifest, ...]:
    return tuple(Manifest(**read_yaml(path)) for path in sorted(WEIGHTS.glob("*.yaml")))


def manifests_of(name: str) -> list[Manifest]:
    """A model's weights, the default first."""
    return sorted((each for each in manifests() if name in each.models), key=lambda each: not each.default)
