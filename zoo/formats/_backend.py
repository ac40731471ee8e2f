"""The base class of an export format's backend."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar, Protocol

from ..errors import require
from ..graph.contract import Contract
from ..inference.engine import Options
from ..inference.file_engine import FileEngine
from ..registry.presets import Preset
from ..registry.support import Support

# The options that only change the graph, and so need no support from a format.
GRAPH_OPTIONS = ("paste_masks", "tunable", "channels_first", "float_input", "bgr")
OPTIONS = (*GRAPH_OPTIONS, "opset", "interface", "triton")


class Source(Protocol):
    """The model that is being exported, in each form that a backend may start from."""

    def module(self, preset: Preset) -> Any:
        """Return the graph as a `torch.nn.Module`.

        Args:
            preset: The export options, usually `contract.preset`.

        Returns:
            A module that accepts the contract's inputs and returns its outputs as a tuple.
        """

    def example_inputs(self, contract: Contract) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Return inputs to capture that module with.

        Args:
            contract: The contract of the file.

        Returns:
            The input tensors, and their `dynamic_shapes` for `torch.export.export`.
        """

    def scripted(self, preset: Preset) -> Any:
        """Compile that module with TorchScript.

        Args:
            preset: The export options, usually `contract.preset`.

        Returns:
            A `torch.jit.ScriptModule`.

        Raises:
            ZooError: If this version of Python has no TorchScript.
        """

    def converted(self, contract: Contract, convert: Callable[[Any, dict[str, Any]], Any]) -> Any:
        """Run a converter on the model, or reuse its earlier result.

        Conversion is slow, so one result serves all files that differ only in their precision or their report.

        Args:
            contract: The contract of the file.
            convert: Called with a module that returns its outputs by name, and its example inputs by name.

        Returns:
            What `convert` returned.
        """

    def write_onnx(self, contract: Contract, path: Path) -> None:
        """Write the graph as an ONNX file.

        Args:
            contract: The contract of the file, which sets its precision, target and opset.
            path: The file to write.

        Raises:
            ZooError: If the graph cannot be expressed in that opset.
        """


