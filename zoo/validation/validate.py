"""The steps of a validation, in order."""

import copy
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..checkpoints.edited_layers import has_own_forward
from ..checkpoints.readers.headers import format_of, read_contract
from ..errors import ZooError
from ..graph.onnx_files import read_onnx
from ..inference.engine import Engine, Options
from ..inference.onnx_copies import write_copy
from ..inference.onnx_engines import open_onnx
from ..inference.torch_engines import Program
from ..nn.folding import fold_norms
from ..nn.rcnn import RCNN
from .accuracy import LabelledData, judge_accuracy
from .fp32_graph import restore_fp32
from .inspection import graph_faults, graph_warnings
from .probes import PHOTOS_IN_BATCHES, Probe, batches, crops, one_by_one, photos
from .reference import Reference
from .report import Disagreement
from .trials import OpenFile, StrictTrial, judge_rounding

ROUNDING_VIEWS = 16  # in a mean over fewer, one box that swaps with its rival would decide
OTHER_THRESHOLDS = {"score_threshold": 0.02, "nms_threshold": 0.3}
NOTHING_FOUND = (
    "The model finds nothing in these photos, so a copy that differs only in its score threshold, 0, was compared "
    "too. Samples of your own images make a better test."
)
OWN_FORWARD = (
    "The file holds neither the model's own forward nor the hooks on it. In these photos they changed nothing."
)


def validate(
    path: Path,
    model: RCNN,
    samples: Any = None,
    runtime: str | None = None,
    labelled: LabelledData | None = None,
    exact_weights: Sequence[np.ndarray] | None = None,
    with_cpu_graph: bool = False,
) -> dict[str, Any]:
    """Gives the report on a file that agrees with `model`, on the CPU in eval mode. Else it raises Disagreement.

    `exact_weights` are those that a lower precision was made from. By default they are the model's, folded.
    `with_cpu_graph` also judges the graph that `Predictor` would rewrite the file into. Its verdict goes in the report.
    """
    contract = read_contract(path)
    images = photos(samples, PHOTOS_IN_BATCHES if contract.preset.precision == "fp32" else ROUNDING_VIEWS)
    channels = contract.card.spec.transform.in_channels
    probes = batches(images, contract.preset, channels)
    judge = partial(_judge, Reference(model), images, probes, runtime, labelled, exact_weights)
    report = judge(path)
    if with_cpu_graph and contract.gains_by_cpu_graph:
        with tempfile.TemporaryDirectory() as folder:
            rewritten = Path(folder, path.name)
            fingerprint = write_copy(path, rewritten, None, for_cpu=True)
            try:
                judge(rewritten)
                report["cpu_graph"] = {"passed": True, "compared_with": "eager", "fingerprint": fingerprint}
            except Disagreement as error:
                report["cpu_graph"] = {"passed": False, "error": str(error)}
    return report


def _judge(
    reference: Reference,
    images: list[Probe],
    probes: list[list[Probe]],
    runtime: str | None,
    labelled: LabelledData | None,
    exact_weights: Sequence[np.ndarray] | None,
    path: Path,
) -> dict[str, Any]:
    """Gives the report on one graph, or raises Disagreement."""
    model = reference.model
    format = format_of(path)
    warnings = _inspect_graph(path) if format == "onnx" else []
    file = _open(path, runtime)
    preset = file.engine.contract.preset
    is_rounded = preset.precision != "fp32"
    trial = StrictTrial(reference)
    with tempfile.TemporaryDirectory() as folder:
        exact = file
        if is_rounded:
            exact = _open(_write_restored(path, exact_weights or _folded_weights(model), Path(folder)), runtime)
        trial.run(exact, probes)
        if preset.tunable:
            trial.run(OpenFile(exact.path, exact.engine, OTHER_THRESHOLDS), probes[:1])
        found_nothing = not any(len(reference(probe, file.thresholds)["scores"]) for probe in _photos_in(probes))
        if found_nothing:
            trial.run(_without_score_threshold(exact, Path(folder), runtime), probes)
            warnings.append(NOTHING_FOUND)
        if not trial.judge.totals["detections"]:
            raise Disagreement("the model finds nothing in the photos at any threshold, so nothing can be compared")
        if has_own_forward(model):
            _check_own_forward(reference, probes)
            warnings.append(OWN_FORWARD)
        report = {"passed": True, "runtime": (runtime or "onnxruntime") if format == "onnx" else format}
        report |= trial.judge.verdict()

        if is_rounded:
            further = images[PHOTOS_IN_BATCHES:]
            further += crops(images, ROUNDING_VIEWS - PHOTOS_IN_BATCHES - len(further))
            judged = _without_score_threshold(file, Path(folder), runtime) if found_nothing else file
            report |= judge_rounding(judged, reference, [*probes, *one_by_one(further, preset)])
        if labelled is not None:
            report["accuracy"] = judge_accuracy(file.engine, exact.engine if is_rounded else None, labelled)
    return report | {"batches": trial.log, "warnings": warnings}


def _inspect_graph(path: Path) -> list[str]:
    """Gives the warnings."""
    proto, contract = read_onnx(path)
    for fault in graph_faults(proto, contract):
        raise Disagreement(fault, stage="the graph")
    return graph_warnings(proto)


def _open(path: Path, runtime: str | None) -> OpenFile:
    if format_of(path) == "onnx":
        engine = _open_onnx(path, runtime)
    elif runtime:
        raise ZooError("A runtime is for ONNX files.")
    else:
        engine = Program(path, Options())
    return OpenFile(path, engine, engine.contract.thresholds)


def _open_onnx(path: Path, runtime: str | None) -> Engine:
    if runtime not in (None, "onnxruntime"):
        return open_onnx(path, Options(runtime))
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.enable_mem_pattern = False
    # Its threads would go on spinning after a run, while the eager model needs the cores.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    return open_onnx(path, Options(session_options=settings))


def _photos_in(probes: list[list[Probe]]) -> list[Probe]:
    return [probe for batch in probes for probe in batch if probe.is_photo]


def _check_own_forward(reference: Reference, probes: list[list[Probe]]) -> None:
    for probe in _photos_in(probes):
        if change := reference.own_forward_changes(probe):
            raise Disagreement(
                f"for {probe}, the model's own forward, or a hook on it, changes what its parts give, and a file "
                f"holds only the parts ({change})",
                probe=str(probe),
                stage="the model's own forward",
            )


def _folded_weights(model: RCNN) -> list[np.ndarray]:
    folded = copy.deepcopy(model)
    fold_norms(folded)
    return [value.numpy() for value in folded.state_dict().values()]


def _write_restored(path: Path, exact_weights: Sequence[np.ndarray], folder: Path) -> Path:
    proto = read_onnx(path)[0]
    restore_fp32(proto, exact_weights)
    restored = folder / "restored.onnx"
    restored.write_bytes(proto.SerializeToString())
    return restored


def _without_score_threshold(file: OpenFile, folder: Path, runtime: str | None) -> OpenFile:
    thresholds = file.thresholds | {"score_threshold": 0.0}
    if file.engine.contract.preset.tunable:
        return OpenFile(file.path, file.engine, thresholds)
    if isinstance(file.engine, Program):
        program = Program(file.path, Options())
        program.module.score_threshold.zero_()
        return OpenFile(file.path, program, thresholds)
    path = folder / f"unthresholded_{file.path.name}"
    write_copy(file.path, path, 0.0, for_cpu=False)
    return OpenFile(path, _open_onnx(path, runtime), thresholds)
