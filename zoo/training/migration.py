"""Migrating the state of a run that an earlier release stored to the current format."""

from pathlib import Path
from typing import Any

from ..data import Dataset
from ..data.image_hashes import fingerprint
from ..data.seen_images import holds_out, splits_to_train, with_split
from ..errors import ZooError
from ..registry.metadata import Metadata

# Release 97ba8ec stored only the schedule. With these values, its runs go on learning from the same losses.
FIRST_RECIPE = {"losses": "torchvision", "predictor_lr": 1, "head_regions": 0, "plain_share": 0, "ignore_cut": False}


def migrated_state(document: dict[str, Any]) -> dict[str, Any]:
    """Add the keys that a stored state lacks."""
    missing = {"seconds": 0.0, "start": {}, "readers_version": 1, "is_finished": False}
    return missing | document | {"recipe": FIRST_RECIPE | document["recipe"]}


def with_recovered_split(metadata: Metadata, data: str, labelled: Dataset, folder: Path, val: object) -> Metadata:
    """Add the split to the metadata of a run that stored none, as releases up to 5fcd05b did not.

    The data is divided as for a new run. The run's fingerprint covers its split, and so proves that to be the same.

    Args:
        metadata: The run's metadata.
        data: The run's fingerprint.
        labelled: The data as it is read today.
        folder: The run's folder, for messages.
        val: The validation data that the user named, if any.

    Raises:
        ZooError: If the run might validate on images that it has trained on.
    """
    if metadata.trained_on:
        return metadata
    dataset = splits_to_train(labelled, metadata)
    is_users_choice = val is not None and not holds_out(labelled, dataset)
    if fingerprint(dataset) != data and not is_users_choice:
        raise ZooError(
            f"{folder}: this run began on other images or labels, or its release read them differently. It did not "
            "record which it has trained on. To go on, give --val (val= in Python) with images that it has never seen."
        )
    return with_split(metadata, labelled, dataset)
