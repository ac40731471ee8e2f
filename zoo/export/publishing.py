"""A model's folder for the Hub: checkpoint, exports, reports, model card and index."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..catalogue import hub, listing
from ..catalogue.card import FORMAT_VERSION, Card
from ..catalogue.contract import Contract
from ..catalogue.downloads import weights_file, weights_path
from ..catalogue.formats import SUFFIXES
from ..catalogue.hub import CATALOGUE_SETTING, INDEX, SCHEME
from ..catalogue.models import list_models, manifests_of
from ..errors import ZooError
from ..files import sha256, write_bytes, write_json
from ..nn.rcnn import RCNN
from ..opening import describe
from ..registry.building import create_model, save_model
from ..registry.checkpoints import state_hash
from .exporting import export_model
from .programs import has_torchscript

CARD = "README.md"
FRONT_MATTER = "---\nlibrary_name: rcnn-zoo\npipeline_tag: {task}\ntags: [r-cnn, onnx, pytorch]\n---\n"
START, END = b"<!-- rcnn-zoo publish rewrites from here -->\n", b"\n<!-- to here -->\n"
USAGE = """
## Use

```python
import zoo

result = zoo.Predictor("{source}")("photo.jpg")  # needs no torch
```

The ONNX file also runs in plain ONNX Runtime: it takes RGB pixels as decoded, and gives boxes in those pixels.
Rows past `num_detections` are zero.
"""
TASKS = {"faster": "object-detection", "mask": "image-segmentation", "keypoint": "keypoint-detection"}


def write_model(model: RCNN, folder: Path, repo: str | None, samples: Any) -> list[Path]:
    """The index is written last, so a folder that has one is whole."""
    card = model._describe()
    stem = re.sub(r"[^\w-]+", "_", card.name, flags=re.ASCII)
    formats = ["onnx", *["torchscript"] * has_torchscript(), "safetensors"]
    files = {format: folder / f"{stem}{SUFFIXES[format]}" for format in formats}
    _check_free(folder, files.values())
    reports = []
    for format in formats[:-1]:
        print(f"Exporting {files[format].name}", flush=True)
        reports.append(folder / f"{files[format].name}.validation.json")
        write_json(reports[-1], export_model(model, files[format], samples=samples))
    save_model(model, files["safetensors"])
    _write_card(folder, repo, card.spec.family, _model_card(card, files["onnx"], repo, _origin(model)))
    index = {format: {"name": path.name, "sha256": sha256(path)} for format, path in files.items()}
    write_json(folder / INDEX, {"format_version": FORMAT_VERSION, "files": index})
    return [*files.values(), *reports, folder / CARD, folder / INDEX]


def write_catalogue(pattern: str, folder: Path, repo: str | None, samples: Any) -> list[Path]:
    if not (names := list_models(pattern)):
        raise ZooError(f"No model matches {pattern!r}.")
    _check_free(folder, [])
    for name in names:  # a download that fails shows before the slow part
        weights_file(manifests_of(name)[0])
    usage = f"```\nexport {CATALOGUE_SETTING}={repo or 'OWNER/NAME'}\nrcnn-zoo predict {names[0]} photo.jpg\n```"
    links = "\n".join(f"- [{name}]({name}/{CARD})" for name in names)
    _write_card(folder, repo, "faster", f"# rcnn-zoo\n\nValidated R-CNN files.\n\n{usage}\n\n{links}\n")
    files = [folder / CARD]
    for name in names:
        files += write_model(create_model(name), folder / name, repo and f"{repo}/{name}", samples)
    return files


def _write_card(folder: Path, repo: str | None, family: str, text: str) -> None:
    """Whatever the owner wrote outside our part of an existing card, here or on the Hub, stays."""
    old = (folder / CARD).read_bytes() if (folder / CARD).is_file() else repo and hub.existing(f"{SCHEME}{repo}", CARD)
    before, _, rest = (old or FRONT_MATTER.format(task=TASKS[family]).encode()).partition(START.strip())
    after = rest.rpartition(END.strip())[2].lstrip(b"\r\n")
    write_bytes(folder / CARD, before.rstrip() + b"\n\n" + START + text.encode() + END + after)


def _check_free(folder: Path, files: Iterable[Path]) -> None:
    """Only what an earlier `publish` wrote is replaced."""
    ours = (folder / INDEX).is_file() or ((folder / CARD).is_file() and START.strip() in (folder / CARD).read_bytes())
    for path in () if ours else (folder / CARD, *files):
        if path.exists():
            raise ZooError(f"{path}: is there already. Choose an empty folder.")


def _origin(model: RCNN) -> Iterable[str]:
    """The manifest's figures and licence, if these are its very weights and settings."""
    card = model._describe()
    for manifest in manifests_of(card.name):
        if manifest.card(card.name) == card and weights_path(manifest).is_file():
            if state_hash(create_model(card.name, manifest.tag).state_dict()) == state_hash(model.state_dict()):
                return listing.weights_lines(card.name, manifest)
    return ()


def _model_card(card: Card, onnx: Path, repo: str | None, origin: Iterable[str]) -> str:
    contract = describe(str(onnx))
    assert isinstance(contract, Contract)
    # Names are the user's text. An indented block shows them as they are, whatever markup they hold.
    facts = "\n".join([*listing.card_lines(card), *origin, *listing.contract_lines(contract)]).splitlines()
    source = f"{SCHEME}{repo}" if repo else onnx.name
    return f"# `{onnx.stem}`\n\n" + "".join(f"    {line}\n" for line in facts) + USAGE.format(source=source)
