"""What the engines of all exported files share."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..errors import ZooError, first_line
from ..graph.contract import Contract
from .engine import Arrays, Options
from .interfaces import engine_outputs, file_inputs


class FileEngine:
    title: str  # the runtime's name, for messages

    def __init__(self, path: Path, contract: Contract, options: Options) -> None:
        self.path = path
        self.options = options
        self.contract = contract
        self.process = os.getpid()

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> Arrays:
        outputs = self.run(self.contract.outputs, file_inputs(self.contract, inputs))
        return engine_outputs(self.contract, outputs, inputs["images"])

    def run(self, names: Sequence[str], inputs: Mapping[str, np.ndarray]) -> Arrays:
        """Gives some of the file's own outputs, for its own inputs."""
        raise NotImplementedError

    def refuse_options(self, *keys: str) -> None:
        for key in keys:
            if getattr(self.options, key) not in (None, "cpu", [], ()):
                raise ZooError(f"{self.title} takes no `{key}` here. Leave that option out.")

    def refuse_fork(self) -> None:
        if os.getpid() != self.process:
            raise ZooError(f"{self.title}'s threads do not survive a fork. Make the Predictor in the worker process.")

    @contextmanager
    def loading(self) -> Iterator[None]:
        try:
            yield
        except (ZooError, OSError):
            raise
        except Exception as error:  # the runtimes' errors share no other base
            raise ZooError(f"{self.path}: {self.title} cannot load it: {self.gist(error)}") from None

    def gist(self, error: Exception) -> str:
        return first_line(error)
