"""What a MODEL argument stands for. This is the one place that tells names, files and addresses apart."""

from dataclasses import dataclass
from pathlib import Path

from ..errors import ZooError, unknown
from ..files import PathLike
from ..formats.contract import Contract
from ..formats.headers import EXPORTS, PROGRAMS, Format, format_of, read_card, read_contract
from ..registry.card import Card
from ..registry.catalogue import find_spec, is_yaml, list_models, manifests_of
from . import hugging_face


@dataclass(frozen=True)
class CatalogueModel:
    name: str


@dataclass(frozen=True)
class ArchitectureFile:
    """A user's YAML file: settings without weights."""

    path: Path

    def lacks_weights(self) -> ZooError:
        return ZooError(f"{self.path} describes an architecture, without weights. Train it, or give --weights.")


@dataclass(frozen=True)
class ModelFile:
    """A checkpoint or an exported file on this machine."""

    path: Path
    format: Format
    argument: str  # as the user gave it, for messages


Location = CatalogueModel | ArchitectureFile | ModelFile


def locate(model: PathLike, wanted: str = "onnx", trust: bool = False) -> Location:
    """`wanted` is the format to fetch from an address that holds several."""
    if hugging_face.is_address(model):
        return locate_file(model, wanted, trust)
    path = Path(model)
    if is_yaml(path):
        return ArchitectureFile(path)
    if path.is_file() or path.suffix or len(path.parts) > 1:
        return locate_file(path)
    if str(model) not in list_models():
        raise unknown("model", str(model), list_models())
    return CatalogueModel(str(model))


def locate_file(source: PathLike, wanted: str = "onnx", trust: bool = False) -> ModelFile:
    """For an argument that can only be a file or an address."""
    if not hugging_face.is_address(source):
        return ModelFile(Path(source), format_of(source), str(source))
    path = hugging_face.fetch(str(source), wanted)
    format = format_of(path)
    if format in PROGRAMS and not trust:
        raise ZooError(f"{source} is a program, which can run any code. If you trust it, pass --trust or trust=True.")
    return ModelFile(path, format, str(source))


def describe(location: Location) -> Card | Contract:
    """What a model says of itself, without running it or needing torch."""
    if isinstance(location, CatalogueModel):
        return manifests_of(location.name)[0].card(location.name)
    if isinstance(location, ArchitectureFile):
        return Card.unlabelled(location.path.stem, find_spec(location.path))
    if location.format in EXPORTS:
        return read_contract(location.path)
    card = read_card(location.path)
    if card is None:
        raise ZooError(f"{location.argument} is a bare state dict, which does not describe itself.")
    return card
