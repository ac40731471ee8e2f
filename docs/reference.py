"""Writes the pages that come from the code and the catalogue: python docs/reference.py"""

import inspect
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import zoo
from zoo.cli import COMMANDS, app
from zoo.registry.listing import COSTS_NOTE, RECOMMENDED_TITLE, chosen_models, model_tables, recommended_table

ROOT = Path(__file__).parents[1]
NOTE = "<!-- `make docs` writes this page from the code. -->"
COSTS_METHOD = (
    "`make bench-costs` timed each model in ONNX Runtime on two cores of an Intel Xeon with AVX-512, at its own image "
    "size, on a photo of 640×480. The weights were random, with 20 detections. Single times vary by about 20%."
)


def table(rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]))


def commands() -> Iterator[str]:
    yield "# Command-line reference"
    yield f"{app.help} `python -m zoo` is the same command as `rcnn-zoo`."
    for command in COMMANDS:
        name = command.__name__.rstrip("_")
        arguments = [each for each in app[name].assemble_argument_collection(parse_docstring=True) if not each.children]
        positional = [each.name.upper() for each in arguments if each.field_info.is_positional_only]
        yield f"## {name}"
        yield inspect.cleandoc(command.__doc__ or "").partition("\n\nParameters")[0]
        yield f"```text\nrcnn-zoo {' '.join([name, *positional])} [OPTIONS]\n```"
        yield table([["Argument", "Default", "Meaning"], *map(argument_row, arguments)])


def argument_row(argument: Any) -> list[str]:
    names = [argument.name.upper()] if argument.field_info.is_positional_only else argument.parameter.name
    if argument.field_info.default is True:
        names = argument.parameter.negative
    default = None if argument.field_info.default is True else argument.field_info.default
    default = "required" if argument.required else "" if default in (None, False) else f"`{default}`"
    meaning = " ".join((argument.parameter.help or "").split()).replace("*", "\\*")
    if argument.field_info.default is True:
        meaning = f"Do not {meaning[0].lower()}{meaning[1:]}"
    if choices := argument.get_choices():
        meaning += f" One of {', '.join(choices)}."
    return [", ".join(f"`{name}`" for name in names), default, meaning.strip()]


def python() -> Iterator[str]:
    yield "# Python reference"
    yield "These are all the public names of `zoo`. [Operations](ops.md) describes `zoo.ops`."
    for name in zoo.__all__:
        value = getattr(zoo, name)
        yield f"## {name}"
        yield from described(f"zoo.{name}", value)
        for member, method in vars(value).items() if inspect.isclass(value) else ():
            if member == "__call__" or (not member.startswith("_") and isinstance(method, property | type(python))):
                yield f"### {name}.{member}".replace("__call__", "\\_\\_call\\_\\_")
                yield from described(member, method)


def described(name: str, value: Any) -> Iterator[str]:
    if callable(value) and value not in (zoo.ZooError, zoo.Result):
        parameters = inspect.signature(value).parameters.values()
        bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
        call = textwrap.fill(f"{name}{inspect.Signature(bare)}", 80, subsequent_indent="    ")
        yield f"```text\n{call}\n```"
    if text := inspect.getdoc(value):
        yield text


def model_table(rows: list[list[str]]) -> str:
    return table([rows[0], *([f"`{name}`", *cells] for name, *cells in rows[1:])])


def catalogue() -> Iterator[str]:
    yield "# Models"
    yield (
        "Give any of these names to a command, to `zoo.create_model` or to torch.hub. `rcnn-zoo info NAME` shows a "
        "model's source and licence. The downloads of the official weights are untested."
    )
    yield from (RECOMMENDED_TITLE, model_table(recommended_table()), COSTS_NOTE, COSTS_METHOD, "## All models")
    for title, rows in model_tables(chosen_models("*", None, [], None, "box")).items():
        yield from (title, model_table(rows))


def with_section(page: str, name: str, *paragraphs: str) -> str:
    """Replaces what stands between the two comments of that name."""
    start, end = f"<!-- make docs: {name} -->", f"<!-- end of {name} -->"
    return "\n\n".join([page.partition(start)[0] + start, *paragraphs, end + page.partition(end)[2]])


def readme() -> str:
    page = (ROOT / "README.md").read_text("utf-8")
    page = with_section(page, "the catalogue", RECOMMENDED_TITLE, model_table(recommended_table()), COSTS_NOTE)
    paragraphs = (ROOT / "docs/speed.md").read_text("utf-8").split("\n\n")
    (start,) = [place for place, each in enumerate(paragraphs) if each.startswith("| Ours | Against torchvision's")]
    return with_section(page, "the speeds", *paragraphs[start : start + 2])  # the table, and what it rests on


def pages() -> dict[Path, str]:
    return {
        ROOT / "docs/commands.md": "\n\n".join([NOTE, *commands()]) + "\n",
        ROOT / "docs/python.md": "\n\n".join([NOTE, *python()]) + "\n",
        ROOT / "docs/models.md": "\n\n".join([NOTE, *catalogue()]) + "\n",
        ROOT / "README.md": readme(),
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
