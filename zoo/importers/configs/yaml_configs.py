"""detectron2's YAML: the classic kind with `_BASE_`, and the dumps of lazy configurations."""

import ast
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from ...errors import ZooError
from ...text_files import read_yaml
from .python_configs import expression_value
from .trees import MAX_DEPTH, Unknown, base_file, copied, merged, note_base

INTERPOLATION = re.compile(r"\$\{(\.*)([\w.]+)\}")  # omegaconf's: ${a.b} from the top, ${..b} from further up


class TolerantLoader(yaml.SafeLoader):
    """Also takes the `!!python/...` tags that detectron2 writes, without building what they name."""


def _python_value(loader: TolerantLoader, tag: str, node: Any) -> Any:
    if tag == "tuple":
        return loader.construct_sequence(node, deep=True)
    if tag.startswith("name:") and "<" not in tag:
        return tag.removeprefix("name:")
    if tag == "object/apply:eval":  # detectron2's own files compute their anchors so
        return expression_value(str(loader.construct_sequence(node, deep=True)[0]))
    if tag == "object/apply:functools.partial":
        function, arguments, keywords, _ = loader.construct_mapping(node, deep=True)["state"]
        if isinstance(function, str) and not arguments:
            return {"_partial_": function, **keywords}
    return Unknown(tag)


TolerantLoader.add_multi_constructor("tag:yaml.org,2002:python/", _python_value)


def read_yaml_config(path: Path, seen: list[Path] | None = None) -> dict[str, Any]:
    seen = [] if seen is None else seen
    note_base(path, seen)
    tree = copied(read_yaml(path, TolerantLoader), path)
    tree = copied(_decoded(tree, [], path), path)
    base = tree.pop("_BASE_", None)
    if base is None:
        return tree
    return merged(read_yaml_config(base_file(path, str(base)), seen), tree)


def _decoded(value: Any, parents: list[Any], path: Path) -> Any:
    """Gives a value with its references looked up, and with the tuples that were written as text."""
    if isinstance(value, dict):
        return {key: _decoded(each, [*parents, value], path) for key, each in value.items()}
    if isinstance(value, list):
        return [_decoded(each, [*parents, value], path) for each in value]
    for _ in range(MAX_DEPTH):
        if not isinstance(value, str) or "${" not in value:
            return _literal(value)
        value, parents = _looked_up(value, parents)
    raise ZooError(f"{path}: {value} refers to itself.")


def _looked_up(text: str, parents: list[Any]) -> tuple[Any, list[Any]]:
    """Gives the value that a reference means, and the dicts and lists that hold it."""
    match = INTERPOLATION.fullmatch(text)
    if not match or len(match[1]) > len(parents):
        return Unknown(text), parents
    holders = parents[: len(parents) - len(match[1]) + 1] if match[1] else parents[:1]
    for key in match[2].split("."):
        try:
            holders = [*holders, holders[-1][int(key) if isinstance(holders[-1], list) else key]]
        except (LookupError, TypeError, ValueError):
            return Unknown(text), parents
    return holders[-1], holders[:-1]


def _literal(value: Any) -> Any:
    # detectron2 reads `(640, 800)` and `1e-3`, which are text to YAML, as Python does.
    if isinstance(value, str) and re.fullmatch(r"[(\[\d-].{0,1000}|True|False", value):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(value)
    return value
