"""What the formats for phones share: their makers' converter turns the edge graph into a file."""

import io
import zipfile
from abc import abstractmethod
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

from ..errors import ZooError
from ..files import naming
from ..graph.contract import Contract
from ..library_warnings import quiet
from ..registry.documents import KEY
from ._backend import Backend, Source


class EdgeBackend(Backend):
    """By default the description is a zip archive at the file's end, which is how LiteRT's own tools attach files."""

    targets = ("edge",)

    @abstractmethod
    def convert(self, graph: Any, inputs: dict[str, Any]) -> Any:
        """Convert a torch module in fp32, given its example inputs by name."""

    def save(self, converted: Any, contract: Contract, path: Path) -> None:
        """Write what `convert` returned, in the contract's precision and with its description."""
        with naming(path):
            path.write_bytes(converted)
            with zipfile.ZipFile(path, "a") as archive:
                archive.writestr(zipfile.ZipInfo(KEY), contract.to_json())

    def read_contract(self, path: Path) -> Contract:
        try:
            with zipfile.ZipFile(path) as archive:
                return Contract.from_json(archive.read(KEY) if KEY in archive.namelist() else None, path)
        except zipfile.BadZipFile:
            raise ZooError(
                f"{path}: it has no '{KEY}' description. It is cut short, or not written by rcnn-zoo."
            ) from None

    def write(self, source: Source, contract: Contract, path: Path) -> None:
        self.versions()  # `validate` may need a copy where only the runtime is installed
        with quiet(), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # converters print every step
            self.save(source.converted(contract, self.convert), contract, path)
