"""Comparing a file's quicker graph for the CPU with the file as it is written, where there is no model. No torch."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ZooError, first_line
from ..formats import read_contract
from ..graph.onnx_files import read_onnx, write_onnx
from ..inference.engine import Arrays, Options, detections_in_row
from ..inference.onnx_copies import write_copy
from ..inference.runtimes.onnx_runtime import OnnxRuntime
from .pairing import differences, point_outputs
from .probes import photos

SIZE = 333, 501
MIN_DETECTIONS = 2
LOGIT_TOLERANCE = 1e-3  # which moves a probability by a thousandth of itself


def judge_cpu_graph(path: Path) -> dict[str, Any]:
    """Gives the report's `cpu_graph` entry. Only a model can show a tie among boxes, so here every such one fails."""
    images = np.stack([probe.at(*SIZE).image for probe in photos(None, 2)])
    outputs = read_contract(path).card.spec.head_outputs
    layers = {each.name: each.heatmaps for each in point_outputs(outputs) if each.heatmaps}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        copy = Path(folder, "copy.onnx")
        further = []
        if layers:
            further = _add_heatmaps(path, Path(folder, "heatmaps.onnx"), list(layers.values()))
            path = Path(folder, "heatmaps.onnx")
        threshold = None
        expected, expected_heatmaps = _detections(path, images, further)
        if sum(len(each["scores"]) for each in expected) < MIN_DETECTIONS:
            threshold = 0.0
            write_copy(path, copy, threshold, for_cpu=False)
            expected, expected_heatmaps = _detections(copy, images, further)
        fingerprint = write_copy(path, copy, threshold, for_cpu=True)
        try:
            found, heatmaps = _detections(copy, images, further)
        except ZooError as error:
            return {"passed": False, "error": str(error).removeprefix(f"{copy}: ")}

    if not any(len(each["scores"]) for each in expected):
        return {"passed": False, "error": "the file finds nothing in the photos, so nothing can be compared"}
    for pair in zip(found, expected, strict=True):
        for difference in differences(*pair, outputs):
            # The rewriting leaves the decoder alone. So from equal heatmaps, another point can only be a tie.
            are_peaks = difference.points and all(name in layers for name, _ in difference.points)
            if not (are_peaks and all(map(_are_equal, heatmaps, expected_heatmaps))):
                return {"passed": False, "error": difference.text}
    return {"passed": True, "compared_with": "the file as it is written", "fingerprint": fingerprint}


def _add_heatmaps(path: Path, copy: Path, layers: list[str]) -> list[str]:
    """Write the file with the logits of these layers as further outputs, and return their names."""
    proto, contract = read_onnx(path)
    names = []
    for layer in layers:
        (name,) = [node.output[0] for node in proto.graph.node if any(f"{layer}.weight" in each for each in node.input)]
        proto.graph.output.add().name = name
        names.append(name)
    write_onnx(proto, contract, copy)
    return names


def _detections(path: Path, images: np.ndarray, further: list[str]) -> tuple[list[Arrays], list[np.ndarray]]:
    """Gives each image's detections, and the `further` outputs."""
    engine = OnnxRuntime(path, read_contract(path), Options(providers=["CPUExecutionProvider"]))
    try:
        outputs = engine.run([*engine.contract.outputs, *further], {"images": images})
    except Exception as error:  # the runtime's errors share no other base
        raise ZooError(f"it does not run: {first_line(error)}") from None
    others = [outputs.pop(name) for name in further]
    return [detections_in_row(outputs, row) for row in range(len(images))], others


def _are_equal(logits: np.ndarray, expected: np.ndarray) -> bool:
    return logits.shape == expected.shape and bool(np.abs(logits - expected).max() <= LOGIT_TOLERANCE)
