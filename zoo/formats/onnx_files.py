"""An ONNX graph and our description, read and written as one file."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..errors import ZooError, require
from .contract import Contract
from .document import KEY

if TYPE_CHECKING:
    import onnx


def read_onnx(path: Path) -> tuple["onnx.ModelProto", Contract]:
    require("Reading an ONNX file", "", "onnx")
    import onnx
    from google.protobuf.message import DecodeError

    try:
        proto = onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        raise ZooError(f"{path}: the ONNX file is damaged or cut short.") from None
    metadata = {entry.key: entry.value for entry in proto.metadata_props}
    return proto, Contract.from_json(metadata.get(KEY), path)


def write_onnx(proto: "onnx.ModelProto", contract: Contract, path: Path) -> None:
    import onnx

    onnx.helper.set_model_props(proto, {KEY: contract.to_json()})
    path.write_bytes(proto.SerializeToString())


def write_onnx_with_tensors(
    proto: "onnx.ModelProto", contract: Contract, tensors: Mapping[str, np.ndarray], path: Path
) -> None:
    """Adds the tensors as float32 while it writes. protobuf's own writer would hold three more copies of them all."""
    import onnx

    onnx.helper.set_model_props(proto, {KEY: contract.to_json()})
    graph = proto.graph.SerializeToString()
    proto.ClearField("graph")
    starts = {}
    length = len(graph)
    for name, values in tensors.items():
        size = values.size * 4
        start = onnx.TensorProto(name=name, dims=values.shape, data_type=onnx.TensorProto.FLOAT).SerializeToString()
        start += _field_start(onnx.TensorProto.RAW_DATA_FIELD_NUMBER, size)
        starts[name] = _field_start(onnx.GraphProto.INITIALIZER_FIELD_NUMBER, len(start) + size) + start
        length += len(starts[name]) + size
    if length > onnx.checker.MAXIMUM_PROTOBUF:
        raise ZooError(f"{contract.card.name}: its tensors are over the limit of 2 GB for an ONNX file.")
    with path.open("wb") as file:
        file.write(proto.SerializeToString() + _field_start(onnx.ModelProto.GRAPH_FIELD_NUMBER, length) + graph)
        for name, values in tensors.items():
            file.write(starts[name])
            file.write(np.asarray(values, "<f4", order="C").data)


def _field_start(number: int, length: int) -> bytes:
    """protobuf's tag for a field of bytes, and its length in groups of seven bits."""
    start = [number << 3 | 2]
    while length > 127:
        start.append(length & 127 | 128)
        length >>= 7
    return bytes([*start, length])
