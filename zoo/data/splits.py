"""Recognising splits in names, and holding out a validation split where there is none."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

from ..errors import ZooError
from .records import PAGE_MARK, Record

SPLITS = ("train", "val", "test")
HELD_OUT_SHARE = 0.2
SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "trainval": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
NO_SPLIT_IN_NAME = "its name does not say train, val or test"
TOO_FEW_IMAGES = (
    "Holding out images for validation takes at least two different ones. Add more, or give --val (val= in Python)."
)


def words_in(name: str) -> list[str]:
    """Split a name into lower-case words: `my`, `train` and `set` for `myTrain_set2`."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def split_of(path: PurePath) -> str | None:
    """Return the split named in a relative path, such as `images/val2017`. A part of only that word comes first."""
    words_of_parts = [words_in(part) for part in path.parts]
    single_words_first = sorted(words_of_parts, key=lambda words: len(words) > 1)
    for words in single_words_first:
        for word in reversed(words):
            if word in SPLIT_WORDS:
                return SPLIT_WORDS[word]
    return None


def split_of_parents(file: PurePath) -> str | None:
    """Return the split that the file's folder names, or the one above: `train/images/a.jpg`, `images/val/a.jpg`."""
    return split_of(PurePath(*file.parts[-3:-1]))


def check_one_for_each_split(files: Sequence[PurePath]) -> None:
    """Refuse two files for one split in one folder, such as an export and a later one."""
    first_of: dict[tuple[PurePath, str | None], PurePath] = {}
    for file in files:
        first = first_of.setdefault((file.parent, split_of(PurePath(file.name))), file)
        if first != file:
            raise ZooError(f"{first} and {file} could each be the annotations. Name the one that you mean.")


def hold_out(
    records: Sequence[Record], fraction: float = HELD_OUT_SHARE, seed: int = 0
) -> tuple[list[Record], list[Record]]:
    """Split records into training and validation ones, neither empty. Roboflow's copies of an image stay together."""
    if not 0 < fraction < 1:
        raise ZooError(f"The fraction to hold out must be between 0 and 1, not {fraction}.")
    copies = Counter(map(original_image, records))
    if len(copies) < 2:
        raise ZooError(TOO_FEW_IMAGES)

    def seeded_hash(original: str) -> bytes:
        return hashlib.sha256(f"{seed} {original!a}".encode()).digest()

    shuffled = sorted(copies, key=seeded_hash)
    held_out = set()
    num_missing = max(1, round(fraction * len(records)))
    for original in shuffled[:-1]:  # the last is always left for training
        if num_missing <= 0:
            break
        held_out.add(original)
        num_missing -= copies[original]

    train = [record for record in records if original_image(record) not in held_out]
    val = [record for record in records if original_image(record) in held_out]
    return train, val


def original_image(record: Record) -> str:
    """Return a name that the pages of a file share, and Roboflow's copies of one image, `name.rf.HASH.jpg`."""
    name = record.path.name
    if ".rf." in name and not record.region:
        return name.partition(".rf.")[0]
    image_id = str(record.image_id).partition(PAGE_MARK)[0]
    return f"{name} {image_id} {record.region}" if record.region else f"{name} {image_id}"
