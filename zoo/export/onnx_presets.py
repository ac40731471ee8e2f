"""Write a model's ONNX graph in the precision, target and opset of a preset."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from ..graph.contract import Contract
from ..graph.cpu.rewrite import rewrite_for_cpu
from ..graph.onnx_files import read_onnx, write_onnx
from ..graph.template_index import template_for
from ..graph.templates import layout_for
from ..graph.tensorrt import rewrite_for_tensorrt
from ..nn.rcnn import RCNN
from ..registry.presets import NATIVE_OPSET, Preset
from ..validation.probes import Probe
from .fp16 import to_fp16
from .from_template import write_from_template
from .opsets import convert_opset


def write_model_as_onnx(
    model: RCNN, contract: Contract, path: Path, images: list[Probe], is_edited: bool = False
) -> list[np.ndarray] | None:
    """Write the ONNX file. For a reduced precision, return the fp32 weights that it was made from."""
    proto = None if is_edited else _from_template(model, contract, path)
    if proto is None:
        from .onnx_capture import capture_onnx

        proto = capture_onnx(model, contract)
    exact_weights = None if contract.preset.precision == "fp32" else weights_of(proto)
    write_onnx(apply_preset(proto, contract, images), contract, path)
    return exact_weights


def _from_template(model: RCNN, contract: Contract, scratch: Path) -> onnx.ModelProto | None:
    """Build the graph from a bundled template, in a tenth of a capture's time. Return None if no template fits.

    The graph is written to the file `scratch` and read back.
    """
    preset = contract.preset
    template = template_for(contract.metadata.spec)
    # Precision, opset and target are applied afterwards. Any other option changes the captured graph.
    as_captured = replace(preset, name=Preset.name, precision="fp32", opset=None, target=None)
    if template is None or preset.is_edge or as_captured != Preset():
        return None
    proto = onnx.load_model_from_string(template.content())
    layout = layout_for(proto, contract.metadata.spec)
    write_from_template(proto, layout, model.state_dict(), contract, scratch)
    return read_onnx(scratch)[0]


def apply_preset(proto: onnx.ModelProto, contract: Contract, images: list[Probe]) -> onnx.ModelProto:
    """Convert a captured graph to the preset's precision, target and opset. `images` calibrate int8."""
    preset = contract.preset
    if preset.precision == "fp16":
        to_fp16(proto.graph, contract.metadata.spec)
    elif preset.precision == "int8":
        from .int8 import to_int8

        proto = to_int8(proto, contract, images)
    if preset.target == "cpu":
        rewrite_for_cpu(proto.graph, contract.metadata.spec)
    elif preset.target == "tensorrt":
        rewrite_for_tensorrt(proto)
    return convert_opset(proto, preset.opset or NATIVE_OPSET)


def weights_of(proto: onnx.ModelProto) -> list[np.ndarray]:
    return [numpy_helper.to_array(tensor) for tensor in proto.graph.initializer]
