"""Writing a model in any one of the formats, before it is validated."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from ..errors import ZooError, first_line
from ..graph.contract import Contract
from ..graph.onnx_files import read_onnx, write_onnx
from ..live_models.edit import Edit
from ..nn.rcnn import RCNN
from ..registry.presets import EDGE_FORMATS
from ..validation.probes import Probe
from . import programs
from .converters import Converter
from .culprits import culprit_of


@dataclass
class Writer:
    model: RCNN
    edit: Edit | None  # the first thing in which the model differs from its settings
    format: str
    probes: list[Probe]  # to calibrate on
    exact_weights: list[np.ndarray] | None = field(default=None, init=False)  # of an ONNX file, before rounding

    @cached_property
    def converter(self) -> Converter:
        return Converter(self.model)

    def write(self, contract: Contract, path: Path) -> None:
        try:
            if self.format == "onnx":
                from .onnx_presets import write_model_as_onnx

                self.exact_weights = write_model_as_onnx(self.model, contract, path, self.probes, bool(self.edit))
            elif self.format in EDGE_FORMATS:
                self.converter.write(contract, path)
            else:
                write = programs.write_pt2 if self.format == "pt2" else programs.write_torchscript
                write(self.model, contract, path)
        except (ZooError, OSError):
            raise
        except Exception as error:  # the exporters' errors share no other base
            cause = f"The model is edited: {self.edit}. " if self.edit else ""
            cause += culprit_of(error, self.model)
            who = EDGE_FORMATS.get(self.format, "torch")
            said = first_line(error.__cause__ or error)
            raise ZooError(f"{who} cannot capture this model as {self.format}. {cause}It says: {said}") from error

    def replace_description(self, contract: Contract, path: Path) -> None:
        if self.format == "onnx":
            write_onnx(read_onnx(path)[0], contract, path)
        elif self.format in EDGE_FORMATS:
            self.converter.write(contract, path)
        else:
            programs.replace_description(path, contract)
