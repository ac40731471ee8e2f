"""Comparing a file's quicker graph for the CPU with the file as it is written, where there is no model. No torch."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ZooError, first_line
from ..runtime.engines import Arrays, Options, one_picture
from ..runtime.onnx_engines import open_onnx
from ..runtime.prepared_files import write_copy
from .pairing import differences
from .probes import photos

SIZE = 333, 501
MIN_DETECTIONS = 2


def judge_cpu_graph(path: Path) -> dict[str, Any]:
    """Gives the report's `cpu_graph` entry. Only a model can show a tie, so here every difference fails."""
    images = np.stack([probe.at(*SIZE).image for probe in photos(None, 2)])
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        copy = Path(folder, path.name)
        threshold = None
        expected = _detections(path, images)
        if sum(len(each["scores"]) for each in expected) < MIN_DETECTIONS:
            threshold = 0.0
            write_copy(path, copy, threshold, for_cpu=False)
            expected = _detections(copy, images)
        fingerprint = write_copy(path, copy, threshold, for_cpu=True)
        try:
            found = _detections(copy, images)
        except ZooError as error:
            return {"passed": False, "error": str(error).removeprefix(f"{copy}: ")}
    if not any(len(each["scores"]) for each in expected):
        return {"passed": False, "error": "the file finds nothing in the photos, so nothing can be compared"}
    for pair in zip(found, expected, strict=True):
        for difference in differences(*pair):
            return {"passed": False, "error": difference.text}
    return {"passed": True, "compared_with": "the file as it is written", "fingerprint": fingerprint}


def _detections(path: Path, images: np.ndarray) -> list[Arrays]:
    engine = open_onnx(path, Options(providers=["CPUExecutionProvider"]))
    try:
        outputs = engine({"images": images})
    except Exception as error:  # the runtime's errors share no other base
        raise ZooError(f"it does not run: {first_line(error)}") from None
    return [one_picture(outputs, row) for row in range(len(images))]
