"""Adding a later round of labels to a dataset. Labels always stay with the pixels that they were drawn on."""

from dataclasses import replace
from pathlib import Path

from .classes import UNNAMED, join_datasets
from .image_hashes import image_hashes
from .records import Dataset, Fault, Record
from .same_image import EarlierImages


def with_next_round(base: Dataset, later: Dataset, origin: Path) -> Dataset:
    """Join two rounds. An image that both have gets the later labels, and keeps its id and its split.

    Args:
        base: The earlier rounds.
        later: The round to add.
        origin: The folder or file of that round, for messages and ids.
    """
    joined = join_datasets(base, later, origin)
    earlier_records = set(base.records)
    earlier = EarlierImages(base.records)
    ids = {record.image_id for record in earlier_records}

    changes: dict[Record, Record | None] = {}  # each record's replacement, or None to drop it
    num_name_clashes = 0
    for record in joined.records:
        if record in earlier_records:
            continue
        same_files = earlier.same_files(record)
        if copies := same_files or earlier.originals(record):
            changes[record] = None
            for copy in copies:
                path = copy.path if same_files else record.path
                # A model that was trained on the earlier file must not be scored on this one.
                changes[copy] = replace(record, path=path, image_id=copy.image_id, aliases=image_hashes([copy]))
            continue
        num_name_clashes += earlier.has_name_match(record)
        image_id = record.image_id
        while image_id in ids:
            image_id = f"{origin.name}/{image_id}"
        changes[record] = replace(record, image_id=image_id)

    splits = {}
    for split, records in joined.splits.items():
        replacements = [changes.get(record, record) for record in records]
        kept = [record for record in replacements if record]
        if kept:
            splits[split] = kept
    faults = list(joined.faults)
    if (base.labels.names[1:] == (UNNAMED,)) != (later.labels.names[1:] == (UNNAMED,)):
        cause = "only some rounds name their classes (--labels, or label_names= in Python, names the others')"
        faults.append(Fault(origin, "", cause, f"'{UNNAMED}' is a class of its own"))
    if count := len(earlier_records & changes.keys()):
        faults.append(Fault(origin, "", f"has {count} of the earlier images again", "its labels replace theirs"))
    if num_name_clashes:
        cause = f"has the names of {num_name_clashes} of the earlier images, with other pixels"
        faults.append(Fault(origin, "", cause, "all are kept, each with its own labels"))
    return replace(joined, splits=splits, faults=faults)
