"""Keeping the images that a model was trained on out of its scores. docs/data.md has the rules."""

from collections.abc import Sequence
from dataclasses import replace

from ..errors import ZooError
from ..registry.metadata import Metadata
from .image_hashes import image_hashes, record_hashes
from .image_split import with_earlier_cuts
from .records import Dataset, Record
from .splits import HELD_OUT_SHARE, TOO_FEW_IMAGES, hold_out, original_image


def splits_to_score(dataset: Dataset, metadata: Metadata) -> Dataset:
    """Remove the model's training images from the validation and test splits.

    Data that has no splits is divided as the model's run divided it. What has been added since is for validation.
    """
    if not metadata.trained_on:
        return dataset
    if len(dataset.splits) == 1:
        seen, unseen = _partition(with_earlier_cuts(dataset, metadata).records, metadata.trained_on)
        return replace(dataset, splits={"train": seen, "val": unseen}) if seen and unseen else dataset
    return without_seen(dataset, metadata.trained_on)


def splits_to_train(dataset: Dataset, metadata: Metadata) -> Dataset:
    """Return splits whose validation and test images neither this run nor the weights' earlier runs train on.

    If the data has no validation split, a fifth is held out, which includes what the last run held out.
    """
    records = dataset.splits["train"]
    checked = without_seen(dataset, metadata.trained_on | image_hashes(records))
    if "val" in checked.splits:
        return checked
    seen, unseen = _partition(records, metadata.trained_on)
    if not unseen:
        raise ZooError(
            "These weights were trained on every image of the data. "
            "Add new images, or give them as --val (val= in Python)."
        )
    val, new = _partition(unseen, metadata.held_out)  # those that the last run held out, and the rest
    target_count = max(1, round(HELD_OUT_SHARE * len(records)))
    num_missing = target_count - len(val)
    if seen and num_missing >= len(new):  # the seen images are left to train on
        val += new
    elif num_missing > 0 and (not val or len(new) >= 2):  # hold_out needs two, and says so if `val` is empty
        fraction = num_missing / len(new) if seen or val else HELD_OUT_SHARE
        _, new_val = hold_out(new, fraction)
        val += new_val
    return with_held_out(checked, image_hashes(val))


def with_split(metadata: Metadata, labelled: Dataset, dataset: Dataset) -> Metadata:
    """Record in a model's metadata how a run split `labelled`, the data as it was read, into `dataset`."""
    held_out = dataset.splits["val"] if holds_out(labelled, dataset) else []
    trained_on = metadata.trained_on | image_hashes(dataset.splits["train"])
    return replace(metadata, trained_on=trained_on, held_out=image_hashes(held_out))


def holds_out(labelled: Dataset, dataset: Dataset) -> bool:
    """Return whether `dataset` validates on a part of the training split of `labelled`."""
    return len(dataset.splits["train"]) < len(labelled.splits["train"])


def with_held_out(dataset: Dataset, hashes: frozenset[str]) -> Dataset:
    """Make the training images with these hashes, and any copies of them, the validation split."""
    records = dataset.splits["train"]
    held_out = {record for record in records if record_hashes(record) & hashes}
    val = [record for record in records if record in held_out]
    train = [record for record in records if record not in held_out]
    if not train:
        raise ZooError(TOO_FEW_IMAGES)
    others = {split: records for split, records in dataset.splits.items() if split == "test"}
    return replace(dataset, splits={"train": train, "val": val, **others})


def without_seen(dataset: Dataset, seen: frozenset[str]) -> Dataset:
    """Remove the images with these hashes from the validation and test splits, and drop a split that is then empty."""
    splits = {}
    for split, records in dataset.splits.items():
        kept = records
        if split != "train":
            _, kept = _partition(records, seen)
        if kept:
            splits[split] = kept
    return replace(dataset, splits=splits)


def _partition(records: Sequence[Record], hashes: frozenset[str]) -> tuple[list[Record], list[Record]]:
    """Return the records that have one of the hashes, with Roboflow's augmented copies of them, and the others."""
    originals = {original_image(record) for record in records if hashes and record_hashes(record) & hashes}
    matching = [record for record in records if original_image(record) in originals]
    others = [record for record in records if original_image(record) not in originals]
    return matching, others
