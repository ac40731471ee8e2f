"""Graphs for the examples whose model is the lite one with other widths or bands, without a minute's capture.

The lite template has the same nodes, and only the scaling of the bands is captured. The export then validates the file
against its model, as it does any other.
"""

from dataclasses import replace

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from support import BOTH

from zoo.export.from_template import write_from_template
from zoo.export.onnx_presets import _from_template
from zoo.graph.onnx_files import read_onnx
from zoo.graph.template_index import template_for
from zoo.graph.template_settings import fixed_settings
from zoo.graph.templates import layout_for
from zoo.library_warnings import quiet
from zoo.registry.catalogue import find_spec
from zoo.registry.presets import NATIVE_OPSET, Preset

LITE_SPEC = find_spec(BOTH)
WIDTHS = {"fpn_channels", "box_fcs"}
BANDS = {"in_channels", "band_ranges", "channel_bands", "image_bands", "pixel_type", "no_data"}


def from_any_template(model, contract, scratch):
    """Stand in for `_from_template`. Return None for a graph that must be captured."""
    if not _is_lite_with_other_widths_or_bands(contract):
        return _from_template(model, contract, scratch)
    spec = contract.metadata.spec
    proto = onnx.load_model_from_string(template_for(LITE_SPEC).content())
    _resize_constants(proto.graph, spec)
    write_from_template(proto, layout_for(proto, spec), model.state_dict(), contract, scratch)
    proto, _ = read_onnx(scratch)
    if spec.transform.band_ranges:
        _insert_band_scaling(proto.graph, model)
    return proto


def _is_lite_with_other_widths_or_bands(contract):
    spec = contract.metadata.spec
    has_default_preset = replace(contract.preset, name=Preset.name, opset=None) == Preset()
    if not has_default_preset or not set(spec.heads) <= set(LITE_SPEC.heads):
        return False
    own, lite = fixed_settings(spec, spec.heads), fixed_settings(LITE_SPEC, spec.heads)
    differing = {key for key in own if own[key] != lite.get(key)}
    return bool(differing) and differing <= WIDTHS | BANDS and len(own["box_fcs"]) == len(lite["box_fcs"])


def _resize_constants(graph, spec):
    """Fit the mean and the deviation to the input's channels, and the box head's flattening to the pyramid's."""
    cells = spec.to_dict()["box_pool_size"] ** 2
    for tensor in graph.initializer:
        if tensor.dims == [3, 1, 1]:
            values = np.zeros((spec.transform.in_channels, 1, 1), np.float32)  # which the template then fills
        elif numpy_helper.to_array(tensor).tolist() == [-1, cells * LITE_SPEC.neck.channels]:
            values = np.array([-1, cells * spec.neck.channels], np.int64)
        else:
            continue
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))


class ScaledTo255(torch.nn.Sequential):
    """The template normalises pixels from 0 to 255."""

    def forward(self, images):
        return 255 * super().forward(images)


def _insert_band_scaling(graph, model):
    """Capture the scaling for any batch and size, and insert it where the graph has put the channels first."""
    with quiet():
        captured = torch.onnx.export(
            ScaledTo255(model.transform.band_scaling).eval(),
            (torch.zeros(2, model._metadata.spec.transform.image_bands, 30, 41),),
            dynamic_shapes=(dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC),),
            opset_version=NATIVE_OPSET,
            verbose=False,
        )
    scaling = onnx.compose.add_prefix(captured.model_proto, "bands.").graph
    place, transpose = next(each for each in enumerate(graph.node) if each[1].op_type == "Transpose")
    scaling.node[-1].output[0], transpose.output[0] = transpose.output[0], scaling.input[0].name
    for node in reversed(scaling.node):
        graph.node.insert(place + 1, node)
    graph.initializer.extend(scaling.initializer)
