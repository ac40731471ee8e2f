"""Putting a state dict into a model, or saying why it does not fit."""

from collections.abc import Iterable

from torch import nn

from ..catalogue.models import find_spec, list_models
from ..errors import ZooError
from .checkpoints import State
from .layouts import same_layout

# The layers whose shape follows from a count, with the spec's name for it.
PREDICTORS = {
    "num_classes": ("roi_heads.box_predictor.", "roi_heads.mask_predictor.mask_fcn_logits."),
    "num_keypoints": ("roi_heads.keypoint_predictor.",),
    "anchors_per_cell": ("rpn.head.cls_logits.", "rpn.head.bbox_pred."),
}
HEADS = ("roi_heads.mask_", "roi_heads.keypoint_")


def fit(model: nn.Module, state: State, source: object, renew: Iterable[str] = ()) -> None:
    """Loads strictly, but for the predictors of the counts named in `renew`, which stay as they were built."""
    own = {key: value for key, value in model.state_dict().items() if not key.endswith("num_batches_tracked")}
    fresh = tuple(prefix for count in renew for prefix in PREDICTORS[count])
    # A file with both further heads serves all three families, each taking its part.
    spare = HEADS if all(any(key.startswith(head) for key in state) for head in HEADS) else ()
    wanted = [key for key in own if not key.startswith(fresh)]
    faults = [f"{key} is missing" for key in wanted if key not in state]
    faults += [
        f"{key} is {list(state[key].shape)}, not {list(own[key].shape)}"
        for key in wanted
        if key in state and state[key].shape != own[key].shape
    ]
    faults += [
        f"{key} is unexpected"
        for key in state
        if key not in own and not key.startswith(spare) and not key.endswith("num_batches_tracked")
    ]
    if faults:
        more = f"; and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise ZooError(f"{source} does not fit this model: {'; '.join(faults[:3])}{more}. {likely_model(state)}")
    if broken := next((key for key in wanted if not state[key].isfinite().all()), None):
        raise ZooError(f"{source}: {broken} holds NaN or infinity. The training that made it diverged.")
    model.load_state_dict({key: value for key, value in state.items() if not key.startswith(fresh)}, strict=False)


def copy_frozen(source: nn.Module, target: nn.Module) -> None:
    """Parameters of the same key are frozen alike."""
    trained = {key: value.requires_grad for key, value in source.named_parameters()}
    for key, value in target.named_parameters():
        value.requires_grad_(trained.get(key, value.requires_grad))


def likely_model(state: State) -> str:
    names = [name for name in list_models() if same_layout(find_spec(name), state)]
    return f"It looks like {' or '.join(names)}." if names else "It matches no model of the catalogue."
