"""Running an .mlpackage in Core ML, which only macOS has. This has not been run."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ...errors import ZooError, require
from ...library_warnings import quiet
from ..engine import Arrays, Options
from ..file_engine import FileEngine


def has_core_ml() -> bool:
    return sys.platform == "darwin"


class CoreML(FileEngine):
    title = "Core ML"

    def __init__(self, path: Path, options: Options) -> None:
        if not has_core_ml():
            raise ZooError(f"{path}: Core ML runs only on macOS. Run this command on a Mac.")
        require("Running an .mlpackage", "coreml", "coremltools")
        super().__init__(path, options)
        self.refuse_options("device", "providers", "session_options", "threads")
        with self.loading(), quiet():
            import coremltools

            # The Neural Engine computes in fp16, in which a box's area overflows.
            self.package = coremltools.models.MLModel(str(path), compute_units=coremltools.ComputeUnit.CPU_AND_GPU)

    def run(self, names: Sequence[str], inputs: Mapping[str, np.ndarray]) -> Arrays:
        outputs = self.package.predict({name: np.atleast_1d(values) for name, values in inputs.items()})
        return {name: outputs[name] for name in names}
