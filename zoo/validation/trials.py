"""Running a file on batches of probes, and handing each row to a judge."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import first_line
from ..inference.engine import Arrays, Engine, detections_in_row, scalars
from ..inference.torch_engines import Program
from .drift import DriftJudge, changed_by_batch
from .inspection import output_faults
from .pairing import differences
from .probes import Probe
from .reference import Reference
from .report import Disagreement
from .stages import first_differing_stage
from .strict import StrictJudge
from .traces import eager_trace, objectness_in, onnx_trace, program_trace

# Of the detections. Sums in float32 may be added in another order in a batch, and rounding then magnifies that.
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
        """Gives each row's detections, from outputs that keep the contract."""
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
    """A float32 graph against the model."""

    def __init__(self, reference: Reference) -> None:
        self.reference = reference
        self.judge = StrictJudge(reference.outputs)
        self.log: list[dict[str, Any]] = []
        self.warnings: list[str] = []
        self.room = 0  # the detections in all the photos

    def run(self, file: OpenFile, batches: list[list[Probe]]) -> None:
        # The rows of a fixed batch may repeat an image and yet differ, so each counts.
        photos = [probe for batch in batches for probe in batch if probe.is_photo]
        expected = sum(len(self.reference(probe, file.thresholds)["scores"]) for probe in photos)
        self.room = self.judge.totals["detections"] + expected
        for batch in batches:
            rows = file.run(batch)
            for row, probe in enumerate(batch):
                # A fixed batch repeats its images. A row that also repeats the result has been judged.
                if any(batch[earlier] is probe and _same(rows[earlier], rows[row]) for earlier in range(row)):
                    continue
                self._judge_row(file, batch, row, rows[row])
            counts = [len(found["scores"]) for found in rows]
            self.log.append({"pictures": [str(probe) for probe in batch], "detections": counts, **file.thresholds})

    def _judge_row(self, file: OpenFile, batch: list[Probe], row: int, found: Arrays) -> None:
        probe = batch[row]
        expected = self.reference(probe, file.thresholds)
        passed_bounds = ""
        if overflow := int(file.overflow[row]):
            passed_bounds = file.engine.contract.passed_bounds(overflow)
            if not probe.is_photo and any(differences(found, expected, self.reference.outputs)):
                # In a flat image, equal boxes form a chain as long as the image is wide. The file has said so.
                self.warnings.append(f"The file flags {probe} in its output `overflow`, and differs there.")
                return
            if probe.is_photo:
                self.warnings.append(f"For {probe}, {passed_bounds}.")
        try:
            self.judge.add(probe, found, expected, cache(partial(self._nudged, file, batch, row, found)), self.room)
        except Disagreement as error:
            if passed_bounds:
                raise Disagreement(f"{error}. {passed_bounds}", **error.facts, stage="the bounds of NMS") from None
            raise self._explained(error, file, batch, row) from None

    def _nudged(self, file: OpenFile, batch: list[Probe], row: int, found: Arrays, number: int) -> Arrays:
        if number:
            return self.reference(batch[row], file.thresholds, number - 1)
        objectness = []
        with suppress(Exception):  # the file may be too broken to look into
            objectness = [level[row] for level in objectness_in(file.path, file.engine, file.inputs(batch))]
        return self.reference.with_ties_like(batch[row], file.thresholds, found, objectness)

    def _explained(self, error: Disagreement, file: OpenFile, batch: list[Probe], row: int) -> Disagreement:
        text = str(error)
        facts = error.facts | {"row": row}
        if len(batch) > 1:
            text = f"in row {row} of a batch of {len(batch)}, {text}"
        with suppress(Exception):  # the file has failed anyway, and may be too broken to look into
            if isinstance(file.engine, Program):
                found = program_trace(file.engine, file.inputs(batch))
            else:
                pooler: Any = self.reference.model.roi_heads.box_roi_pool
                found = onnx_trace(file.path, file.inputs(batch), pooler.strides)
            inputs = {"images": batch[row].image[None], **scalars(file.thresholds)}
            expected = eager_trace(self.reference.engine, inputs)
            stage = first_differing_stage(found, row, expected, file.engine.contract.card.spec, error.facts["output"])
            text += f". The first stage that differs is {stage.name}: {stage.evidence}"
            facts |= {"stage": stage.name, "evidence": stage.evidence}
        return Disagreement(text, **facts)


def judge_rounding(file: OpenFile, reference: Reference, batches: Iterable[list[Probe]]) -> dict[str, Any]:
    """Judges an fp16 or int8 file as it is: its drift and bias, and whether a result depends on its batch."""
    preset = file.engine.contract.preset
    judge = DriftJudge(preset.precision, reference.outputs)
    compared = 0
    changes: Counter[Probe] = Counter()
    for batch in batches:
        rows = file.run(batch)
        for probe in dict.fromkeys(batch):
            own_rows = [found for each, found in zip(batch, rows, strict=True) if each is probe]
            if probe.is_photo:
                judge.add(own_rows[0], reference(probe, file.thresholds))
            if len(own_rows) == len(batch):
                alone = own_rows.pop(0)
            else:
                alone = file.run([probe for _ in range(preset.batch or 1)])[0]
            for found in own_rows:
                compared += len(alone["scores"])
                changes[probe] += changed_by_batch(found, alone, reference.outputs)
    changed = changes.total()
    if changed > MAX_CHANGED_BY_BATCH * compared:
        worst = str(changes.most_common(1)[0][0])
        text = f"an image's result depends on its batch: {changed} of {compared} detections change, most for {worst}"
        raise Disagreement(text, stage="rounding", probe=worst)
    return judge.verdict() | {"changed_by_batch": {"compared": compared, "changed": changed}}


def _same(first: Arrays, second: Arrays) -> bool:
    return all(np.array_equal(first[name], second[name]) for name in first)
