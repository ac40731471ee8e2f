"""ONNX files of the lite model with both heads at a small size, shared between tests."""

from dataclasses import replace
from functools import cache

import numpy as np
import onnx
from onnx import numpy_helper
from support import BOTH, SMALL, small

from zoo.api.model_files import catalogue_file
from zoo.export.onnx_capture import apply_preset, capture_onnx
from zoo.formats.contract import Contract
from zoo.formats.onnx_files import read_onnx, write_onnx
from zoo.registry.presets import resolve_preset
from zoo.validation.probes import photos

PRESETS = {
    "dynamic": {},
    "dynamic-size": {},
    "dynamic-batch": {"size": (240, 320)},
    "static": {"size": (240, 320), "batch": 4},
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
    content, contract = _captured(preset)
    contract = replace(contract, preset=replace(contract.preset, precision=precision, **choices))
    proto = apply_preset(onnx.load_model_from_string(content), contract, photos(samples, 64))
    return proto.SerializeToString(), contract


_cached = cache(_converted)


@cache
def _captured(preset):
    card = small("maskkeypoint")._card
    contract = Contract(card, resolve_preset(preset, card.spec, "onnx", **PRESETS[preset]))
    if preset != "dynamic":
        return capture_onnx(small("maskkeypoint"), contract).SerializeToString(), contract
    return small_bundled_graph(BOTH).SerializeToString(), contract


def small_bundled_graph(name):
    """Half a minute less than a capture: the bundled graph, with its two sizes changed."""
    proto, bundled = read_onnx(catalogue_file(name, "onnx"))
    sizes = {bundled.card.spec.min_size[-1]: SMALL["min_size"], bundled.card.spec.max_size: SMALL["max_size"]}
    for tensor in proto.graph.initializer:
        if not tensor.dims and tensor.data_type == onnx.TensorProto.INT64:
            value = numpy_helper.to_array(tensor).item()
            set_constant(proto, tensor.name, sizes.get(value, value))
    return proto
