"""The base class of the mobile formats, whose vendor's converter turns the edge graph into a file."""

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
    """The base class of a format whose converter accepts the edge graph, which has fixed shapes and basic operators.

    Implement `recognises` and `convert`. By default the metadata is a zip archive appended to the file, which is how
    LiteRT's own tools attach files. To store it elsewhere, override `save` and `read_contract`.

    Example:
        ```python
        from zoo.formats._edge import EdgeBackend
        from zoo.formats.tflite import LiteRT


        class Fp32TfLite(EdgeBackend):
            name = "tflite"
            suffix = ".tflite"
            runtimes = {"litert": LiteRT}
            other_types = {"int64": "int32"}

            def recognises(self, path, start):
                return start[4:8] == b"TFL3"

            def convert(self, graph, inputs):
                import litert_torch

                return litert_torch.convert(graph, sample_kwargs=inputs).model_content()
        ```
    """

    targets = ("edge",)

    @abstractmethod
    def convert(self, graph: Any, inputs: dict[str, Any]) -> Any:
        """Convert the model in fp32. Whatever the converter prints is hidden.

        Args:
            graph: A torch module that returns its outputs by name.
            inputs: Its example inputs by name.

        Returns:
            The file's content as bytes, or any object that an overridden `save` accepts.
        """

    def save(self, converted: Any, contract: Contract, path: Path) -> None:
        """Write a converted model with its metadata. A format with reduced precisions applies them here.

        Args:
            converted: What `convert` returned. It is reused for other files, so its graph must not be changed.
            contract: The file's contract, with its precision.
            path: The file to write.
        """
        with naming(path):
            path.write_bytes(converted)
            with zipfile.ZipFile(path, "a") as archive:
                archive.writestr(zipfile.ZipInfo(KEY), contract.to_json())

    def read_contract(self, path: Path) -> Contract:
        try:
            with zipfile.ZipFile(path) as archive:
                text = archive.read(KEY) if KEY in archive.namelist() else None
                return Contract.from_json(text, path)
        except zipfile.BadZipFile:
            raise ZooError(
                f"{path}: it has no '{KEY}' description. It is cut short, or not written by rcnn-zoo."
            ) from None

    def write(self, source: Source, contract: Contract, path: Path) -> None:
        self.versions()  # raises if the converter is missing: `validate` gets here with only the runtime installed
        with quiet(), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # converters print every step
            self.save(source.converted(contract, self.convert), contract, path)
