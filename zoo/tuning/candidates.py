"""Building and measuring a model's file for each choice."""

import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..building.factory import build
from ..data import Record
from ..evaluation.report import threshold_text
from ..evaluation.scoring import KINDS, evaluate
from ..export.model_files import write_model_file
from ..export.onnx_presets import apply_preset
from ..export.writer import Writer
from ..formats import backends, open_file, read_contract
from ..graph.contract import Contract
from ..graph.onnx_files import read_onnx, write_onnx
from ..inference.engine import Arrays, Engine, Options
from ..inference.onnx_copies import write_copy
from ..registry.labels import Labels
from ..registry.metadata import Metadata
from ..registry.presets import Preset
from ..registry.thresholds import changes_since_run, with_threshold
from ..resolving.resolve import ResolvedModel
from ..validation.probes import Probe, photos
from .search import Choice, Trial

MIN_PROPOSALS = 20


class Candidates:
    def __init__(self, model: ResolvedModel, calibration: list[Probe], folder: Path, threads: int | None) -> None:
        """`folder` holds the trials' files, which are not validated. The chosen one is exported anew."""
        self.model = model
        self.calibration = calibration
        self.folder = folder
        self.threads = threads
        self.thresholds: dict[Choice, float] = {}  # the best score threshold in each choice's latest trial

    def settings(self, choice: Choice) -> dict[str, Any]:
        """Return the settings in which a choice differs from the model."""
        spec = self.model.metadata.spec
        settings: dict[str, Any] = {}
        if choice.size != 1:
            old_min_size = spec.transform.min_size[-1]
            min_size = max(1, round(old_min_size * choice.size / 32)) * 32
            settings["min_size"] = min_size
            settings["max_size"] = round(spec.transform.max_size * min_size / old_min_size)
        if choice.proposals != 1:
            proposals = max(round(spec.rpn.post_nms_top_n_test * choice.proposals), MIN_PROPOSALS)
            settings["rpn_post_nms_top_n_test"] = min(proposals, spec.rpn.post_nms_top_n_test)
        if choice.skipped_levels:
            settings["skipped_levels"] = spec.neck.skipped_levels + choice.skipped_levels
        return settings

    def model_for(self, choice: Choice) -> ResolvedModel:
        """Return the model with a choice's settings, and with its trial's threshold if its run's no longer holds."""
        metadata = self.model.metadata.with_spec(self.model.metadata.spec.override(self.settings(choice)))
        if changes_since_run(metadata):
            metadata = with_threshold(metadata, self.thresholds.get(choice, Metadata.recommended_threshold))
        return replace(self.model, metadata=metadata)

    def engine(self, choice: Choice) -> Engine:
        """Open the graph that `Predictor` would run if the choice were exported."""
        if choice.precision == "bf16":
            model = build(self.model_for(choice))
            contract = Contract(model._metadata, Preset(precision="bf16"))
            Writer(model, backends()["torchscript"]).write(contract, self.folder / "bf16.pt")
            return open_file(self.folder / "bf16.pt", Options(threads=self.threads))
        path = self._onnx_file(choice)
        if choice.runtime != "openvino" and read_contract(path).benefits_from_cpu_graph:
            optimised = path.with_suffix(".cpu.onnx")
            write_copy(path, optimised, None, for_cpu=True)
            path = optimised
        return open_file(path, Options(choice.runtime, self.threads))

    def measure(self, choice: Choice, records: Sequence[Record], labels: Labels) -> Trial:
        """Measure a choice's AP and median time on these records, and remember its best score threshold."""
        (first,) = photos([records[0].source], 1, self.model.metadata.spec.transform)
        engine = _TimedEngine(self.engine(choice))
        engine.engine({"images": first.image[None]})  # warm up without timing, since the first call is slow
        with warnings.catch_warnings():  # what fewer proposals cost is the very thing that a trial measures
            warnings.filterwarnings("ignore", ".* is too crowded for")
            scores = evaluate(engine, records, labels)
        if threshold := scores["threshold"]["score"]:
            self.thresholds[choice] = float(threshold_text(threshold))
        kinds = [kind for kind in KINDS if kind in scores and scores[kind]["AP"] is not None]
        ap_by_kind = {kind: scores[kind]["AP"] for kind in kinds}
        return Trial(choice, float(np.median(engine.seconds)), ap_by_kind)

    def _onnx_file(self, choice: Choice) -> Path:
        """Return the path of a choice's ONNX file, writing it on first use. Other precisions start from fp32's."""
        path = self.folder / f"{choice.size}-{choice.proposals}-{choice.skipped_levels}-{choice.precision}.onnx"
        if path.exists():
            return path
        model = self.model_for(choice)
        if choice.precision != "fp32":
            proto, contract = read_onnx(self._onnx_file(choice._replace(precision="fp32")))
            contract = replace(contract, preset=replace(contract.preset, precision=choice.precision))
            write_onnx(apply_preset(proto, contract, self.calibration), contract, path)
        else:
            write_model_file(model, path, "onnx", is_draft=True)
        return path


class _TimedEngine:
    """An engine that records how long each image takes, without its decoding and scoring."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.contract = engine.contract
        self.seconds: list[float] = []

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> Arrays:
        start = time.perf_counter()
        outputs = self.engine(inputs)
        self.seconds.append((time.perf_counter() - start) / len(inputs["images"]))
        return outputs
