"""Find a detector's tensors in a checkpoint, under whatever keys and prefixes they were saved."""

import re
from collections.abc import Iterable
from typing import TypeVar

Value = TypeVar("Value")
# Every R-CNN has one of these, in torchvision, detectron2 or mmdetection. What precedes it is the detector's prefix.
RPN_KEYS = (
    "rpn.head.cls_logits.weight",
    "proposal_generator.rpn_head.objectness_logits.weight",
    "rpn_head.rpn_cls.weight",
)
# torch.compile, activation checkpointing, FSDP and DataParallel put these into the keys of the module that they wrap.
WRAPPER_NAMES = re.compile(
    r"(?<![^.])(?:_orig_mod|_checkpoint_wrapped_module|_fsdp_wrapped_module)\."
    r"|(?:(?<=backbone\.)|(?<=rpn\.)|(?<=roi_heads\.))module\."
)
STATE_DICT_KEYS = ("model", "state_dict", "model_state_dict", "model_state")


def strip_wrappers(key: str) -> str:
    return WRAPPER_NAMES.sub("", key)


def detector_prefixes(keys: Iterable[str]) -> list[str]:
    """Return the prefix of each detector among the keys, with its final dot. The main model's comes first."""
    prefixes = []
    for key in keys:
        for rpn_key in RPN_KEYS:
            if f".{key}".endswith(f".{rpn_key}"):
                prefixes.append(key.removesuffix(rpn_key))
    return sorted(prefixes, key=_rank)


def _rank(prefix: str) -> tuple[int, bool]:
    """Sort the usual state dict keys first, and a moving average (EMA) after the model itself."""
    top_key = prefix.partition(".")[0]
    position = STATE_DICT_KEYS.index(top_key) if top_key in STATE_DICT_KEYS else len(STATE_DICT_KEYS)
    return position, "ema" in prefix.lower()


def extract_detector(tensors: dict[str, Value], prefix: str, prefixes: list[str]) -> dict[str, Value]:
    """Return one detector's tensors without their prefix, leaving out any detector nested in it, such as its EMA."""
    nested = tuple(other for other in prefixes if other != prefix and other.startswith(prefix))
    return {
        key.removeprefix(prefix): value
        for key, value in tensors.items()
        if key.startswith(prefix) and not key.startswith(nested)
    }
