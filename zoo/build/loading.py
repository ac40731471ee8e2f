"""Putting a state dict into a model, or saying why it does not fit."""

from collections.abc import Iterable

from torch import nn

from ..convert.layouts import heads_of, models_like
from ..convert.state_dicts import State
from ..errors import ZooError
from ..nn.roi_heads import part_classes
from ..registry.spec import HEADS, Spec

FAULTS_SHOWN = 3
STEP_COUNTER = "num_batches_tracked"  # a batch norm's; files may have it or lack it


def counted_layers(spec: Spec) -> dict[str, list[str]]:
    """For each count among the settings, the layers whose shapes follow from it."""
    layers = {"anchors_per_cell": ["rpn.head.cls_logits", "rpn.head.bbox_pred"]}
    for name, part in part_classes(spec).items():
        for count, keys in part.counted_layers().items():
            layers.setdefault(count, []).extend(f"roi_heads.{name}_predictor.{key}" for key in keys)
    return layers


def load_tensors(model: nn.Module, state: State, source: object, reset: Iterable[str] = ()) -> None:
    """Loads strictly, but for the layers named in `reset`, which stay as they were built."""
    prefixes = tuple(f"{layer}." for layer in reset)
    own = {key: value for key, value in model.state_dict().items() if not key.startswith(prefixes)}
    given = {key: value for key, value in state.items() if not key.startswith(prefixes)}
    faults = mismatches(own, _without_spare_heads(given, heads_of(own)))
    if faults:
        shown = "; ".join(faults[:FAULTS_SHOWN])
        if len(faults) > FAULTS_SHOWN:
            shown += f"; and {len(faults) - FAULTS_SHOWN} more"
        raise ZooError(f"{source} does not fit this model: {shown}. {likely_model(state)}")
    for key in own:
        if key in given and not given[key].isfinite().all():
            raise ZooError(f"{source}: {key} holds NaN or infinity. The training that made it diverged.")
    model.load_state_dict(given, strict=False)


def mismatches(own: State, given: State) -> list[str]:
    """What keeps the `given` tensors from standing in for a model's `own`."""
    needed = [key for key in own if not key.endswith(STEP_COUNTER)]
    faults = [f"{key} is missing" for key in needed if key not in given]
    for key in needed:
        if key in given and given[key].shape != own[key].shape:
            faults.append(f"{key} is {list(given[key].shape)}, not {list(own[key].shape)}")
    faults += [f"{key} is unexpected" for key in given if key not in own and not key.endswith(STEP_COUNTER)]
    return faults


def _without_spare_heads(state: State, wanted: tuple[str, ...]) -> State:
    """A file with several heads serves each model that has some of them."""
    if len(heads_of(state)) < 2:
        return state
    spare = tuple(f"roi_heads.{head}_" for head in HEADS if head not in wanted)
    return {key: value for key, value in state.items() if not key.startswith(spare)}


def copy_frozen(source: nn.Module, target: nn.Module) -> None:
    """Parameters of the same key are frozen alike."""
    trained = {key: value.requires_grad for key, value in source.named_parameters()}
    for key, value in target.named_parameters():
        value.requires_grad_(trained.get(key, value.requires_grad))


def likely_model(state: State) -> str:
    names = models_like(state)
    return f"It looks like {' or '.join(names)}." if names else "It matches no model of the catalogue."
