"""Getting a model's self-contained file. Every command but `export` and `publish` gets its files here.

An ONNX file is filled from a template where one fits the model, and is otherwise exported, which needs torch.
"""

import hashlib
import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..checkpoints.saving import write_checkpoint
from ..checkpoints.tensor_checks import without_spare_heads
from ..errors import ZooError, installed, require
from ..files import atomic, write_json
from ..formats import backends, open_file
from ..graph.contract import Contract
from ..hub import hugging_face
from ..hub.cache import cache_folder, cached, source_hash
from ..inference.engine import Arrays, Options
from ..registry.catalogue import manifests_of
from ..registry.presets import NATIVE_OPSET, Preset
from ..registry.state_hash import state_hash
from ..registry.thresholds import with_threshold
from ..resolving.first_use import Unchecked, check_first_use
from ..resolving.locate import CatalogueModel, locate_file
from ..resolving.resolve import ResolvedModel, resolve
from ..text import printable
from .filling import check_shapes, why_not_fillable, write_filled


def write_model_file(
    model: ResolvedModel, path: Path, format: str, allow_untrained: bool = False, is_draft: bool = False
) -> None:
    """Writes the model's file with the default preset. A draft is an ONNX file that is only timed, and not checked."""
    reason = _why_torch_is_needed(model, format)
    if reason and not installed("torch"):
        raise ZooError(f"{model.card.name} needs torch, since {reason}: install 'rcnn-zoo[torch]'.")
    if not reason:  # whatever is made with torch is checked as it is built
        check_first_use(model.unchecked, _detect_without_torch)
    if format == "safetensors":
        _write_checked_checkpoint(model, path)
    elif not reason:
        with atomic(path) as filled:
            write_filled(model, filled, None if is_draft else _cpu_graph_verdict(model))
    elif is_draft:
        from ..building.factory import build
        from .onnx_presets import write_model_as_onnx

        write_model_as_onnx(build(model), Contract(model.card, Preset(opset=NATIVE_OPSET)), path, [])
    else:
        from .export_model import export_model

        print(f"Exporting {path.name}. That can take a minute or two.", file=sys.stderr)
        # It keeps its threshold, as a filled file does, so that all runtimes agree.
        card = with_threshold(model.card, model.card.recommended_threshold)
        export_model(replace(model, card=card), path, allow_untrained=allow_untrained, overwrite=True)


@contextmanager
def model_file(
    model: CatalogueModel | ResolvedModel, format: str, trust: bool = False, allow_untrained: bool = False
) -> Iterator[Path]:
    """Yields the model's file. The catalogue's files and all exports are kept in the cache.

    Other files take a second to make, and each setting that was tried would leave another, so they are not kept.
    """
    if isinstance(model, CatalogueModel):
        yield catalogue_file(model.name, format, trust)
    elif _why_torch_is_needed(model, format) and installed("torch") and not model.modules:  # no hash covers their code
        from ..building.factory import with_every_tensor

        whole = with_every_tensor(model)
        identity = f"{state_hash(whole.tensors)} {whole.card.to_dict()!a} {allow_untrained}"
        yield _cached(whole.card.name, identity, format, lambda: whole, allow_untrained)
    else:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            path = Path(folder, file_name(model.card.name, format))
            write_model_file(model, path, format, allow_untrained)
            yield path


def catalogue_file(name: str, format: str, trust: bool = False) -> Path:
    """Gives a catalogue model's file with its default weights and settings. A published one is downloaded."""
    backend = backends().get(format)
    is_exported = backend is not None and not backend.holds_onnx  # and not built from a template
    is_bundled = manifests_of(name)[0].file is not None and not is_exported
    if (address := hugging_face.catalogue_address(name)) and not is_bundled:
        with suppress(hugging_face.NotPublished):
            return locate_file(address, format, trust).path
    if is_exported:  # before the weights are downloaded
        require(f"A {format} file of {name}", "torch", "torch", "torchvision")
    return _cached(name, name, format, lambda: resolve(CatalogueModel(name)))


def _detect_without_torch(unchecked: Unchecked, image: np.ndarray) -> Arrays:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        write_filled(ResolvedModel(unchecked.card, unchecked.tensors, unchecked.card.name), Path(folder, "model.onnx"))
        return open_file(Path(folder, "model.onnx"), Options())({"images": image[None]})


def _why_torch_is_needed(model: ResolvedModel, format: str) -> str | None:
    if format == "safetensors":
        return "some of its layers must be drawn anew" if not model.tensors or model.changed_counts else None
    return why_not_fillable(model) if backends()[format].holds_onnx else f"it is wanted as {format}"


def file_name(name: str, format: str) -> str:
    """Return the name of a model's checkpoint or export."""
    return Path(name).name + (".safetensors" if format == "safetensors" else backends()[format].suffix)


def _cached(
    name: str, identity: str, format: str, model: Callable[[], ResolvedModel], allow_untrained: bool = False
) -> Path:
    def write(path: Path) -> None:
        path.unlink(missing_ok=True)  # it is damaged
        write_model_file(model(), path, format, allow_untrained)

    return cached(cache_folder() / "built" / _cache_key(identity) / file_name(name, format), write)


def _cache_key(identity: str) -> str:
    """Gives a file name that also changes with the code, so that an earlier release's file is never served."""
    return hashlib.sha256(f"{source_hash()} {identity}".encode()).hexdigest()[:32]


def _cpu_graph_verdict(model: ResolvedModel) -> dict[str, Any] | None:
    """Judges the quicker graph of a fillable model, if it has one. That takes seconds, so the verdict is kept."""
    if not model.card.spec.is_wide:
        return None
    note = cache_folder() / "verdicts" / _cache_key(f"{state_hash(model.tensors)} {model.card.spec!a}")
    with suppress(OSError, ValueError):
        return json.loads(note.read_bytes())

    require("An ONNX file", "", "onnx", "onnxruntime")
    from ..validation.cpu_graphs import judge_cpu_graph

    print(f"Checking the quicker graph of {printable(model.card.name)} for the CPU, once.", file=sys.stderr)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        write_filled(model, Path(folder, "model.onnx"))
        verdict = judge_cpu_graph(Path(folder, "model.onnx"))
    with suppress(OSError):  # it is then judged again
        write_json(note, verdict)
    return verdict


def _write_checked_checkpoint(model: ResolvedModel, path: Path) -> None:
    """Writes the tensors once they are shown to fit: by a template, or else by building the model."""
    if why_not_fillable(model) and installed("torch"):
        from ..building.factory import with_every_tensor

        model = with_every_tensor(model)
    elif installed("onnx"):
        check_shapes(model)
    write_checkpoint(path, without_spare_heads(model.tensors, model.card.spec.heads), model.card)
