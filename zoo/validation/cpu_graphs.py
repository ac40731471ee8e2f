"""Compare a file's CPU-optimised graph with the file as it is written, when there is no model. Needs no torch."""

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
    """Return the report's `cpu_graph` entry. Only a model can confirm a tie among boxes, so here any such tie fails."""
    images = np.stack([probe.at(*SIZE).image for probe in photos(None, 2)])
    outputs = read_contract(path).metadata.spec.head_outputs
    heatmap_layers = {output.name: output.heatmaps for output in point_outputs(outputs) if output.heatmaps}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        copy = Path(folder, "copy.onnx")
        heatmap_names = []
        if heatmap_layers:
            with_heatmaps = Path(folder, "heatmaps.onnx")
            heatmap_names = _add_heatmaps(path, with_heatmaps, list(heatmap_layers.values()))
            path = with_heatmaps
        threshold = None
        expected, expected_heatmaps = _run(path, images, heatmap_names)
        if sum(len(detections["scores"]) for detections in expected) < MIN_DETECTIONS:
            threshold = 0.0
            write_copy(path, copy, threshold, for_cpu=False)
            expected, expected_heatmaps = _run(copy, images, heatmap_names)
        fingerprint = write_copy(path, copy, threshold, for_cpu=True)
        try:
            actual, heatmaps = _run(copy, images, heatmap_names)
        except ZooError as error:
            return {"passed": False, "error": str(error).removeprefix(f"{copy}: ")}

    if not any(len(detections["scores"]) for detections in expected):
        return {"passed": False, "error": "the file detects nothing in the photos, so nothing can be compared"}
    for pair in zip(actual, expected, strict=True):
        for difference in differences(*pair, outputs):
            # The optimisation leaves the decoder alone. So if the heatmaps agree, a different point can only be a tie.
            are_peaks = difference.points and all(name in heatmap_layers for name, _ in difference.points)
            is_tie = are_peaks and all(map(_are_close, heatmaps, expected_heatmaps))
            if not is_tie:
                return {"passed": False, "error": difference.text}
    return {"passed": True, "compared_with": "the file as it is written", "fingerprint": fingerprint}


def _add_heatmaps(path: Path, copy: Path, layers: list[str]) -> list[str]:
    """Write a copy of the file with the logits of these layers as extra outputs, and return their names."""
    proto, contract = read_onnx(path)
    names = []
    for layer in layers:
        weight = f"{layer}.weight"
        (consumer,) = [node for node in proto.graph.node if any(weight in name for name in node.input)]
        proto.graph.output.add().name = consumer.output[0]
        names.append(consumer.output[0])
    write_onnx(proto, contract, copy)
    return names


def _run(path: Path, images: np.ndarray, heatmap_names: list[str]) -> tuple[list[Arrays], list[np.ndarray]]:
    """Run a file, and return each image's detections and the outputs in `heatmap_names`."""
    engine = OnnxRuntime(path, read_contract(path), Options(providers=["CPUExecutionProvider"]))
    try:
        outputs = engine.run([*engine.contract.outputs, *heatmap_names], {"images": images})
    except Exception as error:  # the runtime's errors share no other base
        raise ZooError(f"it does not run: {first_line(error)}") from None
    heatmaps = [outputs.pop(name) for name in heatmap_names]
    return [detections_in_row(outputs, row) for row in range(len(images))], heatmaps


def _are_close(logits: np.ndarray, expected: np.ndarray) -> bool:
    return logits.shape == expected.shape and bool(np.abs(logits - expected).max() <= LOGIT_TOLERANCE)
