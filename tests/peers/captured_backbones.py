"""A model's backbone and neck alone as an ONNX graph, by the steps of `capture_onnx`, in a fraction of its time."""

import copy

import numpy as np
import onnxruntime
import torch
from onnxscript import optimizer

from zoo.export.onnx_capture import MAX_FOLDED_SIZE, strip_debug_info
from zoo.export.opsets import convert_opset
from zoo.formats.onnx import EDGE_OPSET
from zoo.graph.edge import rewrite_for_edge
from zoo.graph.opencv import rewrite_for_opencv
from zoo.inference.runtimes.opencv import import_opencv
from zoo.library_warnings import quiet
from zoo.nn.folding import fold_norms
from zoo.registry.presets import NATIVE_OPSET


class Features(torch.nn.Module):
    """The part of a model that turns normalised images into the list of its levels."""

    def __init__(self, model):
        super().__init__()
        self.transform, self.backbone = model.transform, model.backbone
        self.eval()

    def forward(self, images):
        return list(self.backbone(self.transform.pad(images, images.size(2), images.size(3))).values())


def capture_features(model, example, is_dynamic=False, is_edge=False):
    features = Features(copy.deepcopy(model).requires_grad_(False))
    fold_norms(features)
    axes = dict.fromkeys((0, 2, 3) if is_dynamic else (), torch.export.Dim.DYNAMIC)
    options = {"input_names": ["images"], "dynamic_shapes": (axes,), "opset_version": NATIVE_OPSET}
    with quiet():
        exported = torch.onnx.export(features, (example,), **options, optimize=not is_edge, verbose=False)
    if is_edge:
        optimizer.optimize(exported.model, input_size_limit=MAX_FOLDED_SIZE, output_size_limit=MAX_FOLDED_SIZE)
    proto = exported.model_proto
    rewrite_for_opencv(proto.graph)
    if is_edge:
        rewrite_for_edge(proto, largest_output=0)
    strip_debug_info(proto.graph)
    return convert_opset(proto, EDGE_OPSET if is_edge else NATIVE_OPSET)


def in_onnx_runtime(proto, images):
    return onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"images": images.numpy()})


def in_opencv(proto, images):
    net = import_opencv().dnn.readNetFromONNX(np.frombuffer(proto.SerializeToString(), np.uint8))
    net.setInput(images.numpy(), "images")
    return [level.copy() for level in net.forward([port.name for port in proto.graph.output])]


@torch.no_grad()
def assert_same_features(found, model, images):
    expected = Features(model)(images)
    assert all(level.std() > 0.1 for level in expected)
    torch.testing.assert_close([torch.from_numpy(level) for level in found], expected, atol=1e-3, rtol=0)
