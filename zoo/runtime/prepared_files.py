"""A copy of an ONNX file that gives the same results sooner, made when the file is opened."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..errors import installed
from ..formats.contract import Contract
from ..formats.onnx_files import read_onnx
from ..registry.presets import ALIGNED_OPSET
from .engines import Options


@contextmanager
def prepared(path: Path, contract: Contract, options: Options) -> Iterator[Path]:
    """Yields the file to load. The user's own stays as it is."""
    threshold = _raised_threshold(contract, options)
    for_cpu = _gains_by_cpu_graph(contract, options)
    if not (threshold or for_cpu) or not installed("onnx"):
        yield path
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        _write_copy(path, Path(folder, path.name), threshold, for_cpu)
        yield Path(folder, path.name)


def _raised_threshold(contract: Contract, options: Options) -> float | None:
    """Inside the graph, it spares the mask and keypoint heads the detections that would be dropped afterwards."""
    if options.score_threshold is None or contract.preset.tunable or not contract.card.spec.heads:
        return None
    # The graph keeps the scores above its threshold, and a Predictor those from its threshold on.
    just_below = float(np.nextafter(np.float32(options.score_threshold), np.float32(0)))
    return just_below if just_below > contract.thresholds["score_threshold"] else None


def _gains_by_cpu_graph(contract: Contract, options: Options) -> bool:
    """Whoever names providers or session options gets the graph as it was written."""
    preset = contract.preset
    if options.runtime == "openvino" or options.providers or options.session_options is not None:
        return False
    if preset.target or (preset.opset or 0) < ALIGNED_OPSET or (contract.validation or {}).get("edit"):
        return False
    return preset.precision == "int8" or (preset.precision == "fp32" and contract.card.spec.is_wide)


def _write_copy(path: Path, copy: Path, threshold: float | None, for_cpu: bool) -> None:
    from onnx import numpy_helper

    from ..passes.cpu import rewrite_for_cpu

    proto, contract = read_onnx(path)
    for tensor in proto.graph.initializer:
        if threshold and tensor.name == "score_threshold":
            tensor.CopyFrom(numpy_helper.from_array(np.array(threshold, np.float32), tensor.name))
    if for_cpu:
        rewrite_for_cpu(proto.graph, contract.card.spec)
    copy.write_bytes(proto.SerializeToString())
