"""What kind a model file is and what it says of itself, without loading its weights into a model."""

import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Literal

from ..errors import ZooError
from ..files import PathLike, is_occupied
from ..graph.contract import Contract
from ..graph.edge_files import read_appended_contract, read_package_contract
from ..graph.onnx_files import read_onnx_contract
from ..registry.card import Card
from ..registry.documents import KEY, parsed
from ..registry.presets import EDGE_FORMATS

Format = Literal["safetensors", "pickle", "onnx", "torchscript", "pt2", "tflite", "pte", "mlpackage"]
SUFFIXES = {"safetensors": ".safetensors", "onnx": ".onnx", "torchscript": ".pt", "pt2": ".pt2"}
SUFFIXES |= {format: f".{format}" for format in EDGE_FORMATS}
PROGRAMS = ("torchscript", "pt2")
EXPORTS = ("onnx", *PROGRAMS, *EDGE_FORMATS)


def format_of(path: PathLike) -> Format:
    """Gives a file's format by its content, since a `.pt` may be a state dict or TorchScript."""
    if Path(path).suffix.lower() == ".mlpackage" and Path(path).is_dir():
        return "mlpackage"
    try:
        with Path(path).open("rb") as file:
            start = file.read(32)
        if start.startswith(b"PK\x03\x04"):
            return _format_of_archive(path)
    except OSError as error:
        raise ZooError(f"{path}: {error.strerror}.") from None
    except (zipfile.BadZipFile, NotImplementedError, ValueError):  # the last two for a damaged version or name
        raise ZooError(f"{path}: the file is damaged or cut short.") from None
    if start[4:8] in (b"TFL3", b"ET12"):  # a flatbuffer's offset, then its kind
        return "tflite" if start[4:8] == b"TFL3" else "pte"
    if start[4:9] == b"\0\0\0\0{":  # the header's length, then the header
        return "safetensors"
    if start.startswith(b"\x80"):
        return "pickle"
    if start.startswith(b"\x08"):  # protobuf's first field: the IR version
        return "onnx"
    if start.startswith(b"version https://git-lfs"):
        raise ZooError(f"{path}: a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    raise ZooError(f"{path}: not a model file. Expected safetensors, a state dict, or an exported file.")


def _format_of_archive(path: PathLike) -> Format:
    with zipfile.ZipFile(path) as archive:
        names = {name.partition("/")[2] for name in archive.namelist()}
    if "archive_format" in names:
        return "pt2"
    return "torchscript" if "constants.pkl" in names else "pickle"


def read_contract(path: PathLike) -> Contract:
    """Gives an exported file's description. A program is not loaded for it."""
    format = format_of(path)
    if format not in EXPORTS:
        raise ZooError(f"{path}: not an exported file. Make one with `rcnn-zoo export`.")
    if format == "onnx":
        return read_onnx_contract(Path(path))
    if format in EDGE_FORMATS:
        return (read_package_contract if format == "mlpackage" else read_appended_contract)(Path(path))
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if is_description_entry(name)]
        return Contract.from_json(archive.read(names[0]) if names else None, path)


def check_replaceable(path: Path, by: str) -> None:
    """Refuses a path that holds anything but an earlier export, or an earlier checkpoint, of ours. `by` says which."""
    if not is_occupied(path):
        return
    held = "a file that rcnn-zoo did not write"
    with suppress(ZooError):
        is_export = format_of(path) in EXPORTS
        is_ours = read_contract(path) if is_export else read_card(path)
        if is_ours and is_export == (by == "export"):
            return
        held = "an exported file" if is_export else "a checkpoint"
    raise ZooError(f"{path}: holds {held}, which the {by} would replace. Choose another name.")


def is_description_entry(name: str) -> bool:
    """Tells whether this entry of a TorchScript or .pt2 archive is our document."""
    return name.endswith(f"/extra/{KEY}")


def read_card(path: PathLike) -> Card | None:
    """Gives a checkpoint's description, or None for bare weights."""
    if format_of(path) != "safetensors":
        return None
    text = safetensors_metadata(path).get(KEY)
    if not text:
        return None
    with parsed(text, path) as document:
        return Card.from_dict(document)


def safetensors_metadata(path: PathLike) -> dict[str, str]:
    """Gives a safetensors file's metadata, and checks that the file is as long as its header says."""
    import safetensors

    try:
        with safetensors.safe_open(path, "np") as file:
            return file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise ZooError(f"{path}: the file is damaged or cut short ({error}).") from None
