"""Match a checkpoint's tensors to a backbone module that the user supplies."""

from typing import Any

from ..checkpoints.checkpoint_files import Checkpoint
from ..checkpoints.state_dicts import CUSTOM_PREFIX
from ..errors import ZooError
from .conventions import CustomBackbone

# For each project: the prefixes that together cover a backbone with its neck, and the alternatives for one without.
PREFIXES = {
    "detectron2": (["backbone."], ["backbone.bottom_up.", "backbone.net."]),
    "mmdetection": (["backbone.", "neck."], ["backbone."]),
    None: (["backbone."], ["backbone.body."]),
}
SAMPLED_KEYS = 8  # roughly how many of the checkpoint's keys are used to propose prefixes


def match_custom_backbone(
    checkpoint: Checkpoint, project: str | None, module: Any
) -> tuple[Checkpoint, CustomBackbone]:
    """Rename the backbone's tensors to `CUSTOM_PREFIX` plus their keys in `module`, and infer whether it has a neck."""
    module_keys = set(module.state_dict())
    checkpoint_keys = list(checkpoint.tensors)
    with_neck, without_neck = PREFIXES[project]
    candidates = [with_neck] + [[prefix] for prefix in without_neck]
    for prefixes in candidates:
        module_prefixes = {prefix: _find_module_prefix(module_keys, prefix, checkpoint_keys) for prefix in prefixes}
        if None in module_prefixes.values():
            continue
        tensors = {}
        for key, values in checkpoint.tensors.items():
            for prefix, module_prefix in module_prefixes.items():
                if key.startswith(prefix):
                    key = f"{CUSTOM_PREFIX}{module_prefix}{key.removeprefix(prefix)}"
                    break
            tensors[key] = values
        return checkpoint._replace(tensors=tensors), CustomBackbone(module, has_neck=prefixes is with_neck)

    example = next((key for key in checkpoint_keys if key.startswith("backbone.")), "none")
    raise ZooError(
        f"The {type(module).__name__} is not the backbone of this checkpoint. Its keys are like "
        f"{min(module_keys, default='none')}, and the checkpoint's like {example}."
    )


def _find_module_prefix(module_keys: set[str], prefix: str, checkpoint_keys: list[str]) -> str | None:
    """Return the prefix under which the module has more than half of the checkpoint's keys under `prefix`, or None."""
    suffixes = [key.removeprefix(prefix) for key in checkpoint_keys if key.startswith(prefix)]
    step = max(1, len(suffixes) // SAMPLED_KEYS)
    candidates = set()
    for suffix in suffixes[::step]:
        for key in module_keys:
            if f".{key}".endswith(f".{suffix}"):
                candidates.add(key.removesuffix(suffix))

    matches = {}
    for candidate in sorted(candidates):
        matches[candidate] = sum(candidate + suffix in module_keys for suffix in suffixes)
    best = max(matches, key=matches.__getitem__, default=None)
    if best is None or 2 * matches[best] <= len(suffixes):
        return None
    return best
