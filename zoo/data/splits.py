"""Which split a name stands for, and making one where there is none."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

from ..errors import ZooError
from .records import Record

SPLITS = ("train", "val", "test")
WORDS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def split_of(path: PurePath) -> str | None:
    """The split named in a relative path, such as `images/val2017`. A part that is only the word counts most."""
    parts = sorted((words(part) for part in path.parts), key=lambda found: len(found) > 1)
    return next((WORDS[word] for found in parts for word in reversed(found) if word in WORDS), None)


def hold_out(records: Sequence[Record], fraction: float = 0.2, seed: int = 0) -> tuple[list[Record], list[Record]]:
    """(train, val), neither empty. Roboflow's augmented copies of one picture stay on one side."""
    if not 0 < fraction < 1:
        raise ZooError(f"The fraction to hold out must be between 0 and 1, not {fraction}.")
    sources = [_source(record) for record in records]
    sizes = Counter(sources)
    if len(sizes) < 2:
        raise ZooError(
            "Holding out pictures for validation takes at least two different ones. Add more, or give --val."
        )
    order = sorted(sizes, key=lambda source: hashlib.sha256(f"{seed} {source!a}".encode()).digest())
    held, wanted = set(), max(1, round(fraction * len(records)))
    for source in order[:-1]:
        if wanted > 0:
            held.add(source)
            wanted -= sizes[source]
    pairs = list(zip(records, sources, strict=True))
    return [r for r, source in pairs if source not in held], [r for r, source in pairs if source in held]


def _source(record: Record) -> str:
    original, mark, _ = record.path.name.partition(".rf.")
    return original if mark else f"{original} {record.image_id}"
