"""Files that are built on first use, and then kept."""

import hashlib
import sys
from pathlib import Path

from ..catalogue import bundle
from ..catalogue.downloads import cache_folder
from ..catalogue.formats import SUFFIXES
from ..nn.rcnn import RCNN
from ..registry.building import save_model
from ..registry.checkpoints import state_hash
from .exporting import export_model


def built(model: RCNN, format: str) -> Path:
    """The model's default file in this format. Other weights, settings or code give another."""
    card = model._describe()
    key = hashlib.sha256(f"{bundle.source_hash()} {state_hash(model.state_dict())} {card!a}".encode()).hexdigest()

    def build(path: Path) -> None:
        print(f"Building {path.name}, once. That can take a minute or two.", file=sys.stderr)
        (save_model if format == "safetensors" else export_model)(model, path)

    return bundle.cached(cache_folder() / "built" / key[:16] / f"{Path(card.name).name}{SUFFIXES[format]}", build)
