"""Finding a checkpoint's tensors in a backbone that the user has brought."""

from typing import Any

from ..checkpoints.checkpoint_files import Checkpoint
from ..checkpoints.state_dicts import OWN_PREFIX
from ..errors import ZooError
from .conventions import OwnBackbone

# For each project: the prefixes that only a module with its neck holds, and those of a backbone alone.
PREFIXES = {
    "detectron2": (["backbone."], ["backbone.bottom_up.", "backbone.net."]),
    "mmdetection": (["backbone.", "neck."], ["backbone."]),
    None: (["backbone."], ["backbone.body."]),
}


def with_own_backbone(checkpoint: Checkpoint, project: str | None, module: Any) -> tuple[Checkpoint, OwnBackbone]:
    """Gives the module's tensors its own keys, behind `OWN_PREFIX`. They also show whether it holds the neck."""
    keys = set(module.state_dict())
    with_neck, alone = PREFIXES[project]
    for prefixes in (with_neck, *([each] for each in alone)):
        places = {prefix: _place_in(keys, prefix, list(checkpoint.tensors)) for prefix in prefixes}
        if None in places.values():
            continue
        tensors = {}
        for key, values in checkpoint.tensors.items():
            prefix = next((each for each in prefixes if key.startswith(each)), None)
            tensors[f"{OWN_PREFIX}{places[prefix]}{key.removeprefix(prefix)}" if prefix else key] = values
        return checkpoint._replace(tensors=tensors), OwnBackbone(module, prefixes is with_neck)
    theirs = next((key for key in checkpoint.tensors if key.startswith("backbone.")), "none")
    raise ZooError(
        f"The {type(module).__name__} is not the backbone of this checkpoint. Its keys are like "
        f"{min(keys, default='none')}, and the checkpoint's like {theirs}."
    )


def _place_in(keys: set[str], prefix: str, theirs: list[str]) -> str | None:
    """Gives the prefix under which a module's `keys` hold most of a part's tensors."""
    inner = [key.removeprefix(prefix) for key in theirs if key.startswith(prefix)]
    places = {
        key.removesuffix(each)
        for each in inner[:: max(1, len(inner) // 8)]
        for key in keys
        if f".{key}".endswith(f".{each}")
    }
    counts = {place: sum(place + key in keys for key in inner) for place in sorted(places)}
    best = max(counts, key=counts.__getitem__, default=None)
    return best if best is not None and 2 * counts[best] > len(inner) else None
