"""The state in a run's folder, from which it resumes."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import safetensors.torch
import torch
from torch import Tensor

from ..checkpoints.headers import safetensors_metadata
from ..checkpoints.saving import write_tensors
from ..errors import ZooError
from ..registry.documents import parsed
from ..registry.metadata import Metadata
from ..registry.run_files import BEST, STATE
from .migration import migrated_state
from .processes import Processes
from .recipe import Recipe

METRICS_VERSION = 2
STATE_KEY = "rcnn_zoo_run"
READERS_VERSION = 2  # it rises when the same files give other labels, and so another fingerprint


@dataclass
class RunRecord:
    """A run's state apart from its tensors. `resume.state` stores the metadata's keys, and the other fields by name."""

    metadata: Metadata
    recipe: Recipe
    data: str  # the dataset's fingerprint
    frozen: list[str]
    epochs: list[dict[str, Any]] = field(default_factory=list)
    losses: list[float | None] = field(default_factory=list)  # of the epoch under way
    seconds: float = 0.0  # spent so far, in a run with a time budget
    start: dict[str, Any] = field(default_factory=dict)  # the model that it began with: see starting_model.py
    readers_version: int = READERS_VERSION
    is_finished: bool = False  # if so, the state holds neither weights nor the optimiser's moments

    @property
    def best(self) -> dict[str, Any]:
        """The figures of the epoch with the highest AP, or of the last of equal ones."""
        return max(reversed(self.epochs), key=lambda epoch: epoch["AP"])

    @property
    def best_metadata(self) -> Metadata:
        """The metadata of the best epoch's weights."""
        assert self.metadata.run is not None
        return replace(self.metadata, run=replace(self.metadata.run, epoch=self.best["epoch"]))

    def save(self, folder: Path, tensors: dict[str, Tensor]) -> None:
        document = asdict(self) | {"recipe": self.recipe.to_dict()}
        del document["metadata"]
        write_tensors(folder / STATE, tensors, {STATE_KEY: json.dumps(self.metadata.to_dict() | document)})

    def save_as_finished(self, folder: Path) -> None:
        """Save the record without the trainer's tensors, which are of no use once the schedule has ended.

        The record stays, or resuming would find no run, and start a new one in the place of this one.
        """
        self.is_finished = True
        self.save(folder, {"epochs": torch.tensor(len(self.epochs))})  # some versions of safetensors need a tensor

    @classmethod
    def from_json(cls, text: bytes, folder: Path) -> Self:
        with parsed(text, folder / STATE) as stored:
            document = migrated_state(stored)
            return cls(
                metadata=Metadata.from_dict(document),
                recipe=Recipe(**document["recipe"]),
                data=document["data"],
                frozen=document["frozen"],
                epochs=document["epochs"],
                losses=document["losses"],
                seconds=document["seconds"],
                start=document["start"],
                readers_version=document["readers_version"],
                is_finished=document["is_finished"],
            )


def check_best_is_kept(folder: Path) -> None:
    """Raise if a finished run has lost its checkpoint, which its state cannot restore."""
    if not (folder / BEST).is_file():
        raise ZooError(
            f"{folder}: this run has finished, and its {BEST} is missing. Put that back, or leave out --resume "
            "(resume= in Python) to train again."
        )


class SavedRun(NamedTuple):
    run: RunRecord
    tensors: dict[str, Tensor]


def load_saved_run(folder: Path, resume: bool, processes: Processes) -> SavedRun | None:
    """Load the run to resume, if there is one. The first process reads it, and broadcasts it to the others."""
    header = content = b""
    if processes.is_first and resume and (folder / STATE).is_file():
        header = safetensors_metadata(folder / STATE).get(STATE_KEY, "").encode()
        content = (folder / STATE).read_bytes()
    elif processes.is_first and folder.exists() and not folder.is_dir():
        raise ZooError(f"{folder}: the output must be a folder.")
    header = processes.broadcast_bytes(header)
    content = processes.broadcast_bytes(content)
    if not content:
        return None
    return SavedRun(RunRecord.from_json(header, folder), safetensors.torch.load(content))
