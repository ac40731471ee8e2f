"""Run a file on batches of probes, and pass each row's detections to a judge."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import first_line
from ..inference.engine import Arrays, Engine, detections_in_row, scalars
from ..inference.torch_engines import TorchFileEngine
from .drift import DriftJudge, changed_by_batch
from .inspection import output_faults
from .pairing import differences
from .probes import Probe
from .reference import Reference
from .report import Disagreement
from .stages import first_differing_stage
from .strict import StrictJudge
from .traces import eager_trace, objectness_in, onnx_trace, torch_file_trace

# A share of the detections. In a batch, fp32 sums may be added in another order, and quantisation magnifies that.
MAX_CHANGED_BY_BATCH = 0.05


class OpenFile:
    """A file under validation, and the thresholds that it runs with."""

    def __init__(self, path: Path, engine: Engine, thresholds: dict[str, float]) -> None:
        self.path = path
        self.engine = engine
        self.thresholds = thresholds
        self.overflow = np.zeros(0, np.int64)  # for each row of the last batch

    def inputs(self, batch: list[Probe]) -> Arrays:
        thresholds = scalars(self.thresholds) if self.engine.contract.preset.tunable else {}
        return {"images": np.stack([probe.image for probe in batch]), **thresholds}

    def run(self, batch: list[Probe]) -> list[Arrays]:
        """Return each row's detections. Raise Disagreement if the file fails to run or breaks the contract."""
        inputs = self.inputs(batch)
        where = f"for {batch[0]}, in a batch of {len(batch)},"
        try:
            outputs = self.engine(inputs)
        except Exception as error:  # the runtimes' errors share no other base
            raise Disagreement(f"{where} it does not run: {first_line(error)}", probe=str(batch[0])) from None
        for fault in output_faults(outputs, inputs["images"], self.engine.contract):
            raise Disagreement(f"{where} {fault}", probe=str(batch[0]), stage="the outputs")
        self.overflow = outputs.get("overflow", np.zeros(len(batch), np.int64))
        return [detections_in_row(outputs, row) for row in range(len(batch))]


