"""State dicts as torchvision's users save them."""

import re
from typing import Any

State = dict[str, Any]  # of NumPy arrays or torch tensors

OLD_KEYS = (
    (r"(fpn\.(?:inner|layer)_blocks\.\d+)\.(weight|bias)$", r"\1.0.\2"),
    (r"rpn\.head\.conv\.(weight|bias)$", r"rpn.head.conv.0.0.\1"),
    (r"mask_head\.mask_fcn(\d+)\.", lambda match: f"mask_head.{int(match[1]) - 1}.0."),
)
STEP_COUNTER = "num_batches_tracked"  # a batch norm's; files may have it or lack it


def with_current_keys(state: State) -> State:
    """Renames the keys of older torchvision releases."""
    for old, new in OLD_KEYS:
        state = {re.sub(old, new, key): value for key, value in state.items()}
    return state
