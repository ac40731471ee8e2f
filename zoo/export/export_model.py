"""A model in, a validated file out."""

from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from ..checkpoints.readers.headers import EXPORTS, SUFFIXES, check_replaceable, format_of
from ..checkpoints.user_models import model_to_export
from ..errors import ZooError, first_line, require
from ..files import PathLike, atomic
from ..graph.contract import Contract
from ..graph.onnx_files import read_onnx, write_onnx
from ..nn.rcnn import RCNN
from ..nn.reset_layers import check_trained, untrained_layers
from ..registry.presets import resolve_preset
from ..registry.state_hash import state_hash
from ..validation.probes import Probe, photos
from ..validation.report import Disagreement
from ..version import __version__
from . import programs

if TYPE_CHECKING:
    import numpy as np

FORMATS = {SUFFIXES[format]: format for format in EXPORTS}
MAX_SAMPLES = 16
MAX_CALIBRATION_SAMPLES = 64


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
    target: str | None = None,
    samples: Any = None,
    data: PathLike | None = None,
    images: PathLike | None = None,
    max_ap_loss: float | None = None,
    allow_untrained: bool = False,
) -> dict[str, Any]:
    """Writes ONNX (.onnx), TorchScript (.pt) or a torch.export program (.pt2), and returns its validation report.

    `model` is ours, torchvision's, or what `create_model` takes. It is exported as it is, with any edits, and is not
    changed. `preset` is a name or a YAML file; by default every axis is dynamic for which neither `size` (height,
    width) nor `batch` is given. `target` is "cpu" or "tensorrt", for a graph that is written for that one place.
    `samples` are images, or a folder of them, to validate and calibrate on. `data` is a
    labelled data set, with its images in `images` if need be: the report then holds the file's AP, and a lower
    precision may lose `max_ap_loss`, by default 0.01. Layers that were reset and not trained since are refused,
    unless `allow_untrained` is set. A file that fails is not kept: ZooError says where it first differs.
    """
    path = Path(path)
    format = check_writable(path)
    require("Export", "torch", "onnx", *(("onnxruntime", "onnxscript") if format == "onnx" else ()))
    from ..validation.accuracy import load_labelled
    from ..validation.validate import validate

    model, captured, edit = model_to_export(model)
    card = model._card
    choices = {"size": size, "batch": batch, "opset": opset, "paste_masks": paste_masks, "tunable": tunable}
    chosen = resolve_preset(preset, card.spec, format, precision=precision, target=target, **choices)
    warnings = _check_trained(model, allow_untrained)

    # Bad images and labels are named before the slow part.
    labelled = load_labelled(data, images, max_ap_loss, card)
    if samples is None and labelled is not None:
        samples = labelled.samples
    if chosen.precision == "int8" and samples is None:
        raise ZooError("int8 needs samples to calibrate on: a folder of images like those the model will see.")
    probes = photos(samples, MAX_CALIBRATION_SAMPLES if chosen.precision == "int8" else MAX_SAMPLES)
    contract = Contract(card, chosen, state_hash(model.state_dict()), library_versions(format))

    with atomic(path) as draft, torch.autocast("cpu", enabled=False):
        draft.touch()
        exact_weights = _write(captured, edit, contract, format, draft, probes)
        try:
            own_images = None if samples is None else [probe.image for probe in probes]
            report = validate(draft, model, own_images, None, labelled, exact_weights, with_cpu_graph=not edit)
        except Disagreement as error:
            advice = f" The model is edited: {edit}." if edit else ""
            raise Disagreement(
                f"{path} failed validation and was not written: {error}.{advice}", **error.facts
            ) from None
        report["warnings"] += warnings
        if edit:
            report["edit"] = edit
        _replace_description(draft, replace(contract, validation=report))
    return report


def check_writable(path: Path) -> str:
    """Gives the format that the name asks for."""
    format = FORMATS.get(path.suffix.lower())
    if format is None or path.is_dir():
        raise ZooError(f"{path}: name a file that ends in .onnx, .pt (TorchScript) or .pt2.")
    check_replaceable(path, "export")
    return format


def _check_trained(model: RCNN, allow_untrained: bool) -> list[str]:
    """Gives the report's warnings."""
    if not allow_untrained:
        check_trained(model, model._card.reset_layers)
    layers = ", ".join(untrained_layers(model, model._card.reset_layers))
    return [f"These layers were reset and are untrained: {layers}."] if layers else []


def _write(
    model: RCNN, edit: str | None, contract: Contract, format: str, path: Path, probes: list[Probe]
) -> "list[np.ndarray] | None":
    """Gives the weights as they were before rounding, for a lower precision."""
    try:
        if format == "onnx":
            from .onnx_capture import write_captured_onnx

            return write_captured_onnx(model, contract, path, probes)
        write = programs.write_pt2 if format == "pt2" else programs.write_torchscript
        write(model, contract, path)
        return None
    except (ZooError, OSError):
        raise
    except Exception as error:  # torch's exporters share no other base
        cause = f"The model is edited: {edit}. " if edit else ""
        raise ZooError(f"torch cannot capture this model as {format}. {cause}It says: {first_line(error)}") from error


def _replace_description(path: Path, contract: Contract) -> None:
    if format_of(path) == "onnx":
        write_onnx(read_onnx(path)[0], contract, path)
    else:
        programs.replace_description(path, contract)


def library_versions(format: str) -> dict[str, str]:
    versions = {"rcnn-zoo": __version__, "torch": str(torch.__version__)}
    if format == "onnx":
        import onnxruntime  # its distribution has several names

        versions |= {name: metadata.version(name) for name in ("onnx", "onnxscript")}
        versions["onnxruntime"] = onnxruntime.__version__
    return versions
