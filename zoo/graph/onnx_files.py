"""An ONNX graph and our description, read and written as one file."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..errors import ZooError, require
from ..files import naming
from ..registry.documents import KEY
from .contract import Contract
from .protobuf_fields import field_start, value_for_key

if TYPE_CHECKING:
    import onnx

METADATA_PROPS = 14  # its field number in onnx.proto


def read_onnx_contract(path: Path) -> Contract:
    """Reads a file's description, and steps over its graph."""
    try:
        with path.open("rb") as file:
            text = value_for_key(file, METADATA_PROPS, KEY)
    except ValueError:
        raise _damaged(path) from None
    return Contract.from_json(text, path)


def read_onnx(path: Path) -> tuple["onnx.ModelProto", Contract]:
    require("Reading an ONNX file", "", "onnx")
    import onnx
    from google.protobuf.message import DecodeError

    try:
        proto = onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        raise _damaged(path) from None
    metadata = {entry.key: entry.value for entry in proto.metadata_props}
    return proto, Contract.from_json(metadata.get(KEY), path)


def write_onnx(proto: "onnx.ModelProto", contract: Contract, path: Path) -> None:
    import onnx

    onnx.helper.set_model_props(proto, {KEY: contract.to_json()})
    with naming(path):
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
        start += field_start(onnx.TensorProto.RAW_DATA_FIELD_NUMBER, size)
        starts[name] = field_start(onnx.GraphProto.INITIALIZER_FIELD_NUMBER, len(start) + size) + start
        length += len(starts[name]) + size
    if length > onnx.checker.MAXIMUM_PROTOBUF:
        raise ZooError(f"{contract.card.name}: its tensors are over the limit of 2 GB for an ONNX file.")
    with naming(path), path.open("wb") as file:
        file.write(proto.SerializeToString() + field_start(onnx.ModelProto.GRAPH_FIELD_NUMBER, length) + graph)
        for name, values in tensors.items():
            file.write(starts[name])
            file.write(np.asarray(values, "<f4", order="C").data)


def _damaged(path: Path) -> ZooError:
    return ZooError(f"{path}: the ONNX file is damaged or cut short.")
