"""The graph for ONNX Runtime on a processor. docs/speed.md says what each step gains."""

import hashlib
import math
import re

import onnx

from ...registry.spec import Spec
from ..builder import Builder, attribute
from ..edits import replace_nodes
from .chosen_masks import compute_chosen_masks
from .pixel_tables import Table, as_table, with_row_of_zeros, write_map
from .roi_align import can_gather, pooled
from .winograd import blocks_for, convolved

LAST_OF_BOTTLENECK = re.compile(r"backbone\.body\.(layer\d)\.\d+\.conv3\.weight")


def rewrite_for_cpu(graph: onnx.GraphProto, spec: Spec) -> str:
    """Rewrites the graph in place, and gives a fingerprint of the result. Lower-precision layers stay as they are."""
    own_tensors = {tensor.name for tensor in graph.initializer}
    compute_chosen_masks(graph)
    build = Builder(graph, "cpu")
    areas = _usual_areas(graph, spec)
    tables: dict[str, Table] = {}  # the outputs of the rewritten convolutions
    for node in graph.node:
        output = node.output[0]
        source = node.input[0] if node.input else ""
        if output in tables:  # a ReLU that its convolution has taken in
            continue
        if build.is_plain_conv(node, side=3) and (blocks := blocks_for(build.channels(node), areas.get(source))):
            relu = build.only_reader(output, "Relu")
            output = relu.output[0] if relu else output
            table = tables.get(source) or _padded_table(build, source, build.channels(node)[0])
            tables[output] = convolved(build, table, node, blocks, has_relu=relu is not None)
            write_map(build, tables[output], output)
        elif _is_predictor(build, node) and (source in tables or _is_dequantised(build, source)):
            table = tables.get(source) or as_table(build, source, build.channels(node)[0])
            write_map(build, _projected(build, table, node), output)
        elif can_gather(node, spec):
            table = tables.get(source) or _padded_table(build, source, spec.neck.channels)
            write_map(build, pooled(build, table, node, spec), output)
        elif node.op_type == "Transpose" and _is_cast_of_images(build, source):
            _put_channels_first(build, node, spec.transform.input_bands)
        else:
            build.nodes.append(node)
    replace_nodes(graph, build.nodes)
    _declare_shortcuts(build)
    return _fingerprint(graph, own_tensors)


def _fingerprint(graph: onnx.GraphProto, own_tensors: set[str]) -> str:
    """Hashes the nodes and the added constants. Those are rounded, since their last bit depends on the processor."""
    digest = hashlib.sha256()
    for part in (*graph.node, *graph.value_info):
        digest.update(part.SerializeToString(deterministic=True))
    for tensor in graph.initializer:
        if tensor.name not in own_tensors:
            digest.update((onnx.numpy_helper.to_array(tensor).astype(float).round(5) + 0.0).tobytes())
    return digest.hexdigest()


def _declare_shortcuts(build: Builder) -> None:
    # The runtime adds a shortcut inside a bottleneck's last convolution only if it knows the shapes to be equal.
    shapes: dict[str, tuple] = {}
    for node in build.graph.node:
        stage = node.op_type == "Conv" and LAST_OF_BOTTLENECK.fullmatch(node.input[1])
        if stage and (addition := build.only_reader(node.output[0], "Add")):
            sides = [f"{stage[1]}_height", f"{stage[1]}_width"]
            shapes |= dict.fromkeys(addition.input, ("backbone_batch", build.channels(node)[1], *sides))
    for name, shape in shapes.items():
        build.graph.value_info.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))


def _usual_areas(graph: onnx.GraphProto, spec: Spec) -> dict[str, float]:
    """Estimates each map's area for a 4:3 image. That decides only which layers are rewritten, and in what blocks."""
    long_side = min(spec.transform.min_size[-1] * 4 / 3, spec.transform.max_size)
    resized = [node.input[0] for node in graph.node if node.op_type == "Conv"][:1]
    areas = dict.fromkeys(resized, long_side**2 * 3 / 4)
    for node in graph.node:
        if node.input and node.input[0] in areas and node.op_type != "RoiAlign":
            shrinking = 4 if node.op_type == "Slice" else math.prod(attribute(node, "strides", [1]))
            areas[node.output[0]] = areas[node.input[0]] / shrinking
    return areas


def _padded_table(build: Builder, feature_map: str, channels: int) -> Table:
    # The copy also keeps the runtime from dequantising an int8 map anew for each block that reads it.
    rows, places = as_table(build, feature_map, channels)
    return Table(with_row_of_zeros(build, [rows], channels), places)


def _is_predictor(build: Builder, node: onnx.NodeProto) -> bool:
    """Tells whether a node is a 1×1 convolution to fewer channels, whose output is the quicker to put in order."""
    if not build.is_plain_conv(node, side=1):
        return False
    inputs, outputs = build.channels(node)
    return outputs < inputs


def _is_dequantised(build: Builder, tensor: str) -> bool:
    # The runtime keeps int8 maps with their channels last, so they are tables already.
    return tensor in build.producers and build.producers[tensor].op_type == "DequantizeLinear"


def _is_cast_of_images(build: Builder, tensor: str) -> bool:
    return any(tensor in node.output for node in build.readers["images"] if node.op_type == "Cast")


def _put_channels_first(build: Builder, transpose: onnx.NodeProto, channels: int) -> None:
    # For int8, the runtime would move a plain Transpose past the resizing and normalising, which are then slow.
    pixels = transpose.input[0]
    planes = build.add("Transpose", build.reshape(pixels, 0, -1, channels), perm=[0, 2, 1])
    build.reshape(planes, 0, channels, build.size(pixels, 1), build.size(pixels, 2), output=transpose.output[0])


def _projected(build: Builder, source: Table, conv: onnx.NodeProto) -> Table:
    inputs, outputs = build.channels(conv)
    filters = build.reshape(conv.input[1], outputs, inputs)
    return Table(build.add("Gemm", source.rows, filters, *conv.input[2:], transB=1), source.places)
