"""A configuration as nested dicts and lists."""

from pathlib import Path
from typing import Any, NamedTuple

from ...errors import ZooError

MAX_VALUES = 200_000  # mmdetection's largest dump has 30,000, most of them class names
MAX_DEPTH = 40
MAX_FILES = 40  # that one configuration builds on


class Unknown(NamedTuple):
    """A value that only running code would give. It is refused if it is needed, and else does no harm."""

    text: str

    def __repr__(self) -> str:
        return f"<{self.text}>"


def copied(tree: Any, source: object) -> Any:
    """Gives a copy that shares nothing, with lists for tuples. It is refused if it is endless or huge."""
    count = 0

    def copy(value: Any, depth: int) -> Any:
        nonlocal count
        count += 1
        if count > MAX_VALUES or depth > MAX_DEPTH:
            raise ZooError(
                f"{source}: it holds itself, or is over the limit of {MAX_VALUES:,} values, {MAX_DEPTH} deep."
            )
        if isinstance(value, dict):
            return {key: copy(each, depth + 1) for key, each in value.items()}
        if type(value) in (list, tuple):
            return [copy(each, depth + 1) for each in value]
        return value

    return copy(tree, 0)


def merged(base: dict, changes: dict) -> dict:
    """Merges dicts key by key, unless they say `_delete_`, and replaces anything else."""
    result = dict(base)
    for key, value in changes.items():
        if isinstance(value, dict):
            value = dict(value)
            old = None if value.pop("_delete_", False) else result.get(key)
            value = merged(old if isinstance(old, dict) else {}, value)
        result[key] = value
    return result


def base_file(config: Path, name: str) -> Path:
    """Finds the file that a configuration builds on, also if the folder with both has been moved since."""
    path = config.parent / Path(name).expanduser()
    candidates = [path, path.with_name(path.name + config.suffix)]
    if Path(name).is_absolute():  # the longest tail first, and at least a folder and a file
        tails = [Path(*path.parts[start:]) for start in range(1, len(path.parts) - 1)]
        candidates += [folder / tail for tail in tails for folder in config.absolute().parents]
    return next((each for each in candidates if each.is_file()), path)


def note_base(path: Path, seen: list[Path]) -> None:
    """Counts a file that a configuration builds on."""
    seen.append(path)
    if len(seen) > MAX_FILES:
        raise ZooError(f"{seen[0]}: it builds on itself, or on more than {MAX_FILES} files.")
    if len(seen) > 1 and not path.is_file():
        raise ZooError(f"{seen[0]}: it builds on {path}, which is missing. Give the whole dump that training wrote.")
