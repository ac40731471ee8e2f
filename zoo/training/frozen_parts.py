"""Which parameters and batch norms a run freezes."""

from fnmatch import fnmatchcase

from torch import nn

from ..errors import ZooError, unknown
from ..registry.settings import HEADS
from .new_labels import has_statistics
from .recipe import Recipe

MIN_BATCH_FOR_NORMS = 8  # below this, trained batch norms keep their statistics
PARTS = {
    "trunk": "backbone.body",
    "pyramid": "backbone.fpn",
    "rpn": "rpn",
    "box": "roi_heads.box*",
    **{head: f"roi_heads.{head}_*" for head in HEADS},
}


def frozen_parts(model: nn.Module, recipe: Recipe) -> list[str]:
    """Return the keys of the parameters and norms to freeze. `recipe.freeze` names parts, or keys of modules."""
    parameters = dict(model.named_parameters())
    norms = {key: module for key, module in model.named_modules() if isinstance(module, nn.BatchNorm2d)}
    is_small_batch = recipe.batch_size < MIN_BATCH_FOR_NORMS
    frozen = [key for key, norm in norms.items() if has_statistics(norm) and is_small_batch]
    frozen += [key for key, parameter in parameters.items() if not parameter.requires_grad]
    for name in recipe.freeze:
        keys = _keys_under(PARTS.get(name, name), [*parameters, *norms])
        if not keys:
            present = [part for part, module in PARTS.items() if _keys_under(module, list(parameters))]
            raise unknown("part to freeze", name, present)
        frozen += keys
    if set(frozen) >= set(parameters):
        raise ZooError("Every part of the model is frozen, so there is nothing to train.")
    return list(dict.fromkeys(frozen))


def _keys_under(module: str, keys: list[str]) -> list[str]:
    return [key for key in keys if fnmatchcase(f"{key}.", f"{module}.*")]
