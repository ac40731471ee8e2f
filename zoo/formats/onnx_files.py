"""An ONNX graph and our description, read and written as one file."""

from pathlib import Path
from typing import TYPE_CHECKING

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
