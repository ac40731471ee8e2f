"""`rcnn-zoo download`."""

from pathlib import Path
from typing import Literal

from ..errors import ZooError
from .options import Output, Trust


def download(
    model: str,
    /,
    *,
    format: Literal["onnx", "torchscript", "safetensors"] = "onnx",
    output: Output = Path(),
    trust: Trust = False,
) -> None:
    """Get one self-contained file of a model: bundled, published, or else built here.

    Parameters
    ----------
    output
        The folder to put it in.
    """
    import shutil

    from rich.progress import open as open_with_bar

    from ..api.model_files import catalogue_file
    from ..files import atomic, sha256
    from ..hub.hugging_face import is_address
    from ..hub.locate import CatalogueModel, ModelFile, locate

    location = locate(model, format, trust)
    if isinstance(location, CatalogueModel):
        source = catalogue_file(location.name, format, trust)
    elif isinstance(location, ModelFile) and is_address(model):
        source = location.path
    else:
        raise ZooError(f"{model}: is a file already. Name a model of the catalogue, or hf://owner/repo.")
    target = output / source.name
    digest = sha256(source)
    if target.exists() and sha256(target) != digest:
        raise ZooError(f"{target}: a different file is there already. Remove it, or choose another folder with -o.")
    with atomic(target) as draft, open_with_bar(source, "rb", transient=True) as old, draft.open("wb") as new:
        shutil.copyfileobj(old, new)
    print(f"{target}: {target.stat().st_size / 1e6:.1f} MB, SHA-256 {digest}")
