"""Read detectron2's YAML: classic configurations with `_BASE_`, and dumps of lazy configurations."""

import ast
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from ...errors import ZooError
from ...text_files import read_yaml
from .python_configs import evaluate_expression
from .trees import MAX_DEPTH, Unknown, copy_tree, find_base_file, merge_trees, record_base

INTERPOLATION = re.compile(r"\$\{(\.*)([\w.]+)\}")  # omegaconf's: ${a.b} from the top, ${..b} from further up


class TolerantLoader(yaml.SafeLoader):
    """A safe loader that accepts the `!!python/...` tags of detectron2, without building what they name."""


def _python_value(loader: TolerantLoader, tag: str, node: Any) -> Any:
    """Convert a node with the tag `!!python/<tag>` to plain data, or to `Unknown` if that would mean running code."""
    if tag == "tuple":
        return loader.construct_sequence(node, deep=True)
    if tag.startswith("name:") and "<" not in tag:
        return tag.removeprefix("name:")
    if tag == "object/apply:eval":  # detectron2's own files compute their anchors this way
        return evaluate_expression(str(loader.construct_sequence(node, deep=True)[0]))
    if tag == "object/apply:functools.partial":
        function, arguments, keywords, _ = loader.construct_mapping(node, deep=True)["state"]
        if isinstance(function, str) and not arguments:
            return {"_partial_": function, **keywords}
    return Unknown(tag)


TolerantLoader.add_multi_constructor("tag:yaml.org,2002:python/", _python_value)


def read_yaml_config(path: Path, seen: list[Path] | None = None) -> dict[str, Any]:
    """Return a file's values, merged onto its `_BASE_`. `seen` collects the files read so far, to detect cycles."""
    seen = [] if seen is None else seen
    record_base(path, seen)
    # Each copy limits the tree's size: first as YAML's aliases expand it, and then as interpolations do.
    tree = copy_tree(read_yaml(path, TolerantLoader), path)
    tree = copy_tree(_decode(tree, [], path), path)
    base = tree.pop("_BASE_", None)
    if base is None:
        return tree
    return merge_trees(read_yaml_config(find_base_file(path, str(base)), seen), tree)


def _decode(value: Any, parents: list[Any], path: Path) -> Any:
    """Resolve interpolations, and parse tuples that were written as text. `parents` contain `value`, root first."""
    if isinstance(value, dict):
        return {key: _decode(item, [*parents, value], path) for key, item in value.items()}
    if isinstance(value, list):
        return [_decode(item, [*parents, value], path) for item in value]
    for _ in range(MAX_DEPTH):
        if not isinstance(value, str) or "${" not in value:
            return _parse_literal(value)
        value, parents = _look_up(value, parents)
    raise ZooError(f"{path}: {value} refers to itself.")


def _look_up(text: str, parents: list[Any]) -> tuple[Any, list[Any]]:
    """Return the value that an interpolation refers to, and the dicts and lists that contain it, root first."""
    match = INTERPOLATION.fullmatch(text)
    if not match or len(match[1]) > len(parents):
        return Unknown(text), parents
    dots, dotted_key = match.groups()
    # No dot starts at the root, one at the innermost container, and each further dot a level higher.
    depth = len(parents) - len(dots) + 1 if dots else 1
    chain = parents[:depth]
    for key in dotted_key.split("."):
        try:
            container = chain[-1]
            chain.append(container[int(key)] if isinstance(container, list) else container[key])
        except (LookupError, TypeError, ValueError):
            return Unknown(text), parents
    return chain[-1], chain[:-1]


def _parse_literal(value: Any) -> Any:
    # detectron2 reads `(640, 800)` and `1e-3`, which are text to YAML, as Python does.
    if isinstance(value, str) and re.fullmatch(r"[(\[\d-].{0,1000}|True|False", value):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(value)
    return value
