"""The lines that load a model, quoted so that users can copy them."""

import json
import os
import shlex
import subprocess
from collections.abc import Iterator

from ..files import PathLike
from .metadata import Metadata


def python_string(text: object) -> str:
    """Return text as a Python literal in double quotes."""
    return json.dumps(str(text), ensure_ascii=False)


def shell_command(*arguments: object) -> str:
    """Return a `rcnn-zoo` command, quoted for this system's shell."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(["rcnn-zoo", *map(str, arguments)])


def example_image(metadata: Metadata) -> str:
    """Return a file name that stands for an image of the kind that the model accepts."""
    transform = metadata.spec.transform
    is_for_photos = (transform.input_bands, transform.input_type) == (3, "uint8")
    return "photo.jpg" if is_for_photos else "image.tif"


def load_lines(argument: str, metadata: Metadata, is_exported: bool, config: PathLike | None = None) -> Iterator[str]:
    """Yield the Python and the command that load the MODEL `argument`, with its configuration file if it has one."""
    modules = () if is_exported else metadata.spec.own_modules
    arguments = [python_string(argument), *(f"{name}=module" for name in modules)]
    options: list[object] = []
    if config is not None:
        arguments.append(f"config={python_string(config)}")
        options = ["--config", config]
    yield "To use it:"
    yield f"  zoo.Predictor({', '.join(arguments)})"
    if not modules:  # which no command can be given
        yield f"  {shell_command('predict', argument, example_image(metadata), *options)}"
