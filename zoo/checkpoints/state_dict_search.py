"""Finding a detector's tensors among all that a checkpoint holds, under whatever keys and prefixes."""

import re
from collections.abc import Iterable
from typing import TypeVar

Value = TypeVar("Value")
# Every R-CNN has one of these, in torchvision, detectron2 or mmdetection. What stands before it is a prefix.
LANDMARKS = (
    "rpn.head.cls_logits.weight",
    "proposal_generator.rpn_head.objectness_logits.weight",
    "rpn_head.rpn_cls.weight",
)
# torch.compile, activation checkpointing, FSDP and DataParallel put these into the keys of the part that they wrap.
WRAPPED_PART = re.compile(
    r"(?<![^.])(?:_orig_mod|_checkpoint_wrapped_module|_fsdp_wrapped_module)\."
    r"|(?:(?<=backbone\.)|(?<=rpn\.)|(?<=roi_heads\.))module\."
)
USUAL_KEYS = ("model", "state_dict", "model_state_dict", "model_state")


def without_wrappers(key: str) -> str:
    return WRAPPED_PART.sub("", key)


def detector_prefixes(keys: Iterable[str]) -> list[str]:
    """Gives the prefix of each detector among the keys, with its last dot. The plainest comes first."""
    prefixes = []
    for key in keys:
        for landmark in LANDMARKS:
            if f".{key}".endswith(f".{landmark}"):
                prefixes.append(key.removesuffix(landmark))
    return sorted(prefixes, key=_rank)


def _rank(prefix: str) -> tuple[int, bool]:
    first = prefix.partition(".")[0]
    return USUAL_KEYS.index(first) if first in USUAL_KEYS else len(USUAL_KEYS), "ema" in prefix.lower()


def under_prefix(tensors: dict[str, Value], prefix: str, prefixes: list[str]) -> dict[str, Value]:
    """Gives one detector's tensors without their prefix. Another detector may lie inside it, as its average does."""
    inner = tuple(other for other in prefixes if other != prefix and other.startswith(prefix))
    own = {key: value for key, value in tensors.items() if key.startswith(prefix) and not key.startswith(inner)}
    return {key.removeprefix(prefix): value for key, value in own.items()}
