"""The architectures in `models/` and the weights manifests in `weights/`."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from ..errors import ZooError, unknown
from ..files import PathLike
from ..text_files import read_yaml
from .labels import UNUSED_CLASS, Labels
from .metadata import Metadata
from .spec import Spec

PACKAGE = Path(__file__).resolve().parents[1]
# The wheel holds the two folders inside the package; a checkout, beside it.
DATA = PACKAGE if (PACKAGE / "models").is_dir() else PACKAGE.parent
MODELS = DATA / "models"
WEIGHTS = DATA / "weights"
FRAMEWORKS = ("torchvision", "detectron2", "mmdetection", "mmrotate")


@dataclass(frozen=True)
class Manifest:
    """The description of one weights file. `models` maps each architecture that loads it to its AP by IoU type.

    `OTHER_FIGURES` in listing.py has the further types, for figures that their owners measure in their own ways.
    """

    tag: str
    models: dict[str, dict[str, float]]
    licence: str
    labels: str
    figures: str  # who measured the AP, and on what
    about: str
    source: str = "torchvision"  # or "bundled", one of the other FRAMEWORKS, or a project that has published a model
    purpose: str = "photos"  # a key of `PURPOSES` in listing.py
    sha256: str = ""  # the whole digest, or the prefix that the owner publishes
    md5: str = ""  # the prefix, where that is all that the owner publishes
    config: str = ""  # in the framework's repository
    config_url: str = ""  # on the Hub. The settings are then read from it, and not from the model's YAML file.
    is_permissive: bool = True  # otherwise the licence is shown before a download
    bn_eps: float = 1e-5
    file: str | None = None  # of bundled weights
    url: str | None = None
    default: bool = True
    recommended_threshold: float = 0.5
    tile: int = 0  # the side of the tiles that its owner cuts an image into
    earlier_sha256: Sequence[str] = ()  # of files that earlier releases bundled, which have the same labels

    def metadata(self, name: str, owners_spec: Spec | None = None) -> Metadata:
        """Return the metadata of the catalogue model `name` with these weights.

        `owners_spec` was read from `config_url`. It may have more classes than the owner has named.
        """
        spec = owners_spec or find_spec(name).override({"bn_eps": self.bn_eps})
        labels = find_labels(self.labels)
        if owners_spec:
            if spec.num_classes < len(labels.names):
                raise ZooError(f"{self.url} has fewer classes than its owner names, so it is not the expected file.")
            unnamed_ids = tuple(range(len(labels.names) - 1, spec.num_classes - 1))
            labels = Labels(labels.names + (UNUSED_CLASS,) * len(unnamed_ids), labels.ids + unnamed_ids)
        labels = labels.resized(spec.num_classes, spec.num_keypoints)
        is_converted = self.source not in ("torchvision", "bundled")
        credit = f"Converted from {self.url}. Licence: {self.licence}." if is_converted else ""
        return Metadata(name, spec, labels, self.recommended_threshold, credit=credit, tile=self.tile)

    @property
    def is_official(self) -> bool:
        """Whether the weights are a framework's own or ours, and not those of a project that uses a framework."""
        return self.source in ("bundled", *FRAMEWORKS)

    @property
    def is_pinned(self) -> bool:
        return bool(self.checksum[1]) or "@" in str(self.url)

    @property
    def pin(self) -> str:
        """What identifies the file, in words."""
        if self.checksum[1]:
            return f"SHA-256 {self.sha256}" if self.sha256 else f"MD5 {self.md5}"
        return "pinned by its revision" if self.is_pinned else "no hash or revision is known"

    @property
    def checksum(self) -> tuple[str, str]:
        """Return the hashlib algorithm and the expected prefix of the file's digest."""
        return ("sha256", self.sha256) if self.sha256 else ("md5", self.md5)


def list_models(pattern: str = "*") -> list[str]:
    """List the names of the models in the catalogue. This needs neither torch nor a network.

    Args:
        pattern: A case-sensitive, shell-style pattern that the whole name must match, such as `"maskrcnn_*"`.

    Returns:
        The matching names in alphabetical order, or an empty list. `Predictor`, `create_model` and the command line
        accept each of them.

    Example:
        ```python
        import zoo

        print(zoo.list_models("*_lite"))  # these and "*_nano" are bundled, and work offline
        ```
    """
    return sorted(path.stem for path in MODELS.glob("*.yaml") if fnmatchcase(path.stem, pattern))


def is_yaml(model: PathLike) -> bool:
    return Path(model).suffix.lower() in (".yaml", ".yml")


def find_spec(model: PathLike) -> Spec:
    """Return the spec of a catalogue model, or read one from a user's YAML file."""
    if is_yaml(model):
        return _read_spec(Path(model))
    if model not in list_models():
        raise unknown("model", str(model), list_models())
    return _catalogue_spec(str(model))


@cache
def _catalogue_spec(name: str) -> Spec:
    return _read_spec(MODELS / f"{name}.yaml")


@cache
def find_labels(name: str) -> Labels:
    """Load a label set from `weights/labels`."""
    return Labels.from_dict(read_yaml(WEIGHTS / "labels" / f"{name}.yaml"))


def _read_spec(path: Path) -> Spec:
    """Read a model's YAML file. With the key `base`, its settings override those of that catalogue model."""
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
    paths = sorted(WEIGHTS.glob("*.yaml"))
    return tuple(Manifest(**read_yaml(path)) for path in paths)


def manifests_of(name: str) -> list[Manifest]:
    """Return the manifests of a model's weights, with the default first."""
    matching = [manifest for manifest in manifests() if name in manifest.models]
    return sorted(matching, key=lambda manifest: not manifest.default)
