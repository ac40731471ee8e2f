"""A configuration as nested dicts and lists."""

from pathlib import Path
from typing import Any, NamedTuple

from ...errors import ZooError

MAX_VALUES = 200_000  # mmdetection's largest dump has 30,000, most of them class names
MAX_DEPTH = 40
MAX_FILES = 40  # that one configuration inherits from
USE_FULL_CONFIG = "Give the full configuration that training saved."


class Unknown(NamedTuple):
    """A value that only running code would produce. It is an error only if the model needs it."""

    text: str

    def __repr__(self) -> str:
        return f"<{self.text}>"


def copy_tree(tree: Any, source: object) -> Any:
    """Return a deep copy with lists for tuples. Raise if the tree is cyclic or too large."""
    count = 0

    def copy(value: Any, depth: int) -> Any:
        nonlocal count
        count += 1
        if count > MAX_VALUES or depth > MAX_DEPTH:
            raise ZooError(
                f"{source}: it holds itself, or is over the limit of {MAX_VALUES:,} values or {MAX_DEPTH} levels."
            )
        if isinstance(value, dict):
            return {key: copy(item, depth + 1) for key, item in value.items()}
        if type(value) in (list, tuple):
            return [copy(item, depth + 1) for item in value]
        return value

    return copy(tree, 0)


def merge_trees(base: dict, changes: dict) -> dict:
    """Merge `changes` onto `base`. Dicts merge key by key unless they set `_delete_`, and other values replace."""
    result = dict(base)
    for key, value in changes.items():
        if isinstance(value, dict):
            value = dict(value)
            old = None if value.pop("_delete_", False) else result.get(key)
            value = merge_trees(old if isinstance(old, dict) else {}, value)
        result[key] = value
    return result


def find_base_file(config: Path, name: str) -> Path:
    """Find the file that a configuration inherits from, even if the folder with both has since been moved."""
    path = config.parent / Path(name).expanduser()
    candidates = [path, path.with_name(path.name + config.suffix)]
    if Path(name).is_absolute():  # the longest tail first, and at least a folder and a file
        tails = [Path(*path.parts[start:]) for start in range(1, len(path.parts) - 1)]
        candidates += [folder / tail for tail in tails for folder in config.absolute().parents]
    return next((candidate for candidate in candidates if candidate.is_file()), path)


def record_base(path: Path, seen: list[Path]) -> None:
    """Add a file to `seen`, the files read for one configuration. Raise on a cycle or a missing base file."""
    seen.append(path)
    if len(seen) > MAX_FILES:
        raise ZooError(f"{seen[0]}: it builds on itself, or on more than {MAX_FILES} files.")
    if len(seen) > 1 and not path.is_file():
        raise ZooError(f"{seen[0]}: it builds on {path}, which is missing. {USE_FULL_CONFIG}")
