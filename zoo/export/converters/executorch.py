"""A .pte file, with all that XNNPACK can run handed to it."""

from pathlib import Path

import torch
from torch import Tensor

from ...graph.contract import Contract
from ...graph.edge_files import write_with_description
from ..converted_graph import ConvertedGraph

EXTRA = "executorch"
PACKAGES = ("executorch",)


def convert(graph: ConvertedGraph, inputs: dict[str, Tensor]) -> bytes:
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    program = torch.export.export(graph, tuple(inputs.values()))
    return to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()]).to_executorch().buffer


def write(converted: bytes, contract: Contract, path: Path) -> None:
    write_with_description(converted, contract, path)
