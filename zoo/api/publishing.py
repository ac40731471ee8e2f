"""A model's folder for the Hub: checkpoint, exports, reports, model card and index."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..build.checkpoints import state_hash, write_checkpoint
from ..build.engines import has_torchscript
from ..build.models import with_every_tensor
from ..build.resolve import ResolvedModel, resolve
from ..errors import ZooError
from ..export.exporting import export_model
from ..files import sha256, write_json
from ..formats.headers import SUFFIXES, read_contract
from ..hub.downloads import weights_file, weights_path
from ..hub.hugging_face import INDEX, INDEX_VERSION
from ..hub.locate import CatalogueModel
from ..hub.model_cards import README, has_our_card, write_catalogue_card, write_model_card
from ..registry import listing
from ..registry.catalogue import list_models, manifests_of
from ..validation.report import contract_lines


def write_model(
    resolved: ResolvedModel, folder: Path, repo: str | None, samples: Any, allow_untrained: bool = False
) -> list[Path]:
    """The index is written last, so a folder that has one is whole."""
    model = with_every_tensor(resolved)
    stem = re.sub(r"[^\w-]+", "_", model.card.name, flags=re.ASCII)
    exports = ["onnx", "torchscript"] if has_torchscript() else ["onnx"]
    files = {format: folder / f"{stem}{SUFFIXES[format]}" for format in (*exports, "safetensors")}
    _check_free(folder, files.values())

    reports = []
    for format in exports:
        print(f"Exporting {files[format].name}", flush=True)
        report = export_model(model, files[format], samples=samples, allow_untrained=allow_untrained)
        reports.append(folder / f"{files[format].name}.validation.json")
        write_json(reports[-1], report)
    write_checkpoint(files["safetensors"], model.tensors, model.card)

    facts = [*listing.card_lines(model.card), *_origin(model), *contract_lines(read_contract(files["onnx"]))]
    write_model_card(files["onnx"], repo, model.card.spec.heads, facts)
    index = {format: {"name": path.name, "sha256": sha256(path)} for format, path in files.items()}
    write_json(folder / INDEX, {"format_version": INDEX_VERSION, "files": index})
    return [*files.values(), *reports, folder / README, folder / INDEX]


def write_catalogue(pattern: str, folder: Path, repo: str | None, samples: Any) -> list[Path]:
    names = list_models(pattern)
    if not names:
        raise ZooError(f"No model matches {pattern!r}.")
    _check_free(folder, [])
    for name in names:  # a download that fails shows before the slow part
        weights_file(manifests_of(name)[0])
    write_catalogue_card(folder, repo, names)
    files = [folder / README]
    for name in names:
        address = f"{repo}/{name}" if repo else None
        files += write_model(resolve(CatalogueModel(name)), folder / name, address, samples)
    return files


def _check_free(folder: Path, files: Iterable[Path]) -> None:
    """Only what an earlier `publish` wrote is replaced."""
    if (folder / INDEX).is_file() or has_our_card(folder):
        return
    for path in (folder / README, *files):
        if path.exists():
            raise ZooError(f"{path}: is there already. Choose an empty folder.")


def _origin(model: ResolvedModel) -> Iterable[str]:
    """The manifest's figures and licence, if these are its very weights and settings."""
    name = model.card.name
    for manifest in manifests_of(name):
        if manifest.card(name) == model.card and weights_path(manifest).is_file():
            original = with_every_tensor(resolve(CatalogueModel(name), manifest.tag))
            if state_hash(original.tensors) == state_hash(model.tensors):
                return listing.weights_lines(name, manifest)
    return ()
