"""Our description in LiteRT's, ExecuTorch's and Core ML's files. Reading it needs none of those runtimes.

A .tflite or .pte file has a zip archive at its end, which is how LiteRT's own tools attach files to a model. An
.mlpackage is a folder, whose specification has a place for metadata.
"""

import zipfile
from io import BytesIO
from pathlib import Path

from ..errors import ZooError
from ..files import naming
from ..registry.documents import KEY
from .contract import Contract
from .protobuf_fields import fields_numbered, value_for_key

SPECIFICATION = "Data/com.apple.CoreML/model.mlmodel"
DESCRIPTION, METADATA, USER_DEFINED = 2, 100, 100  # field numbers in Core ML's Model.proto


def write_with_description(content: bytes, contract: Contract, path: Path) -> None:
    with naming(path):
        path.write_bytes(content)
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr(zipfile.ZipInfo(KEY), contract.to_json())


def read_appended_contract(path: Path) -> Contract:
    try:
        with zipfile.ZipFile(path) as archive:
            return Contract.from_json(archive.read(KEY) if KEY in archive.namelist() else None, path)
    except zipfile.BadZipFile:
        raise ZooError(f"{path}: it has no '{KEY}' description. It is cut short, or not written by rcnn-zoo.") from None


def read_package_contract(path: Path) -> Contract:
    try:
        message = (path / SPECIFICATION).read_bytes()
        for number in (DESCRIPTION, METADATA):
            message = b"".join(fields_numbered(BytesIO(message), number))
        text = value_for_key(BytesIO(message), USER_DEFINED, KEY)
    except (ValueError, FileNotFoundError):
        raise ZooError(f"{path}: the package is damaged or cut short.") from None
    return Contract.from_json(text, path)
