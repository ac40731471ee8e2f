"""An optimised copy of an ONNX file, which returns the same results faster. It is made when the file is opened."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..errors import installed
from ..files import naming
from ..graph.contract import Contract
from ..graph.onnx_files import read_onnx
from .engine import Options


@contextmanager
def optimised_copy(path: Path, contract: Contract, options: Options) -> Iterator[Path]:
    """Yield the file to load: a temporary optimised copy if there is a gain, else `path`, which is never changed."""
    threshold = _raised_threshold(contract, options)
    for_cpu = options.may_rewrite and contract.passed_cpu_graph is not None
    if not (threshold or for_cpu) or not installed("onnx"):
        yield path
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        copy = Path(folder, path.name)
        fingerprint = write_copy(path, copy, threshold, for_cpu)
        if for_cpu and fingerprint != contract.passed_cpu_graph:  # another release's optimised graph was validated
            write_copy(path, copy, threshold, for_cpu=False)
        yield copy


def _raised_threshold(contract: Contract, options: Options) -> float | None:
    """Return a higher score threshold to put in the graph, so that the heads skip what would be dropped anyway."""
    if options.score_threshold is None or contract.preset.tunable or not contract.metadata.spec.heads:
        return None
    # The graph keeps scores > its threshold, and a Predictor keeps scores >= its own.
    just_below = float(np.nextafter(np.float32(options.score_threshold), np.float32(0)))
    return just_below if just_below > contract.thresholds["score_threshold"] else None


def write_copy(path: Path, copy: Path, threshold: float | None, for_cpu: bool) -> str | None:
    """Copy an ONNX file with another score threshold, or optimised for the CPU, or both.

    Return the fingerprint of the optimised graph, or None without `for_cpu`.
    """
    from onnx import numpy_helper

    from ..graph.cpu.rewrite import rewrite_for_cpu

    proto, contract = read_onnx(path)
    for tensor in proto.graph.initializer:
        if threshold is not None and tensor.name == "score_threshold":
            tensor.CopyFrom(numpy_helper.from_array(np.array(threshold, np.float32), tensor.name))
    fingerprint = rewrite_for_cpu(proto.graph, contract.metadata.spec) if for_cpu else None
    with naming(copy):
        copy.write_bytes(proto.SerializeToString())
    return fingerprint