class StrictTrial:
    """Compare an fp32 graph with the model, batch by batch."""

    def __init__(self, reference: Reference) -> None:
        self.reference = reference
        self.judge = StrictJudge(reference.outputs)
        self.log: list[dict[str, Any]] = []
        self.warnings: list[str] = []
        self.photo_detections = 0  # the model's, in all the photos so far

    def run(self, file: OpenFile, batches: list[list[Probe]]) -> None:
        # The rows of a fixed batch may repeat an image and yet differ, so each counts.
        photos = [probe for batch in batches for probe in batch if probe.is_photo]
        expected = [self.reference(probe, file.thresholds) for probe in photos]
        new_detections = sum(len(detections["scores"]) for detections in expected)
        self.photo_detections = self.judge.totals["detections"] + new_detections
        for batch in batches:
            rows = file.run(batch)
            for row, probe in enumerate(batch):
                # A fixed batch repeats its images. A row that also repeats the result has been judged.
                earlier_results = [rows[earlier] for earlier in range(row) if batch[earlier] is probe]
                if any(_are_identical(result, rows[row]) for result in earlier_results):
                    continue
                self._judge_row(file, batch, row, rows[row])
            counts = [len(actual["scores"]) for actual in rows]
            self.log.append({"pictures": [str(probe) for probe in batch], "detections": counts, **file.thresholds})

    def _judge_row(self, file: OpenFile, batch: list[Probe], row: int, actual: Arrays) -> None:
        """Judge one image's detections. Blame a failure on an edge file's NMS bounds, or else on a model's stage."""
        probe = batch[row]
        expected = self.reference(probe, file.thresholds)
        overflow_text = ""
        if overflow := int(file.overflow[row]):
            overflow_text = file.engine.contract.exceeded_bounds(overflow)
            if not probe.is_photo and any(differences(actual, expected, self.reference.outputs)):
                # In a flat image, equal boxes form a chain as long as the image is wide. The file has said so.
                self.warnings.append(f"The file flags {probe} in its output `overflow`, and differs there.")
                return
            if probe.is_photo:
                self.warnings.append(f"For {probe}, {overflow_text}.")
        perturbed = cache(partial(self._perturbed, file, batch, row, actual))
        try:
            self.judge.add(probe, actual, expected, perturbed, self.photo_detections)
        except Disagreement as error:
            if overflow_text:
                raise Disagreement(f"{error}. {overflow_text}", **error.facts, stage="the bounds of NMS") from None
            raise self._with_first_differing_stage(error, file, batch, row) from None

    def _perturbed(self, file: OpenFile, batch: list[Probe], row: int, actual: Arrays, number: int) -> Arrays:
        """Return the model's result under a perturbation: 0 breaks ties as the file did, and the others add noise."""
        if number:
            return self.reference(batch[row], file.thresholds, number - 1)
        objectness = []
        with suppress(Exception):  # the file may be too broken to look into
            levels = objectness_in(file.path, file.engine, file.inputs(batch))
            objectness = [level[row] for level in levels]
        return self.reference.with_ties_like(batch[row], file.thresholds, actual, objectness)

    def _with_first_differing_stage(
        self, error: Disagreement, file: OpenFile, batch: list[Probe], row: int
    ) -> Disagreement:
        text = str(error)
        facts = error.facts | {"row": row}
        if len(batch) > 1:
            text = f"in row {row} of a batch of {len(batch)}, {text}"
        with suppress(Exception):  # the file has failed anyway, and may be too broken to look into
            if isinstance(file.engine, TorchFileEngine):
                actual = torch_file_trace(file.engine, file.inputs(batch))
            else:
                actual = onnx_trace(file.path, file.inputs(batch), self.reference.model.roi_heads.box_roi_pool)
            inputs = {"images": batch[row].image[None], **scalars(file.thresholds)}
            expected = eager_trace(self.reference.engine, inputs)
            spec = file.engine.contract.metadata.spec
            stage = first_differing_stage(actual, row, expected, spec, error.facts["output"])
            text += f". The first stage that differs is {stage.name}: {stage.evidence}"
            facts |= {"stage": stage.name, "evidence": stage.evidence}
        return Disagreement(text, **facts)


def judge_reduced_precision(file: OpenFile, reference: Reference, batches: Iterable[list[Probe]]) -> dict[str, Any]:
    """Judge a file in its reduced precision: its drift and bias, and whether a result depends on its batch."""
    preset = file.engine.contract.preset
    judge = DriftJudge(preset.precision, reference.outputs)
    compared = 0
    changes: Counter[Probe] = Counter()
    for batch in batches:
        rows = file.run(batch)
        for probe in dict.fromkeys(batch):
            probe_rows = [actual for row_probe, actual in zip(batch, rows, strict=True) if row_probe is probe]
            if probe.is_photo:
                judge.add(probe_rows[0], reference(probe, file.thresholds))
            if len(probe_rows) == len(batch):  # the batch holds no other image
                alone = probe_rows.pop(0)
            else:
                alone = file.run([probe for _ in range(preset.batch or 1)])[0]
            for actual in probe_rows:
                compared += len(alone["scores"])
                changes[probe] += changed_by_batch(actual, alone, reference.outputs)
    changed = changes.total()
    if changed > MAX_CHANGED_BY_BATCH * compared:
        most_changed, _ = changes.most_common(1)[0]
        worst = str(most_changed)
        text = f"an image's result depends on its batch: {changed} of {compared} detections change, most for {worst}"
        raise Disagreement(text, stage="rounding", probe=worst)
    return judge.verdict() | {"changed_by_batch": {"compared": compared, "changed": changed}}


def _are_identical(first: Arrays, second: Arrays) -> bool:
    return all(np.array_equal(first[name], second[name]) for name in first)
