"""Opening a file to validate it, and copies of it that differ in one respect: precision, or the score threshold."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..checkpoints.headers import PROGRAMS, format_of
from ..errors import ZooError
from ..graph.contract import Contract
from ..graph.onnx_files import read_onnx
from ..inference.engine import Engine, Options
from ..inference.onnx_copies import write_copy
from ..inference.runtimes import open_file
from ..inference.torch_engines import Program
from ..nn.folding import fold_norms
from ..nn.rcnn import RCNN
from .fp32_graph import restore_fp32
from .trials import OpenFile

Convert = Callable[[Contract, Path], None]


@dataclass(frozen=True)
class Copies:
    model: RCNN
    runtime: str | None
    exact_weights: Sequence[np.ndarray] | None  # from which an ONNX file's lower precision was made
    convert: Convert | None  # writes a copy in a format that cannot be edited, such as .tflite

    def open(self, path: Path) -> OpenFile:
        engine = self._engine(path)
        return OpenFile(path, engine, engine.contract.thresholds)

    def in_fp32(self, file: OpenFile, folder: Path) -> OpenFile:
        contract = file.engine.contract
        path = folder / f"restored{file.path.suffix}"
        if contract.runtime or isinstance(file.engine, Program):
            return self._converted(replace(contract, preset=replace(contract.preset, precision="fp32")), path)
        proto = read_onnx(file.path)[0]
        restore_fp32(proto, self.exact_weights or _folded_weights(self.model))
        path.write_bytes(proto.SerializeToString())
        return self.open(path)

    def without_score_threshold(self, file: OpenFile, folder: Path) -> OpenFile:
        contract = file.engine.contract
        thresholds = file.thresholds | {"score_threshold": 0.0}
        if contract.preset.tunable:
            return OpenFile(file.path, file.engine, thresholds)
        if isinstance(file.engine, Program):
            program = Program(file.path, Options())
            program.module.score_threshold.zero_()
            return OpenFile(file.path, program, thresholds)
        path = folder / f"unthresholded_{file.path.name}"
        if contract.runtime:
            card = contract.card.with_spec(contract.card.spec.override({"box_score_thresh": 0.0}))
            return self._converted(replace(contract, card=card), path)
        write_copy(file.path, path, 0.0, for_cpu=False)
        return OpenFile(path, self._engine(path), thresholds)

    def _converted(self, contract: Contract, path: Path) -> OpenFile:
        assert self.convert is not None
        self.convert(contract, path)
        return self.open(path)

    def _engine(self, path: Path) -> Engine:
        format = format_of(path)
        if format in PROGRAMS:
            if self.runtime:
                raise ZooError("A runtime is for ONNX files.")
            return Program(path, Options())
        if format != "onnx" or self.runtime not in (None, "onnxruntime"):
            return open_file(path, Options(self.runtime))
        import onnxruntime

        settings = onnxruntime.SessionOptions()
        settings.enable_mem_pattern = False
        # Its threads would go on spinning after a run, while the eager model needs the cores.
        settings.add_session_config_entry("session.force_spinning_stop", "1")
        return open_file(path, Options(session_options=settings))


def _folded_weights(model: RCNN) -> list[np.ndarray]:
    folded = copy.deepcopy(model)
    fold_norms(folded)
    return [value.numpy() for value in folded.state_dict().values()]
