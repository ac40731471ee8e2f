"""RoIAlign as gathers and weighted sums. ONNX Runtime's own kernel reads one value at a time, across the channels."""

import math

import numpy as np
import onnx
from onnx import TensorProto

from ...registry.spec import Spec
from ..builder import Builder, attribute
from .pixel_tables import Table

SAMPLES = 2  # along each axis of a bin
TAPS = (2 * SAMPLES) ** 2  # the pixels that a bin reads: each sample lies between two along each axis
BLOCK_BYTES = 12_000_000  # of gathered taps. All at once, they would take most of a gigabyte.
MAX_BLOCKS = 48
SPARE_ROIS = 2  # one keeps a level without RoIs from being empty, and another pads the last block
HALF, ONE, ZERO = np.float32(0.5), np.float32(1), np.float32(0)


def can_gather(node: onnx.NodeProto, spec: Spec) -> bool:
    """Return whether a node is a RoiAlign to rewrite. One with an adaptive sampling ratio cannot be."""
    return (
        node.op_type == "RoiAlign"
        and spec.is_wide
        and attribute(node, "sampling_ratio", 0) == SAMPLES
        and attribute(node, "mode", b"avg") == b"avg"
        and attribute(node, "spatial_scale", 1) == 1
        and attribute(node, "output_height", 1) == attribute(node, "output_width", 1)
    )


def pooled(build: Builder, source: Table, node: onnx.NodeProto, spec: Spec) -> Table:
    """Add the nodes that compute a RoiAlign, and return its output [R, C, bins, bins] as a table."""
    bins = attribute(node, "output_height", 1)
    max_rois = spec.rpn.post_nms_top_n_test if bins == spec.box.pool_size else spec.box.detections_per_img
    tap_bytes = max_rois * bins**2 * TAPS * spec.neck.channels * 4  # float32
    blocks = min(math.ceil(tap_bytes / BLOCK_BYTES), MAX_BLOCKS, bins**2)

    boxes = build.add("Pad", node.input[1], [0, 0, SPARE_ROIS, 0])  # [R + SPARE_ROIS, 4]
    batch_index = build.add("Pad", node.input[2], [0, SPARE_ROIS])
    batch_index = build.reshape(batch_index, -1, 1)
    height, width = build.size(source.row_index, 1), build.size(source.row_index, 2)
    xs, x_weights = _taps(build, node, boxes, 0, width)
    ys, y_weights = _taps(build, node, boxes, 1, height)
    ys_in_batch = build.add("Add", ys, build.add("Mul", batch_index, height))
    y_offsets = build.add("Mul", ys_in_batch, width)
    pixels = _for_each_bin(build, "Add", y_offsets, xs, bins)
    tap_rows = build.add("Gather", build.reshape(source.row_index, -1), pixels)  # [R * bins * bins, TAPS]
    weights = _for_each_bin(build, "Mul", y_weights, x_weights, bins)
    weights = build.reshape(weights, -1, 1, TAPS)

    # Each bin is the weighted sum of its taps. The bins are split evenly among the blocks.
    num_rois = build.size(node.input[1], 0)
    num_bins = build.add("Mul", build.add("Add", num_rois, [1]), [bins**2])
    bins_by_block = build.arange(blocks, build.ceil_div(num_bins, blocks))
    parts = []
    for block in range(blocks):
        block_bins = build.add("Gather", bins_by_block, block)
        block_rows = build.add("Gather", tap_rows, block_bins)
        values = build.add("Gather", source.rows, block_rows)  # [bins in the block, TAPS, C]
        block_weights = build.add("Gather", weights, block_bins)
        parts.append(build.add("MatMul", block_weights, values))
    rows = build.add("Concat", *parts, axis=0)
    rows = build.reshape(rows, -1, build.size(source.rows, 1))
    row_index = build.arange(build.size(boxes, 0), bins, bins)
    return Table(rows, build.add("Slice", row_index, [0], num_rois))


def _taps(build: Builder, node: onnx.NodeProto, boxes: str, axis: int, size: str) -> tuple[str, str]:
    """Return the pixels and weights [R, 2 * samples] for linear interpolation along x (`axis` 0) or y (`axis` 1).

    The first half of each row is for the pixel before each sample, and the second for the pixel after it.
    `size` is the feature map's length along that axis.
    """
    start = build.add("Gather", boxes, [axis], axis=1)
    end = build.add("Gather", boxes, [axis + 2], axis=1)
    side = build.add("Sub", end, start)
    if attribute(node, "coordinate_transformation_mode", b"half_pixel") == b"half_pixel":
        start = build.add("Sub", start, HALF)
    else:
        side = build.add("Max", side, ONE)
    samples = SAMPLES * attribute(node, "output_height", 1)
    fractions = (np.arange(samples, dtype=np.float32) + 0.5) / samples
    position = build.add("Add", start, build.add("Mul", side, fractions))

    limit = build.add("Cast", size, to=TensorProto.FLOAT)
    last = build.add("Sub", limit, ONE)
    is_after_start = build.add("GreaterOrEqual", position, -ONE)
    is_before_end = build.add("LessOrEqual", position, limit)
    is_inside = build.add("And", is_after_start, is_before_end)
    position = build.add("Where", is_inside, position, ZERO)
    position = build.add("Min", build.add("Max", position, ZERO), last)
    before = build.add("Floor", position)
    after = build.add("Min", build.add("Add", before, ONE), last)
    pixels = build.add("Concat", before, after, axis=1)
    pixels = build.add("Cast", pixels, to=TensorProto.INT64)

    weight = build.add("Where", is_inside, ONE / SAMPLES, ZERO)
    weight_after = build.add("Mul", weight, build.add("Sub", position, before))
    weight_before = build.add("Sub", weight, weight_after)
    return pixels, build.add("Concat", weight_before, weight_after, axis=1)


def _for_each_bin(build: Builder, op: str, along_y: str, along_x: str, bins: int) -> str:
    """Combine each of a bin's taps along y with each along x, using `op`. The result is [R * bins * bins, TAPS]."""
    length = 2 * bins * SAMPLES
    along_y = build.reshape(along_y, -1, length, 1)
    along_x = build.reshape(along_x, -1, 1, length)
    grid = build.add(op, along_y, along_x)
    grid = build.reshape(grid, -1, 2, bins, SAMPLES, 2, bins, SAMPLES)  # each 2 is before and after a sample
    by_bin = build.add("Transpose", grid, perm=[0, 2, 5, 1, 3, 4, 6])
    return build.reshape(by_bin, -1, TAPS)
