"""What a format's backend declares and does."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any, ClassVar, Protocol

from ..errors import require
from ..graph.contract import Contract
from ..inference.engine import Options
from ..inference.file_engine import FileEngine
from ..registry.presets import Preset
from ..registry.support import Support

# The options that only change the graph, and so need nothing of a format.
GRAPH_OPTIONS = ("paste_masks", "tunable", "channels_first", "float_input", "bgr")
OPTIONS = (*GRAPH_OPTIONS, "opset", "interface", "triton")


class Source(Protocol):
    """A model that is being exported, in each form that a backend may start from."""

    def module(self, preset: Preset) -> Any:
        """Return the graph as a torch module, whose outputs are a tuple."""

    def example_inputs(self, contract: Contract) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Return inputs to capture that module with, and the dynamic axes of each."""

    def scripted(self, preset: Preset) -> Any:
        """Return that module, compiled by TorchScript."""

    def converted(self, contract: Contract, convert: Callable[[Any, dict[str, Any]], Any]) -> Any:
        """Return `convert(module, example inputs by name)`, for a module that returns its outputs by name.

        A conversion is slow, so one serves all files that differ only in their precision or their report.
        """

    def write_onnx(self, contract: Contract, path: Path) -> None:
        """Write the graph as ONNX, in the contract's precision, target and opset."""


class Backend(ABC):
    """One export format. It imports torch, its converter and its runtimes only in the methods that use them."""

    name: str
    suffix: str
    is_folder = False

    # What it supports. An export that asks for anything else is refused.
    precisions: tuple[str, ...] = ("fp32",)
    targets: tuple[str | None, ...] = (None,)  # the first is the default
    options: tuple[str, ...] = GRAPH_OPTIONS  # of OPTIONS
    runtimes: ClassVar[Mapping[str, type[FileEngine]]] = {}  # the first is the default
    reasons: ClassVar[Mapping[str, str]] = {}  # by option, a sentence to add to its refusal

    # What writing it needs.
    extra = ""  # of rcnn-zoo, which installs the packages
    packages: tuple[str, ...] = ()  # whose versions the file records
    calibrated_precisions: tuple[str, ...] = ()  # those that learn their ranges from samples
    is_traced = True  # whether it is captured on example inputs, and not compiled from the source
    other_types: ClassVar[Mapping[str, str]] = {}  # what stands for those of the contract's types that it lacks
    topk_orders_ties = False  # whether its top-k returns equal values in their order, which shortens an edge graph

    # What it holds.
    is_program = False  # code that torch runs, and that must be trusted. It has no `runtimes`.
    holds_onnx = False  # a plain ONNX graph, which can be built from a template, inspected and edited

    @abstractmethod
    def recognises(self, path: Path, start: bytes) -> bool:
        """Tell whether a file is in this format. `start` is its first 32 bytes, and is empty for a folder."""

    @abstractmethod
    def read_contract(self, path: Path) -> Contract:
        """Read a file's description, without torch and without its runtime."""

    @abstractmethod
    def write(self, source: Source, contract: Contract, path: Path) -> None:
        """Write the model, with `contract.to_json()` as its description."""

    def replace_description(self, source: Source, contract: Contract, path: Path) -> None:
        """Give a validated file the description that holds its report. The graph must stay as it is."""
        self.write(source, contract, path)

    def describe(self, path: Path) -> Contract:
        """Return a file's contract, with the types that its inputs and outputs have in this format."""
        return replace(self.read_contract(path), other_types=self.other_types)

    def open(self, path: Path, options: Options) -> FileEngine:
        """Open a file in the runtime that the options name, or else in the default one."""
        return self.runtimes[self.runtime_name(options.runtime)](path, self.describe(path), options)

    def runs_here(self) -> bool:
        """Tell whether this operating system has the runtime. If not, an export validates the same graph as ONNX."""
        return True

    def runtime_name(self, runtime: str | None) -> str:
        """Return the runtime that is asked for, or else the default one. A program is named after its format."""
        return runtime or next(iter(self.runtimes), self.name)

    def validation_options(self, runtime: str | None) -> Options:
        """Return the options with which validation opens a file."""
        return Options(runtime)

    def default_opset(self, target: str | None) -> int | None:
        """Return the opset of a file for which none is chosen."""
        return None

    def versions(self, runtime: str | None = None) -> dict[str, str]:
        """Return the versions of the packages that write and validate a file, or name the extra that brings them."""
        require(f"Exporting to {self.suffix}", self.extra, *(name.replace("-", "_") for name in self.packages))
        return {name: metadata.version(name) for name in self.packages}

    def contract_for(self, contract: Contract) -> Contract:
        """Return a contract as a file of this format has it."""
        only_runtime = self.runtime_name(None) if len(self.runtimes) == 1 else None
        return replace(contract, runtime=only_runtime, other_types=self.other_types)

    @property
    def support(self) -> Support:
        """Return the declarations above, by the option that each restricts."""
        values: dict[str, tuple] = {option: () for option in OPTIONS if option not in self.options}
        values |= {"precision": self.precisions, "target": self.targets, "runtime": tuple(self.runtimes)}
        return Support(self.suffix, values, self.reasons)
