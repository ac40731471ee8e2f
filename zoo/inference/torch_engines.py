"""The engines for eager models, TorchScript files and `torch.export` files."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import ZooError, first_line
from ..graph.contract import Contract
from ..library_warnings import quiet
from ..nn.rcnn import RCNN
from ..nn.second_stage import named_outputs
from ..ops.full_precision import full_precision
from ..registry.metadata import Metadata
from ..registry.presets import Preset
from .devices import choose_device
from .engine import Arrays, Options
from .file_engine import FileEngine


def has_torchscript() -> bool:
    return sys.version_info[:2] < (3, 14) and hasattr(torch.jit, "script")


def require_torchscript() -> None:
    if not has_torchscript():
        raise ZooError("TorchScript does not work from Python 3.14 on. Use a .pt2 or .onnx file instead.")


class Eager:
    """The engine for a model in eval mode. It accepts any thresholds, as a tunable file does."""

    def __init__(
        self, model: RCNN, metadata: Metadata | None = None, threads: int | None = None, direct: bool = False
    ) -> None:
        """Wrap a model. Pass its metadata if that has changed since it was built. `direct` disables Winograd."""
        self.direct = direct
        self.model = model
        self.threads = threads
        self.contract = Contract(metadata or model._metadata, Preset(tunable=True))

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> Arrays:
        outputs = self.run_all_outputs(inputs)
        return {name: outputs[name] for name in self.contract.outputs}

    def run_all_outputs(self, inputs: Mapping[str, np.ndarray], resizes: bool = True) -> Arrays:
        """Run a batch and return all outputs, including those that the graph contract leaves out.

        Without `resizes`, the model sees the images at the size that they have.
        """
        weight = next(self.model.parameters())
        with running(self.threads), nullcontext() if self.direct else self.model._fastest_convolutions():
            tensors = _tensors(inputs, weight.device)
            images = tensors.pop("images").permute(0, 3, 1, 2).to(weight.dtype)
            if not self.contract.metadata.spec.transform.band_ranges:
                images = images / 255
            detections = self.model._detections(list(images), resizes=resizes, **tensors)
            outputs = named_outputs(detections)
            return {name: values.cpu().numpy() for name, values in outputs.items()}


class TorchFileEngine(FileEngine):
    """The engine for a TorchScript or `torch.export` (.pt2) file."""

    def __init__(self, path: Path, contract: Contract, options: Options, load: Callable[..., Any]) -> None:
        """Open a file with its format's `load`, which returns the module for an open file and a device."""
        super().__init__(path, contract, options)
        self.device = choose_device(options.device or "cpu")
        try:
            with quiet(), path.open("rb") as file:
                self.module = load(file, self.device)
        except ZooError:
            raise
        except (RuntimeError, ValueError) as error:
            raise ZooError(f"{path}: torch {torch.__version__} cannot load it: {first_line(error)}") from None

    def run(self, names: Sequence[str], inputs: Mapping[str, np.ndarray]) -> Arrays:
        tensors = _tensors(inputs, self.device)
        with running(self.options.threads), full_precision(self.device):
            outputs = self.module(*(tensors[name] for name in self.contract.inputs))
        return {name: outputs[self.contract.outputs.index(name)].cpu().numpy() for name in names}


def _tensors(inputs: Mapping[str, np.ndarray], device: torch.device) -> dict[str, Tensor]:
    return {name: torch.tensor(value, device=device) for name, value in inputs.items()}


@cache
def _first_process_to_run() -> int:
    return os.getpid()


@contextmanager
def running(threads: int | None = None) -> Iterator[None]:
    """Run a block without gradients on this many threads. torch's count is process-wide, so restore it afterwards."""
    previous_threads = torch.get_num_threads()
    if _first_process_to_run() != os.getpid():
        threads = 1  # after a fork, OpenMP would wait for ever for the parent's threads
    try:
        if threads:
            torch.set_num_threads(threads)
        # TorchScript's optimiser stalls on the second call and gains nothing here.
        with torch.no_grad(), torch.jit.optimized_execution(False):
            yield
    finally:
        if threads:
            torch.set_num_threads(previous_threads)
