"""A model in, a validated file out."""

import tempfile
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from ..checkpoints.headers import EXPORTS, PROGRAMS, SUFFIXES, check_replaceable, read_contract
from ..errors import ZooError, require
from ..files import PathLike, atomic
from ..graph.contract import Contract
from ..inference.runtimes import runtime_for
from ..inference.runtimes.core_ml import has_core_ml
from ..inference.runtimes.opencv import import_opencv
from ..live_models.user_models import model_to_export
from ..nn.rcnn import RCNN
from ..nn.reset_layers import check_trained, untrained_layers
from ..registry.card import Card
from ..registry.presets import EDGE_FORMATS, EDGE_OPSET, resolve_preset
from ..registry.state_hash import state_hash
from ..registry.thresholds import changes_since_run, unmeasured_note, with_threshold
from ..validation.probes import photos
from ..validation.report import Disagreement
from ..version import __version__
from .converters import converter_versions
from .sidecars import sidecars_of, write_sidecars
from .triton import check_servable, write_triton_folder
from .writer import Writer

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
    nms_rounds: int | None = None,
    nms_candidates: int | None = None,
    channels_first: bool | None = None,
    float_input: bool | None = None,
    bgr: bool | None = None,
    runtime: str | None = None,
    sidecar: bool = False,
    triton: PathLike | None = None,
    samples: Any = None,
    data: PathLike | None = None,
    images: PathLike | None = None,
    data_format: str | None = None,
    max_ap_loss: float | None = None,
    allow_untrained: bool = False,
) -> dict[str, Any]:
    """Writes a model as one file, and returns its validation report.

    The path's ending chooses ONNX (.onnx), TorchScript (.pt), torch.export (.pt2), LiteRT (.tflite), ExecuTorch (.pte)
    or Core ML (.mlpackage). `model` is ours, torchvision's, or what `create_model` takes. It is exported as it is, with
    any edits, and is not changed. `preset` is a name or a YAML file; by default every axis is dynamic for which neither
    `size` (height, width) nor `batch` is given. `target` is "cpu", "tensorrt" or "edge", for a graph that is written
    for such a place. `runtime` is the one in which an ONNX file is validated. `sidecar` also writes the class names and
    the threshold beside the file, and `triton` is a model's folder to add it to.

    `samples` are images, or a folder of them, to validate and calibrate on. `data` is a
    labelled data set, with its images in `images` if need be: the report then holds the file's AP, and a lower
    precision may lose `max_ap_loss`, by default 0.01. Layers that were reset and not trained since are refused,
    unless `allow_untrained` is set. A file that fails is not kept: ZooError says where it first differs.

    `data_format` chooses among the formats in the folder of `data`.

    A trained model whose settings were changed since its run does not keep that run's threshold. With `data` a new
    one is measured; without, the file has the default, and its report says so.
    """
    path = Path(path)
    format = check_writable(path)
    versions = library_versions(format, runtime)
    from ..validation.accuracy import load_labelled

    model, captured, edit, original = model_to_export(model)
    card = model._card
    choices: dict[str, Any] = {"size": size, "batch": batch, "opset": opset, "precision": precision}
    choices |= {"paste_masks": paste_masks, "tunable": tunable, "nms_rounds": nms_rounds}
    choices |= {"nms_candidates": nms_candidates, "channels_first": channels_first, "float_input": float_input}
    choices |= {"bgr": bgr, "target": target}
    chosen = resolve_preset(preset, card.spec, format, **choices)
    warnings = _check_trained(model, allow_untrained)
    if triton is not None:
        check_servable(Path(triton), chosen, format)

    # Bad images and labels are named before the slow part.
    labelled = load_labelled(data, images, max_ap_loss, card, data_format)
    if samples is None and labelled is not None:
        samples = labelled.samples
    calibrates = chosen.precision == "int8" and format == "onnx"
    if calibrates and samples is None:
        raise ZooError("int8 needs samples to calibrate on: a folder of images like those the model will see.")
    probes = photos(samples, MAX_CALIBRATION_SAMPLES if calibrates else MAX_SAMPLES, card.spec.transform)
    if card.spec.backbone.name.startswith("timm/swin") and format != "torchscript" and not chosen.size:
        # torch would take many minutes to find that out.
        if samples is None or preset is not None:
            raise ZooError(f"{path}: timm's Swin can be exported only for one size of image. Give it with --size.")
        height, width = (max(probe.image.shape[axis] for probe in probes) for axis in (0, 1))
        chosen = resolve_preset(None, card.spec, format, **choices | {"size": (height, width)})
        warnings.append(f"timm's Swin needs one size of image, so the file has that of the samples, {height}x{width}.")
    if changes_since_run(card):
        threshold = _best_threshold(model, labelled) if labelled else None
        if threshold is None:
            warnings.append(unmeasured_note(card))
        card = with_threshold(card, threshold or Card.recommended_threshold)
    contract = Contract(card, chosen, state_hash(model.state_dict()), versions, runtime=EDGE_FORMATS.get(format))
    writer = Writer(captured, edit, format, probes)

    with atomic(path) as draft, torch.autocast("cpu", enabled=False):
        draft.mkdir() if format == "mlpackage" else draft.touch()
        writer.write(contract, draft)
        try:
            own_images = None if samples is None else [probe.image for probe in probes]
            report = _validated(draft, model, writer, own_images, runtime, labelled, original)
        except Disagreement as error:
            advice = f" The model is edited: {edit}." if edit else ""
            raise Disagreement(
                f"{path} failed validation and was not written: {error}.{advice}", **error.facts
            ) from None
        except ZooError as error:
            raise ZooError(str(error).replace(str(draft), str(path))) from None
        report["warnings"] += warnings
        if edit:
            report["edit"] = str(edit)
        writer.replace_description(replace(contract, validation=report), draft)

    if sidecar or any(each.exists() for each in sidecars_of(path)):  # an earlier export's must not pass for this one's
        write_sidecars(path, contract)
    if triton is not None:
        write_triton_folder(Path(triton), path, contract)
    return report


