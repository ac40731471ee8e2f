"""State dicts as torchvision's users save them."""

import re
from typing import Any

State = dict[str, Any]  # of NumPy arrays or torch tensors

OLD_KEYS = (
    (r"(fpn\.(?:inner|layer)_blocks\.\d+)\.(weight|bias)$", r"\1.0.\2"),
    (r"rpn\.head\.conv\.(weight|bias)$", r"rpn.head.conv.0.0.\1"),
    (r"mask_head\.mask_fcn(\d+)\.", lambda match: f"mask_head.{int(match[1]) - 1}.0."),
)
# The children of a ResNet that was put in a Sequential, by their index in it.
RESNET_CHILDREN = {
    "0": "conv1",
    "1": "bn1",
    "2": "relu",
    "3": "maxpool",
    "4": "layer1",
    "5": "layer2",
    "6": "layer3",
    "7": "layer4",
}
CUSTOM_PREFIX = "own."  # marks the tensors of a custom backbone, and is followed by their keys in that module
NUM_BATCHES_TRACKED = "num_batches_tracked"  # a batch norm's counter, which a file may or may not have


def upgrade_keys(state: State) -> State:
    """Rename the keys of older torchvision releases, and those of a backbone without an FPN."""
    child_names = RESNET_CHILDREN if "backbone.4.0.conv1.weight" in state else {}

    def move_to_body(match: re.Match) -> str:
        return f"backbone.body.{child_names.get(match[1], match[1])}."

    for pattern, replacement in (*OLD_KEYS, (r"^backbone\.(\d+)\.", move_to_body)):
        state = {re.sub(pattern, replacement, key): value for key, value in state.items()}
    return state
