"""What a MODEL argument stands for. This is the one place that tells names, files and addresses apart."""

from dataclasses import dataclass
from pathlib import Path

from ..errors import ZooError, unknown
from ..files import PathLike
from ..formats import Backend, backends, format_of
from ..hub import hugging_face
from ..registry.catalogue import is_yaml, list_models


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
    format: str
    argument: str  # as the user gave it, for messages
    key: str | None = None  # of the detector to take from a checkpoint that holds several, as in `last.pth#model_ema`

    @property
    def backend(self) -> Backend | None:
        """Return the backend of an exported file, or None for a checkpoint."""
        return backends().get(self.format)


Location = CatalogueModel | ArchitectureFile | ModelFile


def locate(model: PathLike, wanted: str = "onnx", trust: bool = False) -> Location:
    """Say what a MODEL argument stands for. `wanted` is the format to fetch from an address that holds several."""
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
    """Find the file for an argument that can only be a path or an address."""
    if not hugging_face.is_address(source):
        file, _, key = str(source).rpartition("#")
        if not Path(source).exists() and Path(file).is_file():
            return ModelFile(Path(file), format_of(file), str(source), key)
        return ModelFile(Path(source), format_of(source), str(source))
    suffixes = [".safetensors", ".pth", *(each.suffix for each in backends().values() if not each.is_folder)]
    path = hugging_face.fetch(str(source), wanted, suffixes)
    fetched = ModelFile(path, format_of(path), str(source))
    if fetched.backend and fetched.backend.is_program and not trust:
        raise ZooError(f"{source} is a program, which can run any code. If you trust it, pass --trust or trust=True.")
    return fetched
