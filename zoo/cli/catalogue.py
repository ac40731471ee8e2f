"""`rcnn-zoo list`, `info` and `download`."""

from pathlib import Path
from typing import Literal

from ..errors import ZooError
from .options import Output, Trust


def list_(pattern: str = "*", /) -> None:
    """List the catalogue's models.

    Parameters
    ----------
    pattern
        A part of a name, or a pattern such as 'mask*'.
    """
    from ..catalogue.listing import model_rows

    rows = list(model_rows(pattern if set(pattern) & set("*?[") else f"*{pattern}*"))
    if len(rows) == 1:
        raise ZooError(f"No model matches {pattern!r}.")
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    print("\nThe bundled models were trained briefly, for the first run and for fine-tuning. Their AP is for people")
    print("in 200 pictures; the others' is torchvision's own, on COCO val2017.")


def info(model: str, /, *, json: bool = False) -> None:
    """Describe a model or a file.

    Parameters
    ----------
    json
        Print the whole description, as JSON.
    """
    from json import dumps

    from ..catalogue import listing
    from ..catalogue.contract import Contract
    from ..opening import describe, is_name

    found = describe(model)
    if json:
        print(dumps(found.to_dict(), indent=2))
    elif isinstance(found, Contract):
        print(*listing.card_lines(found.card), *listing.contract_lines(found), sep="\n")
    else:
        print(listing.about(model) if is_name(model) else "\n".join(listing.card_lines(found)))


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

    from ..catalogue.hub import is_address
    from ..files import atomic, sha256
    from ..opening import local_file, obtain

    source = local_file(model, format, trust) if is_address(model) else obtain(model, format, trust)
    target, digest = output / source.name, sha256(source)
    if target.exists() and sha256(target) != digest:
        raise ZooError(f"{target}: a different file is there already. Remove it, or choose another folder with -o.")
    with atomic(target) as draft, open_with_bar(source, "rb", transient=True) as old, draft.open("wb") as new:
        shutil.copyfileobj(old, new)
    print(f"{target}: {target.stat().st_size / 1e6:.1f} MB, SHA-256 {digest}")
