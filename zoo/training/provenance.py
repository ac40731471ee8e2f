"""Summarising a run and its data for the metadata of its model."""

from pathlib import Path

from ..data import Dataset
from ..files import PathLike
from ..registry.names import base_name, one_line
from ..registry.run_summary import SPLITS, RunSummary


def summarise_run(
    name: str | None, earlier: RunSummary | None, folder: Path, paths: list[PathLike] | None, dataset: Dataset
) -> RunSummary:
    """Summarise a run as it begins or resumes.

    Args:
        name: The name that the user chose, if any.
        earlier: The summary of the run that is resumed, whose name otherwise stays, even if its folder was renamed.
        folder: The run's folder, whose name is the default.
        paths: The paths of the data, or None for a torch Dataset.
        dataset: The data, as the run divides it.
    """
    default_name = earlier.name if earlier else base_name(folder)
    data_name = " and ".join(dict.fromkeys(map(base_name, paths))) if paths else "a torch Dataset"
    return RunSummary(
        name=name or default_name,
        data=one_line(data_name),
        images={split: len(dataset.splits[split]) for split in SPLITS if split in dataset.splits},
        objects=sum(int((~record.crowd).sum()) for record in dataset.splits["train"]),
    )
