"""Short hashes that identify a model's training images and a run's dataset."""

import hashlib
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..files import sha256
from .records import Dataset, Record

HASH_DIGITS = 12  # enough to tell a million images apart


def image_hashes(records: Iterable[Record]) -> frozenset[str]:
    """Return the union of the records' hashes."""
    return frozenset().union(*map(record_hashes, records))


def record_hashes(record: Record) -> set[str]:
    """Return the hashes that identify a record's image: one of its bytes, one of its name and boxes, and any aliases.

    An image that is renamed or relabelled keeps the first. One that is re-encoded keeps the second. A record for
    only a region of its image has only its aliases.
    """
    if record.region:
        return set(record.aliases)
    hashes = {file_hash(record.path), *record.aliases}
    if len(record.boxes):
        boxes = sorted(record.boxes.round().astype(int).tolist())
        name = record.path.stem.partition(".rf.")[0]  # Roboflow adds a new hash with each export
        hashes.add(short_hash(ascii((name, record.height, record.width, boxes))))
    return hashes


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:HASH_DIGITS]


def fingerprint(dataset: Dataset, with_rotations: bool = False) -> str:
    """Hash the images' names, their splits and their labels. Moving the folder does not change it.

    `with_rotations` adds what only an oriented model learns from. Other runs have stored their hashes without it.
    """
    digest = hashlib.sha256(ascii(dataset.labels.names).encode())
    for split in ("train", "val"):
        for record in dataset.splits[split]:
            digest.update(ascii((split, record.path.name)).encode())
            if record.page or record.region:
                digest.update(ascii((record.page, record.region)).encode())
            parts: list[Any] = [record.boxes, record.labels, record.crowd, record.keypoints]
            for shape in record.shapes:
                parts += shape if isinstance(shape, tuple) else [shape]
            if with_rotations:
                parts += [record.stated_rotated_boxes, *record.uncut_outlines]
            for part in parts:
                if part is not None:
                    digest.update(bytes(part))
    return digest.hexdigest()


def file_hash(path: Path) -> str:
    """Return a short hash of a file's bytes, cached until its size or modification time changes."""
    status = path.stat()
    return _hash_of_file(path, status.st_mtime_ns, status.st_size)


@lru_cache(1_000_000)
def _hash_of_file(path: Path, *version: int) -> str:
    # `version` is only a part of the cache's key.
    return sha256(path)[:HASH_DIGITS]
