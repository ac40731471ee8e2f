"""Computes a saved .mlpackage operator by operator, where Core ML itself cannot run.

This shows that the converter kept the graph's meaning, by coremltools' own definitions of the operators.
It says nothing of Apple's kernels.
"""

import coremltools
import numpy as np
import torch
import torch.nn.functional as F
from coremltools.converters.mil.frontend.milproto.load import load


def padded(x, pad, pad_type, value=0.0):
    assert pad_type in ("custom", "valid")
    return F.pad(x, [*pad[2:], *pad[:2]], value=value)


def conv(x, weight, strides, pad_type, pad, dilations, groups, bias=None):
    return F.conv2d(
        padded(x, pad.tolist(), pad_type), weight, bias, strides.tolist(), 0, dilations.tolist(), int(groups)
    )


def conv_transpose(x, weight, strides, pad, bias=None, **_):
    return F.conv_transpose2d(x, weight, bias, strides.tolist(), pad[::2].tolist())


def max_pool(x, kernel_sizes, strides, pad_type, pad, ceil_mode):
    x = padded(x, pad.tolist(), pad_type, -np.inf)
    return F.max_pool2d(x, kernel_sizes.tolist(), strides.tolist(), ceil_mode=bool(ceil_mode))


def upsample(mode):
    def run(x, scale_factor_height, scale_factor_width, align_corners=False, half_pixel_centers=True):
        assert not align_corners and half_pixel_centers
        size = [int(x.size(2) * float(scale_factor_height)), int(x.size(3) * float(scale_factor_width))]
        return F.interpolate(x, size, mode=mode)

    return run


def topk(x, k, axis, ascending, **_):
    """Ties go to the later index, since Core ML promises no order."""
    values, index = x.flip(int(axis)).sort(dim=int(axis), descending=not ascending, stable=True)
    return values[:, : int(k)], (x.size(int(axis)) - 1 - index[:, : int(k)]).int()


# Those for which coremltools has no computation of its own, or a slow one.
OPERATORS = {
    "conv": conv,
    "conv_transpose": conv_transpose,
    "max_pool": max_pool,
    "upsample_bilinear": upsample("bilinear"),
    "upsample_nearest_neighbor": upsample("nearest"),
    "topk": topk,
}


class Model:
    def __init__(self, path, **_):
        package = coremltools.models.model.MLModel(path, skip_model_load=True)
        self.path, self.spec, self.weights = path, package.get_spec(), package.weights_dir
        self.main = load(self.spec, self.spec.specificationVersion, self.weights).functions["main"]

    def predict(self, inputs):
        values = {self.main.inputs[name]: each for name, each in inputs.items()}
        for op in self.main.operations:
            results = [op.outputs[0].val] if op.op_type == "const" else self._results(op, values)
            values.update(zip(op.outputs, results, strict=True))
        return {each.name: values[each] for each in self.main.outputs}

    def _results(self, op, values):
        if op.op_type in OPERATORS:
            given = {name: values[var] for name, var in op.inputs.items()}
            found = OPERATORS[op.op_type](**{k: v if isinstance(v, str) else torch.tensor(v) for k, v in given.items()})
            return [each.numpy() for each in (found if isinstance(found, tuple) else [found])]
        for var in op.get_flattened_inputs():
            var._sym_val = Value(values[var])
        found = op.value_inference()
        return [np.asarray(found, coremltools.converters.mil.mil.types.nptype_from_builtin(op.outputs[0].dtype))]


class Value:
    def __init__(self, val):
        self.val = bool(val) if isinstance(val, np.bool_) else val
