"""Getting a model's self-contained file: published, filled into a bundled graph, or else exported here and kept."""

import hashlib
import json
import sys
import tempfile
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from ..checkpoints.locate import CatalogueModel, locate_file
from ..checkpoints.readers.headers import SUFFIXES, check_replaceable, read_contract
from ..checkpoints.resolve import ResolvedModel, resolve
from ..checkpoints.saving import write_checkpoint
from ..checkpoints.tensor_checks import without_spare_heads
from ..errors import installed, require
from ..files import atomic, write_json
from ..hub import hugging_face
from ..hub.cache import cache_folder, cached, source_hash
from ..outputs.earlier import keeping_earlier
from ..registry.catalogue import manifests_of
from ..registry.state_hash import state_hash
from .filling import check_shapes, needs_torch, why_not_fillable, write_filled


def catalogue_file(name: str, format: str, trust: bool = False) -> Path:
    """With the default weights and settings."""
    is_bundled = manifests_of(name)[0].file is not None and format != "torchscript"
    address = hugging_face.catalogue_address(name)
    if address and not is_bundled:
        try:
            return locate_file(address, format, trust).path
        except hugging_face.NotPublished:
            pass
    if format == "torchscript":
        require(f"A TorchScript file of {name}", "torch", "torch", "torchvision")
        return cached_export(resolve(CatalogueModel(name)), format)
    path = cache_folder() / "catalogue" / source_hash()[:16] / f"{name}{SUFFIXES[format]}"
    return cached(path, lambda path: write_model_file(resolve(CatalogueModel(name)), path, format))


def write_model_file(model: ResolvedModel, path: Path, format: str) -> None:
    """In the quickest way that there is. Only a file that no template can give is exported, which needs torch."""
    if format == "safetensors":
        _write_checked_checkpoint(model, path)
        return
    reason = why_not_fillable(model) if format == "onnx" else f"it is wanted as {format}"
    if reason is None:
        with atomic(path) as draft:
            write_filled(model, draft, cpu_graph_verdict(model))
        return
    if not installed("torch"):
        raise needs_torch(model, reason)
    from .export_model import export_model

    print(f"Exporting {path.name}. That can take a minute or two.", file=sys.stderr)
    export_model(model, path)


def keeping_other_weights(path: Path) -> AbstractContextManager:
    """For a command that writes an export. An earlier one may be the only copy of its weights, and is then kept."""
    check_replaceable(path, "export")
    return keeping_earlier(path, lambda each: read_contract(each).checkpoint_sha256)


def cpu_graph_verdict(model: ResolvedModel) -> dict[str, Any] | None:
    """Judges the quicker graph of a fillable model, if it has one. That takes seconds, so the verdict is kept."""
    if not model.card.spec.is_wide:
        return None
    identity = f"{source_hash()} {state_hash(model.tensors)} {model.card.spec!a}"
    note = cache_folder() / "verdicts" / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.json"
    with suppress(OSError, ValueError):
        return json.loads(note.read_bytes())
    require("An ONNX file", "", "onnx", "onnxruntime")
    from ..validation.cpu_graphs import judge_cpu_graph

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        write_filled(model, Path(folder, "model.onnx"))
        verdict = judge_cpu_graph(Path(folder, "model.onnx"))
    with suppress(OSError):  # it is then judged again
        write_json(note, verdict)
    return verdict


def _write_checked_checkpoint(model: ResolvedModel, path: Path) -> None:
    if why_not_fillable(model) and installed("torch"):
        from ..checkpoints.factory import with_every_tensor

        model = with_every_tensor(model)
    elif not model.tensors or model.changed_counts:
        raise needs_torch(model, "some of its layers must be drawn at random")
    elif installed("onnx"):
        check_shapes(model)
    write_checkpoint(path, without_spare_heads(model.tensors, model.card.spec.heads), model.card)


def cached_export(resolved: ResolvedModel, format: str, allow_untrained: bool = False) -> Path:
    """The model's default export in this format. Other weights, settings or code give another."""
    from ..checkpoints.factory import with_every_tensor
    from .export_model import export_model

    model = with_every_tensor(resolved)
    identity = f"{source_hash()} {state_hash(model.tensors)} {model.card.to_dict()!a} {allow_untrained}"
    folder = cache_folder() / "built" / hashlib.sha256(identity.encode()).hexdigest()[:16]

    def write(path: Path) -> None:
        print(f"Building {path.name}, once. That can take a minute or two.", file=sys.stderr)
        path.unlink(missing_ok=True)  # it is damaged
        export_model(model, path, allow_untrained=allow_untrained)

    return cached(folder / f"{Path(model.card.name).name}{SUFFIXES[format]}", write)
