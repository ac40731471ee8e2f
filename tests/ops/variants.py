"""One function, run in all three ways."""

import onnxruntime
import torch

from zoo.export.onnx_capture import strip_debug_info
from zoo.export.opsets import convert_opset
from zoo.library_warnings import quiet


class Call(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def exported(function, *example, dynamic, opset=18, loops=0):
    """`dynamic` lists each input's dynamic axes."""
    shapes = (tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in dynamic),)
    with quiet():
        program = torch.onnx.export(
            Call(function).eval(), example, dynamic_shapes=shapes, opset_version=18, verbose=False
        )
    proto = program.model_proto
    assert [node.op_type for node in proto.graph.node if node.op_type in ("If", "Loop")] == ["Loop"] * loops
    if opset != 18:
        strip_debug_info(proto.graph)
        convert_opset(proto, opset)
    session = onnxruntime.InferenceSession(proto.SerializeToString())

    def call(*inputs):
        feed = {port.name: value.numpy() for port, value in zip(session.get_inputs(), inputs, strict=True)}
        outputs = tuple(map(torch.from_numpy, session.run(None, feed)))
        return outputs if len(outputs) > 1 else outputs[0]

    return call


def variants(function, *example, dynamic, loops=0):
    return function, torch.jit.script(function), exported(function, *example, dynamic=dynamic, loops=loops)


def assert_all_give(every, inputs, expected, atol=0.0):
    """`every` holds the variants in the order of `variants`, and may end early."""
    for name, variant in zip(("eager", "TorchScript", "ONNX")[: len(every)], every, strict=True):
        torch.testing.assert_close(variant(*inputs), expected, atol=atol, rtol=0, msg=lambda m, n=name: f"{n}: {m}")


def random_boxes(count, extent=100.0, longest=50.0):
    corner = torch.rand(count, 2) * extent
    return torch.cat([corner, corner + torch.rand(count, 2) * longest + 0.01], 1)
