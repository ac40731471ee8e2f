"""Compute only the mask of each detection's class. The captured graph computes every class's mask and picks one."""

import onnx

from ..builder import Builder
from ..edits import replace_nodes


def compute_chosen_masks(graph: onnx.GraphProto) -> None:
    """Rewrite the graph in place, so that each RoI's features are multiplied only by the filter of its class."""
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
        flat_features = build.reshape(features, 0, channels, -1)  # [R, channels, H * W]
        logits = build.add("MatMul", filters, flat_features)
        biases = build.add("Gather", build.reshape(bias, classes, 1), labels)
        logits = build.add("Add", logits, biases)
        height, width = build.size(features, 2), build.size(features, 3)
        build.reshape(logits, -1, 1, height, width, output=node.output[0])
    replace_nodes(graph, build.nodes)


def _picks_a_class(build: Builder, conv: onnx.NodeProto | None, index: onnx.NodeProto | None) -> bool:
    """Return whether a GatherElements whose inputs come from these two nodes picks each RoI's mask by its label."""
    return (
        conv is not None
        and index is not None
        and build.is_plain_conv(conv, side=1)
        and conv.input[1].endswith("mask_fcn_logits.weight")
        and len(conv.input) == 3  # it has a bias
        and index.op_type == "Expand"
    )
