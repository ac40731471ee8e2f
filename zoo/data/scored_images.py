"""Choosing the images of a dataset on which models are scored."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..errors import ZooError, unknown
from ..registry.metadata import Metadata
from ..text import plural
from .check import describe_reading
from .image_hashes import image_hashes
from .records import Dataset, Record
from .seen_images import splits_to_score
from .splits import SPLITS


class ScoredImages(NamedTuple):
    records: list[Record]
    split: str | None  # None if the data is not divided
    notes: list[str]  # which images these are, and any caveats


def scored_images(labelled: Dataset, models: Sequence[Metadata], split: str | None, data_name: str) -> ScoredImages:
    """Choose a split, by default val or else test, without the images that any of the models was trained on."""
    trained_on = frozenset[str]().union(*(metadata.trained_on for metadata in models))
    held_out = frozenset[str]().union(*(metadata.held_out for metadata in models))
    unseen = labelled
    if models:
        unseen = splits_to_score(labelled, replace(models[0], trained_on=trained_on, held_out=held_out))
    subject = "one of the models" if len(models) > 1 else "the model"
    split = _choose_split(split, labelled, unseen, data_name, subject)
    notes = _describe_scope(labelled, unseen, split, trained_on, subject)
    return ScoredImages(unseen.splits[split], split if len(unseen.splits) > 1 else None, notes)


def _choose_split(requested: str | None, labelled: Dataset, unseen: Dataset, data_name: str, subject: str) -> str:
    """Return the name of the split to score. `labelled` is the data as read, and `unseen` the part fit to score on."""
    if requested not in (None, *SPLITS):
        raise unknown("split", requested, SPLITS)
    available = unseen.splits | labelled.splits
    default = next((name for name in ("val", "test") if name in available), "train")
    split = requested or default
    if split in labelled.splits and split not in unseen.splits:
        raise ZooError(
            f"{data_name}: {subject} was trained on every image of the {split} split, so its AP would mislead."
        )
    if requested and len(unseen.splits) == len(labelled.splits) == 1:
        raise ZooError(f"{data_name}: is not divided into splits. Leave out --split (split= in Python).")
    if split not in unseen.splits:
        raise ZooError(f"{data_name}: has no {requested} split, only {', '.join(unseen.splits)}.")
    return split


def _describe_scope(
    labelled: Dataset, unseen: Dataset, split: str, trained_on: frozenset[str], subject: str
) -> list[str]:
    """Say which images are scored, with any caveats. `trained_on` holds the hashes of the training images."""
    records = unseen.splits[split]
    scope = plural(len(records), "image")
    if len(unseen.splits) > 1:
        scope += f" of the {split} split"
    notes = [*describe_reading(labelled), f"{scope}."]

    cropped = next((record for record in records if record.region), None)
    if cropped is not None:
        notes.append(f"Only the region {cropped.region} of {cropped.path.name} is scored.")
    all_records = labelled.splits.get(split, labelled.records)
    if split != "train" and len(all_records) > len(records):
        notes.append(f"The images that {subject} was trained on are left out.")
    elif trained_on and image_hashes(records) & trained_on:
        notes.append(f"{subject.capitalize()} was trained on these images, so expect lower figures on others.")
    if unseen.faults:
        notes.append(f"The data has {plural(len(unseen.faults), 'fault')}, which `rcnn-zoo check` lists.")
    return notes
