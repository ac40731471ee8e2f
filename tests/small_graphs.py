"""ONNX files of the lite model with both heads at a small size, shared between tests."""

import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from sharing import capture_once
from support import SMALL, small

from zoo.export.filling import write_filled
from zoo.export.onnx_presets import apply_preset
from zoo.export.preset_choice import resolve_preset
from zoo.graph.contract import Contract
from zoo.graph.onnx_files import read_onnx, write_onnx
from zoo.resolving.resolve import resolve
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
    content, contract = _captured(preset)
    contract = replace(contract, preset=replace(contract.preset, precision=precision, **choices))
    proto = apply_preset(onnx.load_model_from_string(content), contract, photos(samples, 64))
    return proto.SerializeToString(), contract


_cached = cache(_converted)


@cache
def _captured(preset):
    card = small("maskkeypoint")._card
    contract = Contract(card, resolve_preset(preset, card.spec, "onnx", **PRESETS[preset]))
    return capture_once(small("maskkeypoint"), contract).SerializeToString(), contract


def small_bundled_graph(name):
    """Half a minute less than a capture."""
    with tempfile.TemporaryDirectory() as folder:
        write_filled(resolve(name, **SMALL), Path(folder, "a.onnx"))
        return read_onnx(Path(folder, "a.onnx"))[0]
