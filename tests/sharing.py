"""Work that many tests would repeat, done once: captures of a model, and its results for validation's probes."""

import hashlib
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from unittest import mock

import onnx
from filelock import FileLock
from support import ROOT

from zoo.export.onnx_capture import capture_onnx
from zoo.files import write_bytes
from zoo.hub.cache import source_hash
from zoo.registry.state_hash import state_hash
from zoo.validation import probes
from zoo.validation.reference import Reference

CAPTURES = ROOT / ".pytest_cache" / "captures"
run_reference = Reference.__call__
RESULTS = {}


def as_captured(preset):
    """Drop the choices that are applied to a graph after its capture."""
    return replace(preset, name="", precision="fp32", opset=None, target="edge" if preset.is_edge else None)


def capture_once(model, contract):
    """Capture an unedited model, unless a run has done so with the same code. A capture takes most of a minute."""
    code = _digest(source_hash(), *map(version, ("torch", "onnx", "onnx-ir", "onnxscript")))
    for stale in CAPTURES.glob("*.onnx"):
        if not stale.name.startswith(code):
            stale.unlink(missing_ok=True)
    identity = _digest(state_hash(model.state_dict()), contract.metadata.spec, as_captured(contract.preset))
    path = CAPTURES / f"{code}-{identity}.onnx"
    CAPTURES.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        if not path.exists():
            write_bytes(path, capture_onnx(model, contract).SerializeToString())
    return onnx.load(path)


def _digest(*values):
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


@contextmanager
def briefly_validated():
    """Validate an export on its first batch, and a lower precision on three more views."""
    with (
        mock.patch("zoo.validation.validate.batches", lambda *arguments: probes.batches(*arguments)[:1]),
        mock.patch("zoo.validation.validate.crops", lambda images, _: probes.crops(images, 3)),
    ):
        yield


def run_reference_once(reference, probe, thresholds, nudge=None):
    """Stand in for `Reference.__call__`, for a model that is never changed."""
    pixels = probe.image.shape, hashlib.sha1(probe.image.tobytes()).digest()
    preset = replace(as_captured(reference.preset), batch=None, size=None)  # it sees each image alone
    key = reference.model, preset, pixels, *thresholds.values(), nudge
    if key not in RESULTS:
        RESULTS[key] = run_reference(reference, probe, thresholds, nudge)
    return RESULTS[key]
