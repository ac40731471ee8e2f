"""Running a written file against the eager model."""

import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from onnx import numpy_helper

from ..catalogue.formats import format_of
from ..errors import first_line
from ..nn.rcnn import RCNN
from ..opening import open_engine
from ..runtime.engines import Arrays, Engine, Options, read_onnx
from .agreement import one_picture
from .cases import Case, batches, crops, one_by_one, photos
from .engines import Eager, Program
from .inspection import graph_faults, graph_warnings, output_faults
from .judges import Disagreement, Lenient, Strict

MOST_PHOTOS, MOST_LOW_PRECISION_PHOTOS = 5, 16
# Disturbances that no picture can hold: noise in grey levels, and a shift of the thresholds, each in both directions.
NUDGES = [(sign * noise, sign * 1e-5) for noise in (0.01, 0.02, 0.03, 0.04) for sign in (1, -1)]
# In a blank picture a whole row of boxes can tie, and eager may need dozens of tries to pick the same as the file.
FLAT_TURNS = 128
OTHER_THRESHOLDS = {"score_threshold": 0.02, "nms_threshold": 0.3}


def validate(path: Path, model: RCNN, samples: Any = None, runtime: str | None = None) -> dict[str, Any]:
    """The report on a file that agrees with `model`, which is on the CPU in eval mode. Else raises Disagreement."""
    warnings: list[str] = []
    if (format := format_of(path)) == "onnx":
        proto, contract = read_onnx(path)
        for fault in graph_faults(proto, contract):
            raise Disagreement(fault)
        warnings += graph_warnings(proto)
        del proto
    engine = open_engine(path, Options(runtime))
    trial = _Trial(engine, model, samples)
    if not trial.finds_anything():
        with tempfile.TemporaryDirectory() as folder:
            trial.engine = _without_score_threshold(engine, path, Path(folder), runtime)
            trial.thresholds["score_threshold"] = 0.0
            if not trial.finds_anything():
                raise Disagreement("the model finds nothing in the photos at any threshold, so nothing can be compared")
        warnings.append(
            "The model finds nothing in these photos, so a copy that differs only in its score threshold, 0, was "
            "compared too. Samples of your own pictures make a better test."
        )
    report = {"passed": True, "runtime": (runtime or "onnxruntime") if format == "onnx" else format}
    return report | trial.judge.verdict() | {"batches": trial.log, "warnings": warnings}


class _Trial:
    def __init__(self, engine: Engine, model: RCNN, samples: Any) -> None:
        self.engine, self.eager, self.thresholds = engine, Eager(model), engine.contract.thresholds
        self.preset = engine.contract.preset
        self.exact = self.preset.precision == "fp32"
        self.judge = Strict() if self.exact else Lenient(self.preset.precision)
        self.photos = photos(samples, MOST_PHOTOS if self.exact else MOST_LOW_PRECISION_PHOTOS)
        self.log: list[dict[str, Any]] = []

    def finds_anything(self) -> bool:
        count = self._run(batches(self.photos, self.preset), self.thresholds)
        count += self._run(one_by_one(self.photos[MOST_PHOTOS:], self.preset), self.thresholds)
        if not self.exact:  # in a mean over a few photos, one box that swaps with its rival would decide
            missing = MOST_LOW_PRECISION_PHOTOS - max(len(self.photos), MOST_PHOTOS)
            count += self._run(one_by_one(list(crops(self.photos, missing)), self.preset), self.thresholds)
        if self.preset.tunable:
            self._run(one_by_one(self.photos[:1], self.preset), OTHER_THRESHOLDS)
        return count > 0

    def _run(self, every: Iterable[list[Case]], thresholds: dict[str, float]) -> int:
        """Gives the number of eager's detections in the photos."""
        count = 0
        for batch in every:
            images, where = np.stack([case.image for case in batch]), f"for {batch[0]}, in a batch of {len(batch)},"
            try:
                outputs = self.engine({"images": images} | (_scalars(thresholds) if self.preset.tunable else {}))
            except Exception as error:  # the runtimes' errors share no other base
                raise Disagreement(f"{where} it does not run: {first_line(error)}") from None
            for fault in output_faults(outputs, images, self.engine.contract):
                raise Disagreement(f"{where} {fault}")
            for case, row in {case: row for row, case in enumerate(batch)}.items():
                expected = self._expected(case.image, thresholds)
                self.judge.add(case, one_picture(outputs, row), expected, partial(self._nudged, case, thresholds))
                count += len(expected["scores"]) * case.is_photo
            found = outputs["num_detections"].tolist()
            self.log.append({"pictures": [str(case) for case in batch], "detections": found, **thresholds})
        return count

    def _expected(self, image: np.ndarray, thresholds: dict[str, float]) -> Arrays:
        return one_picture(self.eager({"images": image[None], **_scalars(thresholds)}), 0)

    def _nudged(self, case: Case, thresholds: dict[str, float], turn: int) -> Arrays | None:
        if turn >= (len(NUDGES) if case.is_photo else FLAT_TURNS):
            return None
        size, shift = NUDGES[turn % len(NUDGES)]
        noise = np.random.default_rng(turn // 2).standard_normal(case.image.shape, np.float32)
        return self._expected(case.image + size * noise, {key: value + shift for key, value in thresholds.items()})


def _scalars(thresholds: dict[str, float]) -> Arrays:
    return {name: np.array(value, np.float32) for name, value in thresholds.items()}


def _without_score_threshold(engine: Engine, path: Path, folder: Path, runtime: str | None) -> Engine:
    if engine.contract.preset.tunable:
        return engine
    if isinstance(engine, Program):
        engine.module.score_threshold.zero_()
        return engine
    proto = read_onnx(path)[0]
    for tensor in proto.graph.initializer:
        if tensor.name == "score_threshold":
            tensor.CopyFrom(numpy_helper.from_array(np.zeros((), np.float32), tensor.name))
    (folder / path.name).write_bytes(proto.SerializeToString())
    return open_engine(folder / path.name, Options(runtime))
