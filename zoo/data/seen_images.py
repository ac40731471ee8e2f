"""Keeping the images that a model was trained on out of its scores. docs/data.md gives the rules."""

from collections.abc import Sequence
from dataclasses import replace

from ..errors import ZooError
from ..registry.card import Card
from .image_hashes import hashes_of, image_hashes
from .image_split import with_earlier_cuts
from .records import Dataset, Record
from .splits import HELD_OUT_SHARE, hold_out, original_image


def splits_to_score(dataset: Dataset, card: Card) -> Dataset:
    """Leaves the model's training images out of the validation and test splits.

    Data that has no splits is divided as the model's run divided it. What has been added since is for validation.
    """
    if not card.trained_on:
        return dataset
    if len(dataset.splits) == 1:
        seen, unseen = _divided(with_earlier_cuts(dataset, card).records, card.trained_on)
        return replace(dataset, splits={"train": seen, "val": unseen}) if seen and unseen else dataset
    return without_seen(dataset, card.trained_on)


def splits_to_train(dataset: Dataset, card: Card) -> Dataset:
    """Gives splits whose validation and test images neither this run nor the weights' earlier runs train on.

    If the data has no validation split, a fifth is set aside. What the last run set aside stays among it.
    """
    records = dataset.splits["train"]
    checked = without_seen(dataset, card.trained_on | image_hashes(records))
    if "val" in checked.splits:
        return checked
    seen, unseen = _divided(records, card.trained_on)
    if not unseen:
        raise ZooError("These weights were trained on every image of the data. Add new images, or give them as --val.")
    val, fresh = _divided(unseen, card.held_out)
    wanted = max(1, round(HELD_OUT_SHARE * len(records))) - len(val)
    if seen and wanted >= len(fresh):
        val += fresh
    elif wanted > 0 and not (val and len(fresh) < 2):
        val += hold_out(fresh, wanted / len(fresh) if seen or val else HELD_OUT_SHARE)[1]
    return with_held_out(checked, image_hashes(val))


def with_split(card: Card, labelled: Dataset, dataset: Dataset) -> Card:
    """Record in a card how a run divides `labelled`, the data as it was read, into `dataset`."""
    held_out = dataset.splits["val"] if holds_out(labelled, dataset) else []
    trained_on = card.trained_on | image_hashes(dataset.splits["train"])
    return replace(card, trained_on=trained_on, held_out=image_hashes(held_out))


def holds_out(labelled: Dataset, dataset: Dataset) -> bool:
    """Tell whether `dataset` validates on a part of the training split of `labelled`."""
    return len(dataset.splits["train"]) < len(labelled.splits["train"])


def with_held_out(dataset: Dataset, hashes: frozenset[str]) -> Dataset:
    """Makes these images of the training split, with any copies of them, the validation split."""
    records = dataset.splits["train"]
    held_out = {record for record in records if hashes_of(record) & hashes}
    val = [record for record in records if record in held_out]
    train = [record for record in records if record not in held_out]
    if not train:
        raise ZooError("Holding out images for validation takes at least two different ones. Add more, or give --val.")
    others = {split: records for split, records in dataset.splits.items() if split == "test"}
    return replace(dataset, splits={"train": train, "val": val, **others})


def without_seen(dataset: Dataset, seen: frozenset[str]) -> Dataset:
    """Leaves these images out of the validation and test splits, and drops a split that is then empty."""
    splits = {}
    for split, records in dataset.splits.items():
        if kept := records if split == "train" else _divided(records, seen)[1]:
            splits[split] = kept
    return replace(dataset, splits=splits)


def _divided(records: Sequence[Record], hashes: frozenset[str]) -> tuple[list[Record], list[Record]]:
    """Gives the records that have one of the hashes, with Roboflow's augmented copies of them, and then the others."""
    originals = {original_image(record) for record in records if hashes and hashes_of(record) & hashes}
    inside = [record for record in records if original_image(record) in originals]
    return inside, [record for record in records if original_image(record) not in originals]
