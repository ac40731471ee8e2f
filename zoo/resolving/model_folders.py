"""Folders that stand for a model: a training run's, and one that `publish` wrote.

Such a folder yields its file in the preferred format if it has one, and otherwise its checkpoint.
"""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..checkpoints.headers import read_checkpoint_metadata
from ..errors import ZooError
from ..formats import format_of
from ..graph.onnx_files import read_onnx_contract
from ..hub.hugging_face import INDEX, read_index
from ..registry.metadata import Metadata
from ..registry.names import base_name
from ..registry.run_files import BEST, EXPORT, METRICS, RECIPE, RUN_FILES, STATE
from ..registry.run_summary import RunSummary

CHECKPOINT = "safetensors"
MAX_SUGGESTIONS = 5


def is_model_folder(folder: Path) -> bool:
    return _has_run_model(folder) or (folder / INDEX).is_file()


def model_file_in(folder: Path, preferred_format: str) -> Path:
    """Return the folder's file in the preferred format, or else its checkpoint."""
    if not is_model_folder(folder):
        raise _no_model_error(folder)
    files = _run_models(folder, preferred_format) if _has_run_model(folder) else _published_models(folder)
    for format in (preferred_format, CHECKPOINT):
        if format in files and files[format].is_file():
            if format_of(files[format]) != format:  # or a folder from elsewhere could have a program run unasked
                raise ZooError(f"{files[format]}: is not the {format} file that its folder should hold.")
            return files[format]
    raise ZooError(f"{files.get(CHECKPOINT, folder)}: the checkpoint of this folder's model is missing.")


def own_files(folder: Path) -> list[Path]:
    """Return the places of the files that `train` or `publish` wrote to a model's folder."""
    if _has_run_model(folder):
        return [folder / name for name in RUN_FILES]
    return [folder / INDEX, *_published_models(folder).values()]


def with_run_of(folder: Path | None, metadata: Metadata) -> Metadata:
    """Add a run's summary from its folder, if the metadata has none, as before format version 5."""
    if metadata.run or folder is None or not _has_run_model(folder):
        return metadata
    named = replace(metadata, run=RunSummary(base_name(folder)))
    with suppress(OSError, ValueError, LookupError, TypeError):  # the run did not finish, or lost one of these files
        metrics = json.loads((folder / METRICS).read_bytes())
        export = read_onnx_contract(folder / EXPORT)
        is_measured_file = export.metadata == metadata and export.validation == metrics["validation"]
        if is_measured_file:
            return replace(export, metadata=named).metadata_with_ap(metrics)
    return named


def _has_run_model(folder: Path) -> bool:
    return (folder / BEST).is_file() or (folder / EXPORT).is_file()


def _run_models(folder: Path, preferred_format: str) -> dict[str, Path]:
    """Return a run's model files by format, without an export that is not of its checkpoint, as of an earlier epoch."""
    checkpoint, export = folder / BEST, folder / EXPORT
    if preferred_format == "onnx" and checkpoint.is_file() and export.is_file():
        if read_onnx_contract(export).metadata != read_checkpoint_metadata(checkpoint):
            return {CHECKPOINT: checkpoint}
    return {CHECKPOINT: checkpoint, "onnx": export}


def _published_models(folder: Path) -> dict[str, Path]:
    index = folder / INDEX
    return {format: folder / name for format, (name, _) in read_index(index.read_bytes(), index).items()}


def _no_model_error(folder: Path) -> ZooError:
    if (folder / STATE).is_file() or (folder / RECIPE).is_file():
        return ZooError(
            f"{folder}: this run has no {BEST}, which it writes after its first epoch. If it was stopped, continue it "
            "with --resume (resume=True in Python)."
        )
    inside = [str(path.parent) for name in (BEST, INDEX) for path in sorted(folder.glob(f"*/{name}"))]
    advice = f"Name one of those in it, such as {', '.join(inside[:MAX_SUGGESTIONS])}" if inside else "Name a file"
    return ZooError(
        f"{folder}: is not the folder of a run or of a published model: it has no {BEST} or {INDEX}. {advice}."
    )
