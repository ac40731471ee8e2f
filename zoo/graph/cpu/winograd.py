"""3×3 convolutions as Winograd's matrix products, which take under a third of the arithmetic.

The file keeps its 3×3 filters. The runtime transforms small ones as it loads the file, and the others in each call.
"""

import numpy as np
import onnx

from ..builder import Builder
from .pixel_tables import Table, with_row_of_zeros
from .winograd_matrices import CELLS, FILTERS, INPUTS, MIN_AREA, MIN_CHANNELS, OUTPUTS, TILE

BLOCK_BYTES = 20_000_000  # of patches, which so stay in the cache
MAX_BLOCKS = 16
MAX_KEPT = 128 * 128  # pairs of channels. Transformed filters are five times as large: 200 MB for ResNet-50.


def blocks_for(channels: tuple[int, int], area: float | None) -> int:
    """Gives the number of blocks to work in, or 0 if the direct form is as quick. `area` is None for regions."""
    if min(channels) < MIN_CHANNELS or (area is not None and area < MIN_AREA):
        return 0
    patch_bytes = (area or 0) / TILE**2 * CELLS * max(channels) * 4
    return max(1, round(min(patch_bytes / BLOCK_BYTES, MAX_BLOCKS)))


def convolved(build: Builder, source: Table, conv: onnx.NodeProto, blocks: int, has_relu: bool) -> Table:
    inputs, outputs = build.channels(conv)
    filters = _transformed_filters(build, source, conv)
    patch_places, output_places = _tiling(build, source.places, blocks)
    parts = []
    for block in range(blocks):
        patches = build.add("Gather", source.rows, build.add("Gather", patch_places, block))  # [CELLS, tiles, inputs]
        patches = build.add("MatMul", INPUTS, build.reshape(patches, CELLS, -1))
        products = build.add("MatMul", build.reshape(patches, CELLS, -1, inputs), filters)
        tiles = build.add("MatMul", OUTPUTS, build.reshape(products, CELLS, -1))
        rows = build.reshape(tiles, -1, outputs)
        for bias in conv.input[2:]:
            rows = build.add("Add", rows, bias)
        parts.append(build.add("Relu", rows) if has_relu else rows)
    return Table(with_row_of_zeros(build, parts, outputs), output_places)


def _transformed_filters(build: Builder, source: Table, conv: onnx.NodeProto) -> str:
    """Gives a convolution's filters in Winograd's form, [CELLS, inputs, outputs]."""
    inputs, outputs = build.channels(conv)
    matrix = build.constant(FILTERS)
    if inputs * outputs > MAX_KEPT:
        # This changes no value. But as it reads the layer's input, the product is made in each call and then freed.
        matrix = build.add("Expand", matrix, build.add("Min", build.size(source.rows, 0), [1]))
    filters = build.reshape(build.add("Transpose", conv.input[1], perm=[2, 3, 1, 0]), 9, -1)
    return build.reshape(build.add("MatMul", matrix, filters), CELLS, inputs, outputs)


def _tiling(build: Builder, places: str, blocks: int) -> tuple[str, str]:
    """Gives the rows that each block's patches read [blocks, CELLS, tiles], and each output pixel's row [B, H, W]."""
    batch, height, width = (build.size(places, axis) for axis in range(3))
    down, across = build.divided_up(height, TILE), build.divided_up(width, TILE)
    tiles = build.add("Mul", batch, build.add("Mul", down, across))
    per_block = build.divided_up(tiles, blocks)

    padded = build.add("Pad", places, [0, 1, 1, 0, TILE, TILE], -1)
    patches = build.add("Gather", padded, _patch_lines(build, down), axis=1)
    patches = build.add("Gather", patches, _patch_lines(build, across), axis=3)  # [B, 7, down, 7, across]
    patches = build.reshape(build.add("Transpose", patches, perm=[1, 3, 0, 2, 4]), CELLS, -1)
    patches = build.add("Pad", patches, [0, 0, 0, blocks], -1)
    patches = build.add("Gather", patches, build.counting(blocks, per_block), axis=1)

    written = build.add("Transpose", build.counting(blocks, TILE * TILE, per_block), perm=[1, 0, 2])
    written = build.add("Slice", build.reshape(written, TILE * TILE, -1), [0], tiles, [1])
    written = build.add("Transpose", build.reshape(written, TILE, TILE, batch, down, across), perm=[2, 3, 0, 4, 1])
    written = build.reshape(written, batch, build.add("Mul", down, [TILE]), -1)
    written = build.add("Slice", written, [0, 0], build.numbers(height, width), [1, 2])
    return build.add("Transpose", patches, perm=[1, 0, 2]), written


def _patch_lines(build: Builder, tiles: str) -> str:
    """Gives the lines [7, tiles] that each patch covers along one axis of the padded map."""
    starts = build.add("Mul", build.counting(tiles), TILE)
    return build.add("Add", starts, np.arange(TILE + 2)[:, None])
