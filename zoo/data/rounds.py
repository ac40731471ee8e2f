"""Adding a later round of labels to a data set. An image that both have keeps its file and its split."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from ..media.channels import stored_page
from ..media.large_images import large_tiff
from .classes import join_datasets
from .records import Dataset, Fault, Record
from .seen_images import file_hash

THUMBNAIL = 24, 24
MAX_CHANGE = 0.04  # of the range of values, in any cell of a thumbnail. Saving as a JPEG changes less.


def with_next_round(base: Dataset, later: Dataset, origin: Path) -> Dataset:
    joined = join_datasets(base, later, origin)
    earlier = set(base.records)
    by_hash, by_name = defaultdict(list), defaultdict(list)
    for record in base.records:
        by_hash[file_hash(record.path)].append(record)
        by_name[record.path.stem, record.height, record.width].append(record)

    changes: dict[Record, Record | None] = {}
    ids = {record.image_id for record in earlier}
    for record in joined.records:
        if record in earlier:
            continue
        namesakes = by_name[record.path.stem, record.height, record.width]
        copies = by_hash[file_hash(record.path)] or [each for each in namesakes if _look_alike(each.path, record.path)]
        if copies:
            changes[record] = None
            changes |= {each: replace(record, path=each.path, image_id=each.image_id) for each in copies}
        elif record.image_id in ids:
            changes[record] = replace(record, image_id=f"{origin.name}/{record.image_id}")

    splits = {
        split: [kept for record in records if (kept := changes.get(record, record))]
        for split, records in joined.splits.items()
    }
    faults = list(joined.faults)
    if count := len(earlier & changes.keys()):
        faults.append(Fault(origin, "", f"has {count} of the earlier images again", "its labels replace theirs"))
    return replace(joined, splits={split: records for split, records in splits.items() if records}, faults=faults)


def _look_alike(first: Path, second: Path) -> bool:
    """Tells whether one file is the other saved again. Cameras give different images the same name."""
    ours, theirs = _thumbnail(first), _thumbnail(second)
    return bool(np.abs(ours - theirs).max() <= MAX_CHANGE * np.ptp(ours))


def _thumbnail(path: Path) -> np.ndarray:
    windows = large_tiff(path)
    page = windows.overview() if windows else stored_page(path)
    brightness = np.nan_to_num(page.colour.mean(2, dtype=np.float32))
    return np.asarray(Image.fromarray(brightness).resize(THUMBNAIL, Image.Resampling.BOX))
