"""State dicts as torchvision's users save them."""

import re
from typing import Any

State = dict[str, Any]  # of NumPy arrays or torch tensors

OLD_KEYS = (
    (r"(fpn\.(?:inner|layer)_blocks\.\d+)\.(weight|bias)$", r"\1.0.\2"),
    (r"rpn\.head\.conv\.(weight|bias)$", r"rpn.head.conv.0.0.\1"),
    (r"mask_head\.mask_fcn(\d+)\.", lambda match: f"mask_head.{int(match[1]) - 1}.0."),
)
# The children of a ResNet that was put in a Sequential, by their numbers there.
RESNET_CHILDREN = {"0": "conv1", "1": "bn1", "2": "relu", "3": "maxpool"} | {
    str(i + 3): f"layer{i}" for i in (1, 2, 3, 4)
}
OWN_PREFIX = "own."  # of the tensors that go into a user's backbone, under the keys that they have there
STEP_COUNTER = "num_batches_tracked"  # a batch norm's; files may have it or lack it


def with_current_keys(state: State) -> State:
    """Renames the keys of older torchvision releases, and those of a backbone without a pyramid."""
    names = RESNET_CHILDREN if "backbone.4.0.conv1.weight" in state else {}
    without_pyramid = r"^backbone\.(\d+)\.", lambda match: f"backbone.body.{names.get(match[1], match[1])}."
    for old, new in (*OLD_KEYS, without_pyramid):
        state = {re.sub(old, new, key): value for key, value in state.items()}
    return state
