"""The base class of the engines that run exported files."""

import os
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..errors import ZooError, first_line
from ..graph.contract import Contract
from .engine import Arrays, Options, scalars
from .interfaces import engine_outputs, file_inputs


class FileEngine:
    """The base class for running an exported file in one runtime.

    A subclass sets `title`, loads the file in `__init__`, and implements `run`. This class converts between the
    inputs and outputs that all engines share and those that the file's preset has chosen.

    Args:
        path: The exported file.
        contract: The file's metadata, inputs and outputs.
        options: The user's choice of threads, device and so on.

    Attributes:
        title: The runtime's name, for messages.

    Example:
        ```python
        import onnxruntime

        from zoo.inference.file_engine import FileEngine


        class PlainOnnx(FileEngine):
            title = "Plain ONNX Runtime"

            def __init__(self, path, contract, options):
                super().__init__(path, contract, options)
                self.refuse_options("device", "providers", "session_options", "threads")
                with self.loading():
                    self.session = onnxruntime.InferenceSession(path)

            def run(self, names, inputs):
                return dict(zip(names, self.session.run(names, dict(inputs))))
        ```
    """

    title: str

    def __init__(self, path: Path, contract: Contract, options: Options) -> None:
        self.path = path
        self.options = options
        self.contract = contract
        self.input_names: Container[str] = contract.inputs
        self.pid = os.getpid()

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> Arrays:
        """Run a batch.

        Args:
            inputs: `images` [B, H, W, C], and any thresholds. Those that the file has no input for are ignored.

        Returns:
            The outputs of `Contract.signature`, by name.
        """
        offered = scalars(self.contract.thresholds) | file_inputs(self.contract, inputs)
        accepted = {name: values for name, values in offered.items() if name in self.input_names}
        outputs = self.run(self.contract.outputs, accepted)
        return engine_outputs(self.contract, outputs, inputs["images"])

    def run(self, names: Sequence[str], inputs: Mapping[str, np.ndarray]) -> Arrays:
        """Run the file in the runtime. A subclass implements this.

        Args:
            names: The names of the file's outputs to return.
            inputs: The file's inputs by name, in the types and layout that it declares.

        Returns:
            The requested outputs, by name.
        """
        raise NotImplementedError

    def refuse_options(self, *keys: str) -> None:
        """Refuse options that this runtime does not support.

        Args:
            *keys: Names of fields of `Options`.

        Raises:
            ZooError: If the user has set one of them. The device "cpu" is always allowed.
        """
        for key in keys:
            if getattr(self.options, key) not in (None, "cpu", [], ()):
                raise ZooError(f"{self.title} does not support `{key}` here. Leave that option out.")

    def refuse_fork(self) -> None:
        """Refuse to run in a forked process. Call it in `run` if the runtime's threads do not survive a fork.

        Raises:
            ZooError: If another process opened the file.
        """
        if os.getpid() != self.pid:
            raise ZooError(f"{self.title}'s threads do not survive a fork. Make the Predictor in the worker process.")

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Return a context in which to load the file.

        Raises:
            ZooError: In place of any error of the runtime's, with the names of the file and the runtime.
        """
        try:
            yield
        except (ZooError, OSError):
            raise
        except Exception as error:  # the runtimes' errors share no other base
            raise ZooError(f"{self.path}: {self.title} cannot load it: {self.summarise_error(error)}") from None

    def summarise_error(self, error: Exception) -> str:
        """Shorten one of the runtime's errors for use in a message.

        Args:
            error: The runtime's exception.

        Returns:
            Its first line, unless a subclass knows a more useful part.
        """
        return first_line(error)
