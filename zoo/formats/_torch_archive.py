"""The base class of TorchScript and `torch.export` files, which are both zip archives that torch runs."""

import zipfile
from abc import abstractmethod
from io import BytesIO
from pathlib import Path
from typing import IO, Any

from ..files import atomic
from ..graph.contract import Contract
from ..inference.engine import Options
from ..inference.file_engine import FileEngine
from ..registry.documents import KEY
from ._backend import Backend, Source


class TorchArchiveBackend(Backend):
    precisions = ("fp32", "bf16")
    reasons = {"runtime": "Such a file always runs in torch, so leave that option out."}
    runs_in_torch = True
    marker_entry: str  # the entry that only this format's archives have

    @abstractmethod
    def save(self, source: Source, contract: Contract, archive: IO[bytes]) -> None:
        """Capture the model, and save it with the metadata as an extra file."""

    @abstractmethod
    def load(self, archive: IO[bytes], device: Any) -> Any:
        """Return the archive's module, on a device."""

    def recognises(self, path: Path, start: bytes) -> bool:
        if not start.startswith(b"PK\x03\x04"):  # a zip archive's magic number
            return False
        with zipfile.ZipFile(path) as archive:
            # torch puts every entry in one top folder, whose name varies.
            return any(name.partition("/")[2] == self.marker_entry for name in archive.namelist())

    def read_contract(self, path: Path) -> Contract:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if _is_metadata_entry(name)]
            return Contract.from_json(archive.read(names[0]) if names else None, path)

    def write(self, source: Source, contract: Contract, path: Path) -> None:
        archive = BytesIO()
        self.save(source, contract, archive)
        _write_archive(archive, contract, path)

    def replace_metadata(self, source: Source, contract: Contract, path: Path) -> None:
        _write_archive(BytesIO(path.read_bytes()), contract, path)

    def open(self, path: Path, options: Options) -> FileEngine:
        from ..inference.torch_engines import TorchFileEngine

        return TorchFileEngine(path, self.describe(path), options, self.load)


def _is_metadata_entry(entry: str) -> bool:
    return entry.endswith(f"/extra/{KEY}")


def _write_archive(archive: BytesIO, contract: Contract, path: Path) -> None:
    """Copy an archive to `path`, with the contract as its metadata and without its debug information."""
    # torch's own writer aborts the process on a full disk, and on Windows cannot open a path with accents.
    with atomic(path) as draft, zipfile.ZipFile(archive) as old, zipfile.ZipFile(draft, "w") as new:
        for entry in old.infolist():
            if entry.filename.endswith(".debug_pkl"):  # it holds the source files' paths and text
                continue
            content = contract.to_json() if _is_metadata_entry(entry.filename) else old.read(entry)
            new.writestr(entry.filename, content, entry.compress_type)
