"""`rcnn-zoo download`."""

from pathlib import Path
from typing import Literal

from ..errors import ZooError
from .options import Config, LabelFile, Model, Output, Settings, Trust, Weights, overrides


def download(
    model: Model,
    /,
    *,
    format: Literal["onnx", "torchscript", "safetensors"] = "onnx",
    output: Output = Path(),
    trust: Trust = False,
    weights: Weights = "default",
    config: Config = None,
    labels: LabelFile = None,
    settings: Settings = None,
) -> None:
    """Get one self-contained file of a model. ONNX and safetensors need no torch.

    Parameters
    ----------
    output
        The folder to put it in.
    """
    import tempfile

    from ..checkpoints.locate import CatalogueModel, ModelFile, locate
    from ..checkpoints.readers.headers import SUFFIXES
    from ..checkpoints.resolve import resolve
    from ..export.model_files import catalogue_file, write_model_file
    from ..hub.hugging_face import is_address

    keywords = overrides(weights, settings, config, labels)
    location = locate(model, "safetensors" if keywords else format, trust)
    if not isinstance(location, CatalogueModel) and not is_address(model):
        raise ZooError(
            f"{model}: is a file already. Name a model of the catalogue, or hf://owner/repo. For a checkpoint, see "
            "`rcnn-zoo convert`."
        )
    if keywords:
        resolved = resolve(location, **keywords)
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, f"{Path(resolved.card.name).name}{SUFFIXES[format]}")
            write_model_file(resolved, source, format)
            _copy(source, output)
    elif isinstance(location, ModelFile):
        _copy(location.path, output)
    else:
        _copy(catalogue_file(model, format, trust), output)


def _copy(source: Path, folder: Path) -> None:
    import shutil

    from ..files import atomic, sha256

    target = folder / source.name
    digest = sha256(source)
    if target.exists() and sha256(target) != digest:
        raise ZooError(f"{target}: a different file is there already. Remove it, or choose another folder with -o.")
    with atomic(target) as draft:
        shutil.copyfile(source, draft)
    print(f"{target}: {target.stat().st_size / 1e6:.1f} MB, SHA-256 {digest}")
