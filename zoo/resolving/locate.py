"""Classify a MODEL argument. This is the one place that tells names, files and Hub addresses apart."""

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
        return ZooError(
            f"{self.path} describes an architecture, without weights. Train it, or give --weights or weights=."
        )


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


def locate(model: PathLike, preferred_format: str = "onnx", trust: bool = False) -> Location:
    """Return what a MODEL argument refers to. `preferred_format` is fetched from a Hub address that has several."""
    if hugging_face.is_address(model):
        return locate_file(model, preferred_format, trust)
    path = Path(model)
    if is_yaml(path):
        return ArchitectureFile(path)
    if path.is_file() or path.suffix or len(path.parts) > 1:
        return locate_file(path)
    if str(model) not in list_models():
        raise unknown("model", str(model), list_models())
    return CatalogueModel(str(model))


def locate_file(source: PathLike, preferred_format: str = "onnx", trust: bool = False) -> ModelFile:
    """Find the file for an argument that can only be a path or a Hub address, downloading it if necessary."""
    argument = str(source)
    if not hugging_face.is_address(source):
        file, _, key = argument.rpartition("#")
        if not Path(source).exists() and Path(file).is_file():  # as in `last.pth#model_ema`
            return ModelFile(Path(file), format_of(file), argument, key)
        return ModelFile(Path(source), format_of(source), argument)

    exported_suffixes = [backend.suffix for backend in backends().values() if not backend.is_folder]
    path = hugging_face.fetch(argument, preferred_format, [".safetensors", ".pth", *exported_suffixes])
    fetched = ModelFile(path, format_of(path), argument)
    if fetched.backend and fetched.backend.runs_in_torch and not trust:
        raise ZooError(
            f"{source} is a TorchScript or torch.export file, which can run any code. If you trust it, pass --trust "
            "or trust=True."
        )
    return fetched