class Backend(ABC):
    """The base class of an export format, which declares what it supports, and writes, reads and opens its files.

    To add a format, create `zoo/formats/NAME.py` with a subclass and an instance of it named `BACKEND`. Implement
    `recognises`, `read_contract` and `write`. Exporting, validation, `info`, `bench` and `Predictor` then accept its
    files. A backend need not check options: an export that asks for anything undeclared is refused before `write`.

    Every backend is imported whenever a model file is read, so import torch, the converter and the runtime only inside
    the methods that use them.

    Attributes:
        name: The format's name, such as `"onnx"`.
        suffix: The file suffix that selects the format, such as `".onnx"`.
        is_folder: Whether an exported file is a folder.
        precisions: The supported precisions.
        targets: The supported targets, where `None` is the generic graph. The first is the default.
        options: The supported options, out of `OPTIONS`. By default, those that only change the graph.
        runtimes: A `FileEngine` subclass for each runtime, by name. The first is the default.
        reasons: For an option, a sentence to add to the error that refuses it.
        extra: The extra of rcnn-zoo that installs `packages`.
        packages: The distributions needed to write a file, which records their versions.
        calibrated_precisions: The precisions that need sample images for calibration.
        is_traced: Whether the graph is traced on example inputs, rather than compiled from its source.
        other_types: For each type of the contract that the format lacks, its substitute, as in `{"int64": "int32"}`.
        topk_orders_ties: Whether the runtime's top-k is stable, which makes an edge graph smaller.
        runs_in_torch: Whether a file holds code for torch, and so must be trusted. Such a format has no `runtimes`.
        holds_onnx: Whether a file is a plain ONNX graph, which can be built from a template, inspected and edited.

    Example:
        A format that holds a magic line, a line of metadata and an ONNX graph:

        ```python
        from zoo.formats import Backend
        from zoo.graph.contract import Contract
        from zoo.inference.file_engine import FileEngine


        class ToyEngine(FileEngine):
            title = "Toy"

            def __init__(self, path, contract, options):
                import onnxruntime

                super().__init__(path, contract, options)
                _, _, graph = path.read_bytes().split(b"\\n", 2)
                self.session = onnxruntime.InferenceSession(graph)

            def run(self, names, inputs):
                return dict(zip(names, self.session.run(names, dict(inputs))))


        class Toy(Backend):
            name = "toy"
            suffix = ".toy"
            runtimes = {"toybox": ToyEngine}

            def recognises(self, path, start):
                return start.startswith(b"TOY\\n")

            def read_contract(self, path):
                with path.open("rb") as file:
                    file.readline()
                    return Contract.from_json(file.readline(), path)

            def write(self, source, contract, path):
                source.write_onnx(contract, path)
                parts = [b"TOY", contract.to_json().encode(), path.read_bytes()]
                path.write_bytes(b"\\n".join(parts))


        BACKEND = Toy()
        ```
    """

    name: str
    suffix: str
    is_folder = False

    # What it supports.
    precisions: tuple[str, ...] = ("fp32",)
    targets: tuple[str | None, ...] = (None,)
    options: tuple[str, ...] = GRAPH_OPTIONS
    runtimes: ClassVar[Mapping[str, type[FileEngine]]] = {}
    reasons: ClassVar[Mapping[str, str]] = {}

    # What writing it needs.
    extra = ""
    packages: tuple[str, ...] = ()
    calibrated_precisions: tuple[str, ...] = ()
    is_traced = True
    other_types: ClassVar[Mapping[str, str]] = {}
    topk_orders_ties = False

    # What it holds.
    runs_in_torch = False
    holds_onnx = False

    @abstractmethod
    def recognises(self, path: Path, start: bytes) -> bool:
        """Check whether a file is in this format.

        Args:
            path: The file or folder.
            start: The file's first 32 bytes. It is empty for a folder.

        Returns:
            True if the file is in this format.
        """

    @abstractmethod
    def read_contract(self, path: Path) -> Contract:
        """Read a file's metadata, without torch and without the runtime.

        Args:
            path: A file in this format.

        Returns:
            The contract that `write` stored, as parsed by `Contract.from_json`.

        Raises:
            ZooError: If the file is damaged, or was not written by rcnn-zoo.
        """

    @abstractmethod
    def write(self, source: Source, contract: Contract, path: Path) -> None:
        """Write the model, with `contract.to_json()` as its metadata.

        Args:
            source: The model, as a torch module, as TorchScript or as ONNX.
            contract: The file's settings, export options, inputs and outputs.
            path: The file to write. It may exist already.

        Raises:
            ZooError: For a failure that the user can fix. It is shown as it is, as is an `OSError`. Any other
                exception is reported as a failure to capture the model.
        """

    def replace_metadata(self, source: Source, contract: Contract, path: Path) -> None:
        """Store the validation report in a validated file, without changing its graph.

        By default this calls `write` again. Override it if the metadata alone can be replaced.

        Args:
            source: The model that the file was written from.
            contract: The file's contract, now with its report.
            path: The file to update.
        """
        self.write(source, contract, path)

    def describe(self, path: Path) -> Contract:
        """Read a file's contract, and apply `other_types` to it.

        Args:
            path: A file in this format.

        Returns:
            The contract, with the types that its inputs and outputs have in this format.

        Raises:
            ZooError: If the file is damaged, or was not written by rcnn-zoo.
        """
        return replace(self.read_contract(path), other_types=self.other_types)

    def open(self, path: Path, options: Options) -> FileEngine:
        """Open a file for inference.

        Args:
            path: A file in this format.
            options: The runtime, or `None` for the default one, and its settings, such as the device and threads.

        Returns:
            An engine that runs the file.

        Raises:
            ZooError: If the runtime is not installed, rejects an option or cannot load the file.
        """
        engine_class = self.runtimes[self.runtime_name(options.runtime)]
        return engine_class(path, self.describe(path), options)

    def runs_here(self) -> bool:
        """Check whether the runtime exists for this operating system.

        Returns:
            True by default. If it is False, an export validates the same graph as ONNX instead.
        """
        return True

    def runtime_name(self, runtime: str | None) -> str:
        """Resolve the name of a runtime.

        Args:
            runtime: The requested runtime, or `None` for the default.

        Returns:
            That runtime, or else the first of `runtimes`, or the format's own name if it has none.
        """
        return runtime or next(iter(self.runtimes), self.name)

    def validation_options(self, runtime: str | None) -> Options:
        """Choose how validation opens a file.

        Args:
            runtime: The runtime to validate in, or `None` for the default.

        Returns:
            The options to pass to `open`.
        """
        return Options(runtime)

    def default_opset(self, target: str | None) -> int | None:
        """Choose the ONNX opset for an export that sets none.

        Args:
            target: The export's target, one of `targets`.

        Returns:
            The opset, or `None` for a format that has no opsets.
        """
        return None

    def versions(self, runtime: str | None = None) -> dict[str, str]:
        """Look up the versions of the packages that write and validate a file.

        Args:
            runtime: The runtime to validate in, or `None` for the default.

        Returns:
            Each package's version by its name.

        Raises:
            ZooError: If a package is missing. The message names the extra that installs it.
        """
        modules = [name.replace("-", "_") for name in self.packages]
        require(f"Exporting to {self.suffix}", self.extra, *modules)
        return {name: version(name) for name in self.packages}

    def contract_for(self, contract: Contract) -> Contract:
        """Adapt a contract to this format.

        Args:
            contract: The contract of an export.

        Returns:
            A copy with this format's `other_types`, and with its runtime if it has exactly one.
        """
        only_runtime = self.runtime_name(None) if len(self.runtimes) == 1 else None
        return replace(contract, runtime=only_runtime, other_types=self.other_types)

    @property
    def support(self) -> Support:
        """The values that this format accepts for each option that it restricts, as its attributes declare them."""
        values: dict[str, tuple] = {option: () for option in OPTIONS if option not in self.options}
        values |= {"precision": self.precisions, "target": self.targets, "runtime": tuple(self.runtimes)}
        return Support(self.suffix, values, self.reasons)
