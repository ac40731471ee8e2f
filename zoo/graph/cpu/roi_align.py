"""RoIAlign as gathers and weighted sums. ONNX Runtime's own reads one value at a time, across the channels."""

import math

import numpy as np
import onnx
from onnx import TensorProto

from ...registry.spec import Spec
from ..builder import Builder, attribute
from .pixel_tables import Table

SAMPLES = 2  # along each axis of a bin. Each lies between two pixels, so a bin reads 16.
TAPS = (2 * SAMPLES) ** 2
BLOCK_BYTES = 12_000_000  # of taps, which all at once would take most of a gigabyte
MAX_BLOCKS = 48
HALF, ONE, ZERO = np.float32(0.5), np.float32(1), np.float32(0)


def can_gather(node: onnx.NodeProto, spec: Spec) -> bool:
    """Tells whether a RoiAlign can be written as gathers. It cannot if its samples follow each region's size."""
    return (
        node.op_type == "RoiAlign"
        and spec.is_wide
        and attribute(node, "sampling_ratio", 0) == SAMPLES
        and attribute(node, "mode", b"avg") == b"avg"
        and attribute(node, "spatial_scale", 1) == 1
        and attribute(node, "output_height", 1) == attribute(node, "output_width", 1)
    )


def pooled(build: Builder, source: Table, node: onnx.NodeProto, spec: Spec) -> Table:
    bins = attribute(node, "output_height", 1)
    max_regions = spec.rpn.post_nms_top_n_test if bins == spec.box.pool_size else spec.box.detections_per_img
    tap_bytes = max_regions * bins**2 * TAPS * spec.neck.channels * 4
    blocks = min(math.ceil(tap_bytes / BLOCK_BYTES), MAX_BLOCKS, bins**2)
    # One spare region gives a level that has none something to work on, and another fills up the last block.
    spare = 2
    boxes = build.add("Pad", node.input[1], [0, 0, spare, 0])
    images = build.reshape(build.add("Pad", node.input[2], [0, spare]), -1, 1)
    height, width = build.size(source.places, 1), build.size(source.places, 2)
    columns, column_weights = _taps(build, node, boxes, 0, width)
    lines, line_weights = _taps(build, node, boxes, 1, height)
    line_starts = build.add("Mul", build.add("Add", lines, build.add("Mul", images, height)), width)
    pixels = _for_each_bin(build, "Add", line_starts, columns, bins)
    places = build.add("Gather", build.reshape(source.places, -1), pixels)
    weights = build.reshape(_for_each_bin(build, "Mul", line_weights, column_weights, bins), -1, 1, TAPS)

    regions = build.size(node.input[1], 0)
    per_block = build.divided_up(build.add("Mul", build.add("Add", regions, [1]), [bins**2]), blocks)
    every_bin = build.counting(blocks, per_block)
    parts = []
    for block in range(blocks):
        own_bins = build.add("Gather", every_bin, block)
        values = build.add("Gather", source.rows, build.add("Gather", places, own_bins))
        parts.append(build.add("MatMul", build.add("Gather", weights, own_bins), values))
    rows = build.reshape(build.add("Concat", *parts, axis=0), -1, build.size(source.rows, 1))
    return Table(rows, build.add("Slice", build.counting(build.size(boxes, 0), bins, bins), [0], regions))


def _taps(build: Builder, node: onnx.NodeProto, boxes: str, axis: int, size: str) -> tuple[str, str]:
    """Gives, along x or y, the pixel before each sample and then the one after each, and their weights."""
    start = build.add("Gather", boxes, [axis], axis=1)
    side = build.add("Sub", build.add("Gather", boxes, [axis + 2], axis=1), start)
    if attribute(node, "coordinate_transformation_mode", b"half_pixel") == b"half_pixel":
        start = build.add("Sub", start, HALF)
    else:
        side = build.add("Max", side, ONE)
    samples = SAMPLES * attribute(node, "output_height", 1)
    shares = (np.arange(samples, dtype=np.float32) + 0.5) / samples
    at = build.add("Add", start, build.add("Mul", side, shares))

    limit = build.add("Cast", size, to=TensorProto.FLOAT)
    last = build.add("Sub", limit, ONE)
    is_inside = build.add("And", build.add("GreaterOrEqual", at, -ONE), build.add("LessOrEqual", at, limit))
    at = build.add("Min", build.add("Max", build.add("Where", is_inside, at, ZERO), ZERO), last)
    before = build.add("Floor", at)
    after = build.add("Min", build.add("Add", before, ONE), last)
    pixels = build.add("Cast", build.add("Concat", before, after, axis=1), to=TensorProto.INT64)

    weight = build.add("Where", is_inside, ONE / SAMPLES, ZERO)
    weight_after = build.add("Mul", weight, build.add("Sub", at, before))
    return pixels, build.add("Concat", build.add("Sub", weight, weight_after), weight_after, axis=1)


def _for_each_bin(build: Builder, op: str, along_y: str, along_x: str, bins: int) -> str:
    """Combines each of a bin's taps along y with each along x: [regions * bins * bins, TAPS]."""
    length = 2 * bins * SAMPLES
    both = build.add(op, build.reshape(along_y, -1, length, 1), build.reshape(along_x, -1, 1, length))
    both = build.reshape(both, -1, 2, bins, SAMPLES, 2, bins, SAMPLES)
    return build.reshape(build.add("Transpose", both, perm=[0, 2, 5, 1, 3, 4, 6]), -1, TAPS)
