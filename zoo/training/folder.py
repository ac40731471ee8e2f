"""A run's folder, and the state that lets it go on."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import safetensors.torch
from torch import Tensor

from ..catalogue.card import Card, parsed
from ..data import Dataset
from ..errors import ZooError
from ..files import write_bytes
from .recipe import Recipe

STATE, BEST, EXPORT = "resume.state", "best.safetensors", "best.onnx"
METRICS, CURVES, SAMPLES = "metrics.json", "curves.png", "predictions"
STATE_KEY = "rcnn_zoo_run"


@dataclass
class Journal:
    """What a run knows beside its tensors."""

    card: Card
    recipe: Recipe
    data: str  # a fingerprint
    frozen: list[str]
    epochs: list[dict[str, Any]] = field(default_factory=list)
    losses: list[float | None] = field(default_factory=list)  # of the epoch under way

    @property
    def best(self) -> dict[str, Any]:
        """The epoch with the highest AP; of equals, the last."""
        return max(reversed(self.epochs), key=lambda epoch: epoch["AP"])

    def save(self, folder: Path, tensors: dict[str, Tensor]) -> None:
        own = asdict(self)
        del own["card"]
        tensors = {key: value.detach().cpu().contiguous() for key, value in tensors.items()}
        write_bytes(folder / STATE, safetensors.torch.save(tensors, {STATE_KEY: json.dumps(self.card.to_dict() | own)}))

    @classmethod
    def load(cls, content: bytes, folder: Path) -> tuple[Self, dict[str, Tensor]]:
        try:
            tensors = safetensors.torch.load(content)
        except safetensors.SafetensorError as error:
            raise ZooError(f"{folder / STATE}: the file is damaged or cut short ({error}).") from None
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        with parsed(header.get("__metadata__", {}).get(STATE_KEY), folder / STATE) as document:
            rest = (document[key] for key in ("data", "frozen", "epochs", "losses"))
            return cls(Card.from_dict(document), Recipe(**document["recipe"]), *rest), tensors


def earlier_state(folder: Path, resume: bool) -> bytes:
    """The state to go on from; empty for a new run, which may overwrite nothing."""
    if resume and (folder / STATE).is_file():
        return (folder / STATE).read_bytes()
    if folder.exists() and not folder.is_dir():
        raise ZooError(f"{folder}: the output must be a folder.")
    for name in (STATE, BEST, EXPORT, METRICS, CURVES, SAMPLES):
        if (folder / name).exists():
            advice = "Add --resume to go on with it, or choose" if name == STATE else "Choose"
            raise ZooError(f"{folder}: holds a run already ({name}). {advice} another folder.")
    return b""


def fingerprint(dataset: Dataset) -> str:
    """Changes with the pictures' names, their splits and their labels, but not when the folder is moved."""
    digest = hashlib.sha256(ascii(dataset.labels.names).encode())
    for split in ("train", "val"):
        for record in dataset.splits[split]:
            digest.update(ascii((split, record.path.name)).encode())
            shapes = (
                part for shape in record.shapes if shape for part in ([shape] if isinstance(shape, bytes) else shape)
            )
            for values in (record.boxes, record.labels, record.crowd, record.keypoints, *shapes):
                digest.update(b"" if values is None else bytes(values))
    return digest.hexdigest()
