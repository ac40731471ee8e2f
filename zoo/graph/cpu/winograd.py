"""3×3 convolutions as Winograd's matrix products, which take under a third of the arithmetic.

The file keeps its 3×3 filters. The runtime transforms small ones as it loads the file, and the others in each call.
"""

import numpy as np
import onnx

from ..builder import Builder
from .pixel_tables import Table, with_row_of_zeros
from .winograd_matrices import CELLS, FILTERS, INPUTS, MIN_AREA, MIN_CHANNELS, OUTPUTS, TILE

BLOCK_BYTES = 20_000_000  # of patches, so that a block stays in the CPU's cache
MAX_BLOCKS = 16
MAX_PRECOMPUTED = 128 * 128  # pairs of channels. Transformed filters are five times as large: 200 MB for ResNet-50.


def blocks_for(channels: tuple[int, int], area: float | None) -> int:
    """Return the number of blocks to compute in, or 0 if direct convolution is as fast. `area` is None for RoIs."""
    if min(channels) < MIN_CHANNELS or (area is not None and area < MIN_AREA):
        return 0
    patch_bytes = (area or 0) / TILE**2 * CELLS * max(channels) * 4  # float32
    return max(1, round(min(patch_bytes / BLOCK_BYTES, MAX_BLOCKS)))


def winograd_conv(build: Builder, source: Table, conv: onnx.NodeProto, blocks: int, has_relu: bool) -> Table:
    """Add the nodes that compute a 3×3 convolution, and optionally a ReLU, from one table to another."""
    in_channels, out_channels = build.channels(conv)
    filters = _transformed_filters(build, source, conv)
    patch_index, output_index = _tiling(build, source.row_index, blocks)
    parts = []
    for block in range(blocks):
        block_index = build.add("Gather", patch_index, block)
        patches = build.add("Gather", source.rows, block_index)  # [CELLS, tiles, in_channels]
        patches = build.add("MatMul", INPUTS, build.reshape(patches, CELLS, -1))
        products = build.add("MatMul", build.reshape(patches, CELLS, -1, in_channels), filters)
        tiles = build.add("MatMul", OUTPUTS, build.reshape(products, CELLS, -1))  # [TILE * TILE, tiles * out_channels]
        rows = build.reshape(tiles, -1, out_channels)
        for bias in conv.input[2:]:  # if it has one
            rows = build.add("Add", rows, bias)
        parts.append(build.add("Relu", rows) if has_relu else rows)
    return Table(with_row_of_zeros(build, parts, out_channels), output_index)


def _transformed_filters(build: Builder, source: Table, conv: onnx.NodeProto) -> str:
    """Return a convolution's filters in the Winograd domain, [CELLS, in_channels, out_channels]."""
    in_channels, out_channels = build.channels(conv)
    matrix = build.constant(FILTERS)
    if in_channels * out_channels > MAX_PRECOMPUTED:
        # This changes no value. But as it depends on the layer's input, the runtime cannot fold the product into a
        # constant: it is computed in each call and then freed.
        one = build.add("Min", build.size(source.rows, 0), [1])
        matrix = build.add("Expand", matrix, one)
    filters = build.add("Transpose", conv.input[1], perm=[2, 3, 1, 0])
    filters = build.reshape(filters, 3 * 3, -1)
    transformed = build.add("MatMul", matrix, filters)
    return build.reshape(transformed, CELLS, in_channels, out_channels)


def _tiling(build: Builder, row_index: str, blocks: int) -> tuple[str, str]:
    """Return the rows that each block's patches read [blocks, CELLS, tiles], and each output pixel's row [B, H, W]."""
    batch, height, width = (build.size(row_index, axis) for axis in range(3))
    tiles_y = build.ceil_div(height, TILE)
    tiles_x = build.ceil_div(width, TILE)
    tiles = build.add("Mul", batch, build.add("Mul", tiles_y, tiles_x))
    per_block = build.ceil_div(tiles, blocks)

    padded = build.add("Pad", row_index, [0, 1, 1, 0, TILE, TILE], -1)  # row -1 of a table is zeros
    patches = build.add("Gather", padded, _patch_coordinates(build, tiles_y), axis=1)
    patches = build.add("Gather", patches, _patch_coordinates(build, tiles_x), axis=3)  # [B, 7, tiles_y, 7, tiles_x]
    patches = build.add("Transpose", patches, perm=[1, 3, 0, 2, 4])
    patches = build.reshape(patches, CELLS, -1)
    patches = build.add("Pad", patches, [0, 0, 0, blocks], -1)
    patches = build.add("Gather", patches, build.arange(blocks, per_block), axis=1)  # [CELLS, blocks, per_block]

    # Number the output rows in the order in which the blocks write them, and rearrange those numbers as an image.
    outputs = build.arange(blocks, TILE * TILE, per_block)
    outputs = build.add("Transpose", outputs, perm=[1, 0, 2])
    outputs = build.reshape(outputs, TILE * TILE, -1)
    outputs = build.add("Slice", outputs, [0], tiles, [1])
    outputs = build.reshape(outputs, TILE, TILE, batch, tiles_y, tiles_x)
    outputs = build.add("Transpose", outputs, perm=[2, 3, 0, 4, 1])  # [B, tiles_y, TILE, tiles_x, TILE]
    outputs = build.reshape(outputs, batch, build.add("Mul", tiles_y, [TILE]), -1)
    outputs = build.add("Slice", outputs, [0, 0], build.int_list(height, width), [1, 2])
    return build.add("Transpose", patches, perm=[1, 0, 2]), outputs


def _patch_coordinates(build: Builder, tiles: str) -> str:
    """Return the coordinates [7, tiles] that each patch covers along one axis of the padded feature map."""
    starts = build.add("Mul", build.arange(tiles), TILE)
    return build.add("Add", starts, np.arange(TILE + 2)[:, None])
