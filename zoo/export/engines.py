"""The torch variants behind the graph contract."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.export.passes import move_to_device_pass

from ..catalogue.card import KEY
from ..catalogue.contract import Contract, Preset
from ..catalogue.formats import program_description
from ..errors import ZooError, first_line
from ..registry.building import create_model
from ..registry.conversion import as_rcnn
from ..registry.devices import choose_device
from ..runtime.engines import Arrays, Options
from .noise import quiet
from .programs import require_torchscript


def open_torch_engine(model: Any, format: str, options: Options) -> "Eager | Program":
    """`format` is that of the file `model`, or "name", or "module"."""
    if format in ("torchscript", "pt2"):
        return Program(Path(model), format, options)
    if format != "module":
        return Eager(create_model(model).to(choose_device(options.device or "cpu")), options.threads)
    if isinstance(model, torch.jit.ScriptModule):
        raise ZooError(f"A loaded TorchScript module has no '{KEY}' description. Pass the path of its file.")
    if not isinstance(model, nn.Module):
        raise ZooError(f"Expected a model, or the name or path of one, not {type(model).__name__}.")
    model = as_rcnn(model)
    if model.training or options.device:  # the caller's model stays as it is
        model = copy.deepcopy(model).eval().to(choose_device(options.device) if options.device else None)
    return Eager(model, options.threads)


class Eager:
    """A model in eval mode. Its thresholds are free, as in a tunable file."""

    def __init__(self, model: Any, threads: int | None = None) -> None:
        self.model, self.threads = model, threads
        self.contract = Contract(model._describe(), Preset(tunable=True))

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> Arrays:
        like = next(self.model.parameters())
        with _running(self.threads):
            tensors = _tensors(inputs, like.device)
            images = tensors.pop("images").permute(0, 3, 1, 2).to(like.dtype) / 255
            found = self.model._detections(list(images), **tensors)
            outputs = found._asdict() | {"num_detections": found.real.sum(1)}
            return {name: outputs[name].cpu().numpy() for name in self.contract.outputs}


class Program:
    """A TorchScript or .pt2 file."""

    def __init__(self, path: Path, format: str, options: Options) -> None:
        self.contract = Contract.from_json(program_description(path), path)
        self.threads, self.device = options.threads, choose_device(options.device or "cpu")
        if format == "torchscript":
            require_torchscript()
        try:
            with quiet():
                if format == "torchscript":
                    self.module = torch.jit.load(path, self.device)
                else:
                    with path.open("rb") as file:
                        self.module = move_to_device_pass(torch.export.load(file), self.device).module()
        except (RuntimeError, ValueError) as error:
            raise ZooError(f"{path}: torch {torch.__version__} cannot load it: {first_line(error)}") from None

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> Arrays:
        tensors = _tensors(inputs, self.device)
        with _running(self.threads):
            outputs = self.module(*(tensors[name] for name in self.contract.inputs))
        return {name: value.cpu().numpy() for name, value in zip(self.contract.outputs, outputs, strict=True)}


def _tensors(inputs: Mapping[str, np.ndarray], device: torch.device) -> dict[str, Tensor]:
    return {name: torch.tensor(value, device=device) for name, value in inputs.items()}


@contextmanager
def _running(threads: int | None) -> Iterator[None]:
    """torch has one thread count for the process, so it is put back after each call."""
    before = torch.get_num_threads()
    try:
        if threads:
            torch.set_num_threads(threads)
        # TorchScript's optimiser stalls on the second call and gains nothing here.
        with torch.no_grad(), torch.jit.optimized_execution(False):
            yield
    finally:
        if threads:
            torch.set_num_threads(before)
