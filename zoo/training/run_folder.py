"""A run's folder, and the state that lets it go on."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import safetensors.torch
from torch import Tensor

from ..checkpoints.headers import safetensors_metadata
from ..checkpoints.saving import write_tensors
from ..data import Dataset
from ..errors import ZooError
from ..registry.card import Card
from ..registry.documents import parsed
from .processes import Processes
from .recipe import Recipe

STATE = "resume.state"
BEST = "best.safetensors"
EXPORT = "best.onnx"
METRICS = "metrics.json"
METRICS_VERSION = 1
CURVES = "curves.png"
SAMPLES = "predictions"
RECIPE = "recipe.yaml"
AUGMENTED = "augmented.jpg"
REPORT = "report.html"
TENSORBOARD = "tensorboard"
STATE_KEY = "rcnn_zoo_run"
READERS_VERSION = 2  # it rises when the same files give other labels, and so another fingerprint
# Release 97ba8ec stored only the schedule. With these values, its runs go on learning from the same losses.
FIRST_RELEASES_RECIPE = {
    "losses": "torchvision",
    "predictor_lr": 1,
    "head_regions": 0,
    "plain_share": 0,
    "ignore_cut": False,
}


@dataclass
class RunRecord:
    """What a run knows beside its tensors."""

    card: Card
    recipe: Recipe
    data: str  # a fingerprint
    frozen: list[str]
    epochs: list[dict[str, Any]] = field(default_factory=list)
    losses: list[float | None] = field(default_factory=list)  # of the epoch under way
    seconds: float = 0.0  # spent so far, in a run that has a time
    start: dict[str, Any] = field(default_factory=dict)  # the model that it began with: see starting_model.py
    readers_version: int = READERS_VERSION

    @property
    def best(self) -> dict[str, Any]:
        """Gives the epoch with the highest AP, or the last of equal ones."""
        return max(reversed(self.epochs), key=lambda epoch: epoch["AP"])

    def save(self, folder: Path, tensors: dict[str, Tensor]) -> None:
        own = asdict(self) | {"recipe": self.recipe.to_dict()}
        del own["card"]
        write_tensors(folder / STATE, tensors, {STATE_KEY: json.dumps(self.card.to_dict() | own)})

    @classmethod
    def from_json(cls, text: bytes, folder: Path) -> Self:
        with parsed(text, folder / STATE) as document:
            return cls(
                card=Card.from_dict(document),
                recipe=Recipe(**FIRST_RELEASES_RECIPE | document["recipe"]),
                data=document["data"],
                frozen=document["frozen"],
                epochs=document["epochs"],
                losses=document["losses"],
                seconds=document.get("seconds", 0.0),
                start=document.get("start", {}),
                readers_version=document.get("readers_version", 1),
            )


def earlier_run(folder: Path, resume: bool, processes: Processes) -> tuple[RunRecord, dict[str, Tensor]] | None:
    """Gives the run to go on with, and its tensors. Only the first process looks into the folder."""
    text = content = b""
    if processes.is_first and resume and (folder / STATE).is_file():
        text = safetensors_metadata(folder / STATE).get(STATE_KEY, "").encode()
        content = (folder / STATE).read_bytes()
    elif processes.is_first:
        check_free(folder)
    text = processes.share(text)
    content = processes.share(content)
    if not content:
        return None
    return RunRecord.from_json(text, folder), safetensors.torch.load(content)


def check_free(folder: Path) -> None:
    """Refuses a folder in which a new run would overwrite anything."""
    if folder.exists() and not folder.is_dir():
        raise ZooError(f"{folder}: the output must be a folder.")
    for name in (STATE, BEST, EXPORT, METRICS, CURVES, SAMPLES, REPORT):
        if (folder / name).exists():
            advice = "Add --resume to go on with it, or choose" if name == STATE else "Choose"
            raise ZooError(f"{folder}: holds a run already ({name}). {advice} another folder.")


def fingerprint(dataset: Dataset) -> str:
    """Hashes the images' names, their splits and their labels. Moving the folder does not change it."""
    digest = hashlib.sha256(ascii(dataset.labels.names).encode())
    for split in ("train", "val"):
        for record in dataset.splits[split]:
            digest.update(ascii((split, record.path.name)).encode())
            if record.page or record.region:
                digest.update(ascii((record.page, record.region)).encode())
            parts: list[Any] = [record.boxes, record.labels, record.crowd, record.keypoints]
            for shape in record.shapes:
                parts += shape if isinstance(shape, tuple) else [shape]
            for part in parts:
                if part is not None:
                    digest.update(bytes(part))
    return digest.hexdigest()
