"""ONNX graphs of the mini model with both heads, shared between tests."""

from dataclasses import replace
from functools import cache

import numpy as np
import onnx
from onnx import helper, numpy_helper
from support import mini_file

from zoo.export.onnx_presets import apply_preset
from zoo.export.preset_choice import resolve_preset
from zoo.graph.contract import Contract
from zoo.graph.onnx_files import read_onnx, write_onnx
from zoo.validation.probes import photos

PRESETS = {
    "dynamic": {},
    "dynamic-size": {},
    "dynamic-batch": {"size": (240, 320)},
    "static": {"size": (240, 320), "batch": 2},
}


def small_graph(preset="dynamic", precision="fp32", samples=None, **choices):
    """A graph and its contract, which the caller may change."""
    if samples is None and not choices:
        content, contract = _cached(preset, precision)
    else:
        content, contract = _converted(preset, precision, samples, **choices)
    return onnx.load_model_from_string(content), contract


def saved(proto, contract, folder):
    write_onnx(proto, contract, folder / "model.onnx")
    return folder / "model.onnx"


def set_constant(proto, name, value):
    tensor = next(each for each in proto.graph.initializer if each.name == name)
    tensor.CopyFrom(numpy_helper.from_array(np.asarray(value, numpy_helper.to_array(tensor).dtype), name))


def _converted(preset, precision, samples=None, **choices):
    proto, contract = _declared(preset)
    contract = replace(contract, preset=replace(contract.preset, precision=precision, **choices))
    proto = apply_preset(proto, contract, photos(samples, 64))
    return proto.SerializeToString(), contract


_cached = cache(_converted)


def _declared(preset):
    """Return the graph for any size, with the inputs and outputs that a preset declares."""
    proto, filled = read_onnx(mini_file())
    contract = Contract(filled.metadata, resolve_preset(preset, filled.metadata.spec, "onnx", **PRESETS[preset]))
    for port in (*proto.graph.input, *proto.graph.output):
        shape = contract.declared_signature()[port.name][1]
        port.type.CopyFrom(helper.make_tensor_type_proto(port.type.tensor_type.elem_type, shape))
    return proto, contract
