"""Getting a model's self-contained file: bundled, published, or else exported here once and kept."""

import hashlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import ZooError, installed
from ..formats.headers import SUFFIXES
from ..hub import hugging_face
from ..hub.bundled import bundled_file, is_bundled
from ..hub.cache import cache_folder, cached, source_hash
from ..hub.locate import CatalogueModel, locate_file

if TYPE_CHECKING:
    from ..build.resolve import ResolvedModel


def catalogue_file(name: str, format: str, trust: bool = False) -> Path:
    if is_bundled(name) and format in ("onnx", "safetensors"):
        return bundled_file(name, format)
    if address := hugging_face.catalogue_address(name):
        try:
            return locate_file(address, format, trust).path
        except hugging_face.NotPublished:
            if not installed("torch"):
                raise
    if not installed("torch"):
        raise ZooError(
            f"No prebuilt {format} file of {name} is at hand. Install 'rcnn-zoo[torch]' to build it, or set "
            f"{hugging_face.CATALOGUE_SETTING} to a repository that holds it. The lite models are bundled as ONNX."
        )
    from ..build.resolve import resolve

    return cached_export(resolve(CatalogueModel(name)), format)


def cached_export(resolved: "ResolvedModel", format: str, allow_untrained: bool = False) -> Path:
    """The model's default file in this format. Other weights, settings or code give another."""
    from ..build.checkpoints import state_hash, write_checkpoint
    from ..build.models import with_every_tensor
    from ..export.exporting import export_model

    model = with_every_tensor(resolved)
    identity = f"{source_hash()} {state_hash(model.tensors)} {model.card!a} {allow_untrained}"
    folder = cache_folder() / "built" / hashlib.sha256(identity.encode()).hexdigest()[:16]

    def write(path: Path) -> None:
        print(f"Building {path.name}, once. That can take a minute or two.", file=sys.stderr)
        if format == "safetensors":
            write_checkpoint(path, model.tensors, model.card)
        else:
            export_model(model, path, allow_untrained=allow_untrained)

    return cached(folder / f"{Path(model.card.name).name}{SUFFIXES[format]}", write)
