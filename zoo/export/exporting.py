"""A model in, a validated file out."""

import os
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from .. import __version__
from ..catalogue.contract import Contract
from ..catalogue.formats import SUFFIXES, format_of
from ..errors import ZooError, require
from ..files import PathLike, atomic
from ..nn.rcnn import RCNN
from ..registry.building import create_model, described_copy
from ..registry.checkpoints import state_hash
from .presets import resolve_preset

FORMATS = {suffix: format for format, suffix in SUFFIXES.items() if format != "safetensors"}


def export_model(
    model: Any,
    path: PathLike,
    preset: PathLike | None = None,
    *,
    size: tuple[int, int] | str | None = None,
    batch: int | None = None,
    opset: int | None = None,
    paste_masks: bool | None = None,
    tunable: bool | None = None,
    precision: str | None = None,
    samples: Any = None,
) -> dict[str, Any]:
    """Writes ONNX (.onnx), TorchScript (.pt) or a torch.export program (.pt2), and returns its validation report.

    `model` is ours, torchvision's, or what `create_model` takes; it is not changed. `preset` is a name or a YAML
    file; by default every axis is dynamic for which neither `size` (height, width) nor `batch` is given. `samples`
    are pictures, or a folder of them, to validate and calibrate on. A file that fails is not kept: ZooError names
    the first disagreement.
    """
    path = Path(path)
    if (format := FORMATS.get(path.suffix.lower())) is None or path.is_dir():
        raise ZooError(f"{path}: name a file that ends in .onnx, .pt (TorchScript) or .pt2.")
    if _is_checkpoint(path):
        raise ZooError(f"{path}: holds a checkpoint, which the export would replace. Choose another name.")
    require("Export", "torch", "numpy", "PIL", "onnx", *(("onnxruntime", "onnxscript") if format == "onnx" else ()))
    from .cases import photos
    from .judges import Disagreement
    from .validation import validate

    model = create_model(model) if isinstance(model, str | os.PathLike) else described_copy(model)
    card = model._describe()
    choices = {"size": size, "batch": batch, "opset": opset, "paste_masks": paste_masks, "tunable": tunable}
    chosen = resolve_preset(preset, card.spec, format, precision=precision, **choices)
    if chosen.precision == "int8" and samples is None:
        raise ZooError("int8 needs samples to calibrate on: a folder of pictures like those the model will see.")
    pictures = photos(samples, 64 if chosen.precision == "int8" else 16)  # a bad one is named before the slow part
    contract = Contract(card, chosen, state_hash(model.state_dict()), _versions(format))

    with atomic(path) as draft, torch.autocast("cpu", enabled=False):
        draft.touch()
        _write(model, contract, format, draft, pictures)
        try:
            report = validate(draft, model, None if samples is None else [case.image for case in pictures])
        except Disagreement as error:
            raise ZooError(f"{path} failed validation and was not written: {error}.") from None
        _describe(draft, replace(contract, validation=report), format)
    return report


def _is_checkpoint(path: Path) -> bool:
    try:
        return format_of(path) in ("pickle", "safetensors")
    except ZooError:
        return False


def _write(model: RCNN, contract: Contract, format: str, path: Path, pictures: list[Any]) -> None:
    from . import programs

    if format != "onnx":
        return (programs.write_pt2 if format == "pt2" else programs.write_torchscript)(model, contract, path)
    from .onnx_file import capture_onnx, write_onnx
    from .opsets import convert_opset
    from .precision import lowered

    assert contract.preset.opset is not None
    proto = lowered(capture_onnx(model, contract), contract, pictures)
    write_onnx(convert_opset(proto, contract.preset.opset), contract, path)


def _describe(path: Path, contract: Contract, format: str) -> None:
    if format == "onnx":
        from ..runtime.engines import read_onnx
        from .onnx_file import write_onnx

        write_onnx(read_onnx(path)[0], contract, path)
    else:
        from .programs import describe_program

        describe_program(path, contract)


def _versions(format: str) -> dict[str, str]:
    versions = {"rcnn-zoo": __version__, "torch": str(torch.__version__)}
    if format == "onnx":
        import onnxruntime  # its distribution has several names

        versions |= {name: metadata.version(name) for name in ("onnx", "onnxscript")}
        versions["onnxruntime"] = onnxruntime.__version__
    return versions
