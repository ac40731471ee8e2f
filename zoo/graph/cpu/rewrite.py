"""Optimise a graph for ONNX Runtime on a CPU. docs/speed.md says what each step gains."""

import hashlib
import math
import re

import onnx

from ...registry.spec import Spec
from ..builder import Builder, attribute
from ..edits import replace_nodes
from .chosen_masks import compute_chosen_masks
from .pixel_tables import Table, as_table, with_row_of_zeros, write_feature_map
from .roi_align import can_gather, pooled
from .winograd import blocks_for, winograd_conv

LAST_OF_BOTTLENECK = re.compile(r"backbone\.body\.(layer\d)\.\d+\.conv3\.weight")


def rewrite_for_cpu(graph: onnx.GraphProto, spec: Spec) -> str:
    """Optimise the graph in place, and return its fingerprint. Layers in reduced precision stay as they are."""
    original_tensors = {tensor.name for tensor in graph.initializer}
    compute_chosen_masks(graph)
    build = Builder(graph, "cpu")
    areas = _estimate_areas(graph, spec)
    tables: dict[str, Table] = {}  # the outputs of the rewritten convolutions
    for node in graph.node:
        output = node.output[0]
        source = node.input[0] if node.input else ""
        if output in tables:  # a ReLU that was fused into its convolution
            continue
        winograd_blocks = 0
        if build.is_plain_conv(node, side=3):
            winograd_blocks = blocks_for(build.channels(node), areas.get(source))
        if winograd_blocks:
            relu = build.only_consumer(output, "Relu")
            output = relu.output[0] if relu else output
            in_channels, _ = build.channels(node)
            table = tables.get(source) or _padded_table(build, source, in_channels)
            tables[output] = winograd_conv(build, table, node, winograd_blocks, has_relu=relu is not None)
            write_feature_map(build, tables[output], output)
        elif _is_predictor(build, node) and (source in tables or _is_dequantised(build, source)):
            in_channels, _ = build.channels(node)
            table = tables.get(source) or as_table(build, source, in_channels)
            write_feature_map(build, _pointwise_conv(build, table, node), output)
        elif can_gather(node, spec):
            table = tables.get(source) or _padded_table(build, source, spec.neck.channels)
            write_feature_map(build, pooled(build, table, node, spec), output)
        elif node.op_type == "Transpose" and _is_cast_of_images(build, source):
            _put_channels_first(build, node, spec.transform.input_bands)
        else:
            build.nodes.append(node)
    replace_nodes(graph, build.nodes)
    _declare_shortcut_shapes(build)
    return _fingerprint(graph, original_tensors)


def _fingerprint(graph: onnx.GraphProto, original_tensors: set[str]) -> str:
    """Hash the nodes and the added constants. The constants are rounded, since their last bit depends on the CPU."""
    digest = hashlib.sha256()
    for part in (*graph.node, *graph.value_info):
        digest.update(part.SerializeToString(deterministic=True))
    for tensor in graph.initializer:
        if tensor.name not in original_tensors:
            values = onnx.numpy_helper.to_array(tensor).astype(float)
            rounded = values.round(5) + 0.0  # the addition turns -0.0 into 0.0
            digest.update(rounded.tobytes())
    return digest.hexdigest()


def _declare_shortcut_shapes(build: Builder) -> None:
    # The runtime fuses a shortcut's Add into a bottleneck's last convolution only if it knows the shapes to be equal.
    shapes: dict[str, tuple] = {}
    for node in build.graph.node:
        stage = node.op_type == "Conv" and LAST_OF_BOTTLENECK.fullmatch(node.input[1])
        if not stage:
            continue
        if addition := build.only_consumer(node.output[0], "Add"):
            _, out_channels = build.channels(node)
            output_shape = ("backbone_batch", out_channels, f"{stage[1]}_height", f"{stage[1]}_width")
            shapes |= dict.fromkeys(addition.input, output_shape)
    for name, shape in shapes.items():
        build.graph.value_info.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))


def _estimate_areas(graph: onnx.GraphProto, spec: Spec) -> dict[str, float]:
    """Estimate each feature map's area for a 4:3 image, to choose the layers to rewrite and their block counts."""
    long_side = min(spec.transform.min_size[-1] * 4 / 3, spec.transform.max_size)
    resized = [node.input[0] for node in graph.node if node.op_type == "Conv"][:1]  # the first layer's input
    areas = dict.fromkeys(resized, long_side**2 * 3 / 4)
    for node in graph.node:
        if node.input and node.input[0] in areas and node.op_type != "RoiAlign":
            # Count a Slice as the neck's subsampling, which makes its extra levels.
            strides = [2, 2] if node.op_type == "Slice" else attribute(node, "strides", [1])
            areas[node.output[0]] = areas[node.input[0]] / math.prod(strides)
    return areas


def _padded_table(build: Builder, feature_map: str, channels: int) -> Table:
    # The copy also keeps the runtime from dequantising an int8 feature map again for each block that reads it.
    rows, row_index = as_table(build, feature_map, channels)
    return Table(with_row_of_zeros(build, [rows], channels), row_index)


def _is_predictor(build: Builder, node: onnx.NodeProto) -> bool:
    """Return whether a node is a 1×1 convolution to fewer channels, whose output is cheaper to reorder."""
    if not build.is_plain_conv(node, side=1):
        return False
    in_channels, out_channels = build.channels(node)
    return out_channels < in_channels


def _is_dequantised(build: Builder, tensor: str) -> bool:
    # The runtime keeps int8 feature maps channels-last, so they are tables already.
    return tensor in build.producers and build.producers[tensor].op_type == "DequantizeLinear"


def _is_cast_of_images(build: Builder, tensor: str) -> bool:
    return any(tensor in node.output for node in build.consumers["images"] if node.op_type == "Cast")


def _put_channels_first(build: Builder, transpose: onnx.NodeProto, channels: int) -> None:
    # For int8, the runtime would move a plain Transpose past the resizing and normalising, which are then slow.
    pixels = transpose.input[0]  # [B, H, W, C]
    planes = build.add("Transpose", build.reshape(pixels, 0, -1, channels), perm=[0, 2, 1])  # [B, C, H * W]
    height, width = build.size(pixels, 1), build.size(pixels, 2)
    build.reshape(planes, 0, channels, height, width, output=transpose.output[0])


def _pointwise_conv(build: Builder, source: Table, conv: onnx.NodeProto) -> Table:
    """Compute a 1×1 convolution as one matrix product of the table's rows, which keep their order."""
    in_channels, out_channels = build.channels(conv)
    filters = build.reshape(conv.input[1], out_channels, in_channels)
    rows = build.add("Gemm", source.rows, filters, *conv.input[2:], transB=1)
    return Table(rows, source.row_index)
