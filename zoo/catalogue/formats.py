"""Telling model files apart by their content: a `.pt` may be a state dict or TorchScript."""

import zipfile
from pathlib import Path
from typing import Literal

from ..errors import ZooError
from ..files import PathLike
from .card import KEY

Format = Literal["safetensors", "pickle", "onnx", "torchscript", "pt2"]
SUFFIXES = {"safetensors": ".safetensors", "onnx": ".onnx", "torchscript": ".pt", "pt2": ".pt2"}


def format_of(path: PathLike) -> Format:
    try:
        with Path(path).open("rb") as file:
            start = file.read(32)
        if start.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(path) as archive:
                names = {name.partition("/")[2] for name in archive.namelist()}
            return "pt2" if "archive_format" in names else "torchscript" if "constants.pkl" in names else "pickle"
    except OSError as error:
        raise ZooError(f"{path}: {error.strerror}.") from None
    except zipfile.BadZipFile:
        raise ZooError(f"{path}: the file is damaged or cut short.") from None
    if start[4:9] == b"\0\0\0\0{":  # the header's length, then the header
        return "safetensors"
    if start.startswith(b"\x80"):
        return "pickle"
    if start.startswith(b"\x08"):  # protobuf's first field: the IR version
        return "onnx"
    if start.startswith(b"version https://git-lfs"):
        raise ZooError(f"{path}: a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    raise ZooError(f"{path}: not a model file. Expected safetensors, a state dict, ONNX, TorchScript or .pt2.")


def program_description(path: PathLike) -> bytes | None:
    """Our JSON document inside a TorchScript or .pt2 file, read without loading the program."""
    with zipfile.ZipFile(path) as archive:
        return next((archive.read(name) for name in archive.namelist() if name.endswith(f"/extra/{KEY}")), None)
