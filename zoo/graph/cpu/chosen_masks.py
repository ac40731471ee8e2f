"""Computing only the mask of each detection's own class, where the captured graph computes all and picks one."""

import onnx

from ..builder import Builder
from ..edits import replace_nodes


def compute_chosen_masks(graph: onnx.GraphProto) -> None:
    """Rewrites the graph in place, so that each region multiplies its features by its own class's filter alone."""
    build = Builder(graph, "chosen_masks")
    for node in graph.node:
        sources = [build.producers.get(name) for name in node.input]
        if node.op_type != "GatherElements" or not _picks_a_class(build, *sources):
            build.nodes.append(node)
            continue
        conv, expansion = (build.producers[name] for name in node.input)
        features, weight, bias = conv.input
        channels, classes = build.channels(conv)
        labels = build.reshape(expansion.input[0], -1, 1)
        filters = build.add("Gather", build.reshape(weight, classes, channels), labels)  # [R, 1, channels]
        logits = build.add("MatMul", filters, build.reshape(features, 0, channels, -1))
        logits = build.add("Add", logits, build.add("Gather", build.reshape(bias, classes, 1), labels))
        build.reshape(logits, -1, 1, build.size(features, 2), build.size(features, 3), output=node.output[0])
    replace_nodes(graph, build.nodes)


def _picks_a_class(build: Builder, conv: onnx.NodeProto | None, index: onnx.NodeProto | None) -> bool:
    return (
        conv is not None
        and index is not None
        and build.is_plain_conv(conv, side=1)
        and conv.input[1].endswith("mask_fcn_logits.weight")
        and len(conv.input) == 3
        and index.op_type == "Expand"
    )