def check_writable(path: Path) -> str:
    """Gives the format that the name asks for."""
    format = FORMATS.get(path.suffix.lower())
    if format is None or (path.is_dir() and format != "mlpackage"):
        raise ZooError(f"{path}: name a file that ends in .onnx, .pt (TorchScript), .pt2, .tflite, .pte or .mlpackage.")
    check_replaceable(path, "export")
    return format


def _validated(
    path: Path, model: RCNN, writer: Writer, images: Any, runtime: str | None, labelled: Any, original: Any
) -> dict:
    """Gives the report on a file. Where Core ML cannot run, the same graph is validated as ONNX in its place."""
    from ..validation.validate import validate

    if writer.format != "mlpackage" or has_core_ml():
        is_plain = not writer.edit and not model._card.spec.own_modules  # the rewriting for a CPU knows our layers only
        return validate(path, model, images, runtime, labelled, writer.exact_weights, is_plain, writer.write, original)
    contract = read_contract(path)
    with tempfile.TemporaryDirectory() as folder:
        stand_in = Path(folder, "model.onnx")
        as_onnx = replace(contract, preset=replace(contract.preset, opset=EDGE_OPSET), runtime=None)
        replace(writer, format="onnx").write(as_onnx, stand_in)
        report = validate(stand_in, model, images, None, labelled, original=original)
    return {"passed": None, "warnings": report.pop("warnings"), "same_graph_as_onnx": report}


def _best_threshold(model: RCNN, labelled: Any) -> float | None:
    """Measure the threshold that best balances precision and recall, if the model finds anything."""
    from ..evaluation.report import threshold_text
    from ..evaluation.scoring import detections_of, score_detections
    from ..inference.torch_engines import Eager

    detections = detections_of(Eager(model), labelled.records, labelled.labels, None)
    best = score_detections(detections._replace(kinds=["bbox"]))["threshold"]["score"]
    return float(threshold_text(best)) if best else None


def _check_trained(model: RCNN, allow_untrained: bool) -> list[str]:
    """Gives the report's warnings."""
    if not allow_untrained:
        check_trained(model, model._card.reset_layers)
    layers = ", ".join(untrained_layers(model, model._card.reset_layers))
    return [f"These layers were reset and are untrained: {layers}."] if layers else []


def library_versions(format: str, runtime: str | None = None) -> dict[str, str]:
    """Gives the versions of the libraries that write and run a format, or names those that are missing."""
    require("Export", "torch", "torch", "onnx", *(() if format in PROGRAMS else ("onnxruntime", "onnxscript")))
    versions = {"rcnn-zoo": __version__, "torch": str(torch.__version__)}
    if format in PROGRAMS:
        if runtime:
            raise ZooError("A runtime is for ONNX files.")
        return versions
    runtime = runtime_for(format, runtime, f"The format {format}")
    if format in EDGE_FORMATS:
        return versions | converter_versions(runtime)
    import onnxruntime  # its distribution has several names

    versions |= {name: metadata.version(name) for name in ("onnx", "onnxscript")}
    versions["onnxruntime"] = onnxruntime.__version__
    if runtime == "opencv":
        versions["opencv"] = import_opencv().__version__
    elif runtime == "openvino":
        require("OpenVINO", "openvino", "openvino")
        versions["openvino"] = metadata.version("openvino")
    return versions
