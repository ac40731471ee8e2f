"""The model card, which is the README.md of a published folder."""

from collections.abc import Iterable
from pathlib import Path

from ..files import write_bytes
from ..registry.listing import input_pixels
from ..registry.metadata import Metadata
from ..registry.settings import HEADS
from ..registry.usage import example_image, python_string
from ..text import printable
from .hugging_face import CATALOGUE_SETTING, SCHEME, read_if_present

README = "README.md"
FRONT_MATTER = "---\nlibrary_name: rcnn-zoo\npipeline_tag: {task}\ntags: [r-cnn, onnx, pytorch]\n---\n"
START = b"<!-- rcnn-zoo publish rewrites from here -->"
END = b"<!-- to here -->"
USAGE = """
## Use

```python
import zoo

result = zoo.Predictor({source})("{image}")  # needs no torch
model = zoo.load_model({checkpoint})  # in PyTorch
```

The ONNX file also runs in plain ONNX Runtime: it accepts {pixels}, and returns boxes in those pixels.
Rows past `num_detections` are zero.
"""
TILES = """
The model was trained on tiles of {tile}×{tile} pixels, and the ONNX file does not cut them. `Predictor` does. In plain
ONNX Runtime, pass it one such tile at a time, and merge the detections: a whole large image is shrunk, and its objects
are missed.
"""
DEFAULT_TASK = "object-detection"


def write_model_card(onnx_file: Path, repo: str | None, metadata: Metadata, facts: Iterable[str]) -> None:
    """Write the README.md beside a model's ONNX file, with the `facts` and how to use it."""
    # Names are the user's text. An indented block shows them as they are, whatever markup they hold.
    block = "".join(f"    {line}\n" for line in printable("\n".join(facts)).splitlines())
    address = repo and f"{SCHEME}{repo}"
    checkpoint = python_string(address or onnx_file.with_suffix(".safetensors").name)
    usage = USAGE.format(
        source=python_string(address or onnx_file.name),
        checkpoint=checkpoint,
        image=example_image(metadata),
        pixels=input_pixels(metadata.spec.transform),
    )
    if metadata.tile:
        usage += TILES.format(tile=metadata.tile)
    tasks = (HEADS[head].hub_task for head in metadata.spec.heads)
    task = next(filter(None, tasks), DEFAULT_TASK)
    _update_readme(onnx_file.parent, repo, task, f"# `{onnx_file.stem}`\n\n{block}{usage}")


def write_catalogue_card(folder: Path, repo: str | None, names: list[str]) -> None:
    """Write the README.md of a repository of several models, with a link to each."""
    usage = f"```\nexport {CATALOGUE_SETTING}={repo or 'OWNER/NAME'}\nrcnn-zoo predict {names[0]} photo.jpg\n```"
    links = "\n".join(f"- [{name}]({name}/{README})" for name in names)
    _update_readme(folder, repo, DEFAULT_TASK, f"# rcnn-zoo\n\nValidated R-CNN files.\n\n{usage}\n\n{links}\n")


def has_our_model_card(folder: Path) -> bool:
    return (folder / README).is_file() and START in (folder / README).read_bytes()


def _update_readme(folder: Path, repo: str | None, task: str, text: str) -> None:
    """Write `text` between the markers. What the owner wrote outside them, here or on the Hub, is kept."""
    existing = None
    if (folder / README).is_file():
        existing = (folder / README).read_bytes()
    elif repo:
        existing = read_if_present(f"{SCHEME}{repo}", README)
    template = existing or FRONT_MATTER.format(task=task).encode()
    before, _, rest = template.partition(START)
    after = rest.rpartition(END)[2].lstrip(b"\r\n")
    sections = [before.rstrip(), b"", START, text.encode(), END, after]
    write_bytes(folder / README, b"\n".join(sections))
