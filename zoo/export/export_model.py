"""A model in, a validated file out."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ..earlier import FileGuard
from ..errors import ZooError, require
from ..files import PathLike
from ..formats import Backend, backends, check_supported
from ..graph.contract import Contract
from ..live_models.user_models import model_to_export
from ..nn.rcnn import RCNN
from ..nn.reset_layers import check_trained, untrained_layers
from ..registry.card import Card
from ..registry.state_hash import state_hash
from ..registry.support import listed
from ..registry.thresholds import changes_since_run, unmeasured_note, with_threshold
from ..validation.probes import photos
from ..validation.report import Disagreement
from ..version import __version__
from .options import ExportOptions
from .preset_choice import resolve_preset
from .sidecars import sidecars_of, write_sidecars
from .triton import check_servable, write_triton_folder
from .writer import Writer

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
    overwrite: bool = False,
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

    `data_format` chooses among the formats in the folder of `data`. A file that is in the way moves to `earlier`. With
    `overwrite`, one that the last export wrote is replaced instead.

    A trained model whose settings were changed since its run does not keep that run's threshold. With `data` a new
    one is measured; without, the file has the default, and its report says so.
    """
    return export_with_options(model, Path(path), ExportOptions.from_arguments(locals()))


def export_with_options(
    model: Any, path: Path, options: ExportOptions, inputs: Sequence[object] = ()
) -> dict[str, Any]:
    """Do what `export_model` does, with its keywords as one object. `inputs` are further files that must stay."""
    backend = check_writable(path)
    guard = FileGuard(path.parent, options.overwrite, [model, options.preset, options.data, *inputs])
    guard.check(path, *sidecars_of(path))
    asked = {"runtime": options.runtime, "triton": options.triton}
    check_supported(backend, [(option, value) for option, value in asked.items() if value is not None])
    versions = library_versions(backend, options.runtime)

    model, captured, edit, original = model_to_export(model)
    card = model._card
    preset = resolve_preset(options.preset, card.spec, backend.name, **options.choices)
    warnings = _check_trained(model, options.allow_untrained)
    if options.triton is not None:
        check_servable(Path(options.triton), preset)

    # Bad images and labels are named before the slow part.
    labelled, samples = options.load_images(card)
    calibrates = preset.precision in backend.calibrated_precisions
    if calibrates and samples is None:
        raise ZooError(
            f"{preset.precision} needs samples to calibrate on: a folder of images like those the model will see."
        )
    probes = photos(samples, MAX_CALIBRATION_SAMPLES if calibrates else MAX_SAMPLES, card.spec.transform)
    if card.spec.backbone.name.startswith("timm/swin") and backend.is_traced and not preset.size:
        # torch would take many minutes to find that out.
        if samples is None or options.preset is not None:
            raise ZooError(f"{path}: timm's Swin can be exported only for one size of image. Give it with --size.")
        height, width = (max(probe.image.shape[axis] for probe in probes) for axis in (0, 1))
        preset = resolve_preset(None, card.spec, backend.name, **{**options.choices, "size": (height, width)})
        warnings.append(f"timm's Swin needs one size of image, so the file has that of the samples, {height}x{width}.")
    if changes_since_run(card):
        threshold = _best_threshold(model, labelled) if labelled else None
        if threshold is None:
            warnings.append(unmeasured_note(card))
        card = with_threshold(card, threshold or Card.recommended_threshold)
    contract = backend.contract_for(Contract(card, preset, state_hash(model.state_dict()), versions))
    writer = Writer(captured, backend, edit, probes)

    with guard.writing(path) as draft, torch.autocast("cpu", enabled=False):
        draft.mkdir() if backend.is_folder else draft.touch()
        writer.write(contract, draft)
        try:
            own_images = None if samples is None else [probe.image for probe in probes]
            report = _validated(draft, model, writer, own_images, options.runtime, labelled, original)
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
        backend.replace_description(writer, replace(contract, validation=report), draft)

    # An earlier export's sidecars must not pass for this one's.
    if options.sidecar or any(each.exists() for each in sidecars_of(path)):
        write_sidecars(guard, path, contract)
    if options.triton is not None:
        write_triton_folder(FileGuard(Path(options.triton), options.overwrite), path, contract)
    return report


def check_writable(path: Path) -> Backend:
    """Return the backend of the format that the name asks for."""
    by_suffix = {backend.suffix: backend for backend in backends().values()}
    backend = by_suffix.get(path.suffix.lower())
    if backend is None or (path.is_dir() and not backend.is_folder):
        raise ZooError(f"{path}: name a file that ends in {listed(by_suffix)}.")
    return backend


def _validated(
    path: Path, model: RCNN, writer: Writer, images: Any, runtime: str | None, labelled: Any, original: Any
) -> dict:
    """Return the report on a file. Where its runtime cannot run, the same graph is validated as ONNX in its place."""
    from ..validation.validate import validate

    backend = writer.backend
    if backend.runs_here():
        is_plain = not writer.edit and not model._card.spec.own_modules  # the rewriting for a CPU knows our layers only
        with_cpu_graph = is_plain and backend.holds_onnx
        return validate(
            path, model, images, runtime, labelled, writer.exact_weights, with_cpu_graph, writer.write, original
        )
    contract = backend.describe(path)
    onnx = backends()["onnx"]
    preset = replace(contract.preset, opset=onnx.default_opset(contract.preset.target))
    with tempfile.TemporaryDirectory() as folder:
        stand_in = Path(folder, "model.onnx")
        replace(writer, backend=onnx).write(onnx.contract_for(replace(contract, preset=preset)), stand_in)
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


def library_versions(backend: Backend, runtime: str | None = None) -> dict[str, str]:
    """Return the versions of the libraries that write and run a format, or name those that are missing."""
    require("Export", "torch", "torch", "onnx", *(() if backend.is_program else ("onnxruntime", "onnxscript")))
    return {"rcnn-zoo": __version__, "torch": str(torch.__version__)} | backend.versions(runtime)
