"""The export formats. Each has one backend, which declares what it supports, and writes, reads and opens its files.

A backend is the object `BACKEND` of a module here, and is discovered automatically. So a new format is one new file.
"""

import importlib
import pkgutil
import zipfile
from pathlib import Path

from ..errors import ZooError
from ..files import PathLike
from ..graph.contract import Contract
from ..inference.engine import Options
from ..inference.file_engine import FileEngine
from ..registry.support import Choices
from ._backend import Backend as Backend
from ._backend import Source as Source

CHECKPOINT_FORMATS = ("safetensors", "pickle")


def backends() -> dict[str, Backend]:
    """Return each format's backend by its name. Those that need no extra come first."""
    modules = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    discovered = [importlib.import_module(f".{module}", __name__).BACKEND for module in modules]
    discovered.sort(key=lambda backend: (backend.extra, backend.suffix))
    return {backend.name: backend for backend in discovered}


def check_supported(backend: Backend, choices: Choices) -> None:
    """Refuse a choice that a format does not support, and name the formats that do."""
    backend.support.check(choices, [other.support for other in backends().values()])


def format_of(path: PathLike) -> str:
    """Return the name of a backend or of a checkpoint's format. The content decides, since a `.pt` may be either."""
    path = Path(path)
    try:
        if path.is_dir():
            for backend in backends().values():
                if backend.is_folder and backend.recognises(path, b""):
                    return backend.name
        with path.open("rb") as file:
            start = file.read(32)
        # safetensors starts with its header's 64-bit length, which may look like any format's magic number, then JSON.
        if start[4:9] == b"\0\0\0\0{":
            return "safetensors"
        for backend in backends().values():
            if not backend.is_folder and backend.recognises(path, start):
                return backend.name
    except OSError as error:
        raise ZooError(f"{path}: {error.strerror}.") from None
    except (zipfile.BadZipFile, NotImplementedError, ValueError):  # the last two for a damaged version or name
        raise ZooError(f"{path}: the file is damaged or cut short.") from None
    if start.startswith((b"\x80", b"PK\x03\x04")):  # a bare pickle, or the zip archive of torch.save
        return "pickle"
    if start.startswith(b"version https://git-lfs"):
        raise ZooError(f"{path}: a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    raise ZooError(f"{path}: not a model file. Expected safetensors, a state dict, or an exported file.")


def backend_of(path: PathLike) -> Backend:
    """Return the backend of an exported file."""
    format = format_of(path)
    if format in CHECKPOINT_FORMATS:
        raise ZooError(f"{path}: not an exported file. Make one with `rcnn-zoo export`.")
    return backends()[format]


def read_contract(path: PathLike) -> Contract:
    """Return an exported file's contract, without loading or running its graph."""
    return backend_of(path).describe(Path(path))


def open_file(path: Path, options: Options) -> FileEngine:
    """Open an exported file in the runtime that the options name, or else in its format's default one."""
    backend = backend_of(path)
    if options.runtime:
        try:
            check_supported(backend, [("runtime", options.runtime)])
        except ZooError as error:
            advice = " For torch, name its checkpoint." if options.runtime == "torch" and backend.runtimes else ""
            raise ZooError(f"{path}: {error}{advice}") from None
    return backend.open(path, options)
