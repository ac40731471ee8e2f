"""Complete a detectron2 overlay: a file of changes that a script merged onto a model zoo configuration."""

import warnings
from typing import Any

from ..checkpoints.layouts import layout_of
from ..checkpoints.state_dicts import State
from ..registry.catalogue import find_spec, manifests
from .configs.official import official_config
from .configs.trees import merge_trees
from .detectron2.tensors import convert_state_dict

DEFAULT_BASE = "maskrcnn_resnet50_fpn_detectron2_3x"


def merge_overlay(tree: dict[str, Any], source: str, state: State | None, named: str | None) -> dict[str, Any]:
    """Merge an overlay onto the configuration of the `named` model, or else of a model that matches the tensors."""
    bases: dict[str, str] = {}  # model name -> path in detectron2's `configs`
    for manifest in manifests():
        if manifest.config.endswith(".yaml"):
            bases |= dict.fromkeys(manifest.models, manifest.config)
    if named is not None and named in bases:
        base = bases[named]
    else:
        matching = (name for name in bases if state and _has_layers_of(name, state))
        base = bases[next(matching, DEFAULT_BASE)]
        warnings.warn(
            f"{source} names no backbone or heads, so it is read as changes to detectron2's {base}. If it was "
            "merged onto another file, name that model, and give the checkpoint with --weights or weights=.",
            stacklevel=2,
        )
    return merge_trees(official_config("detectron2", base), tree)


def _has_layers_of(name: str, state: State) -> bool:
    """Return whether detectron2's tensors have the backbone, neck and heads of the catalogue's model `name`."""
    spec = find_spec(name)
    converted = convert_state_dict(state, spec)
    layout, settings = layout_of(converted), spec.to_dict()
    is_cascade = any(key.startswith("roi_heads.box2_") for key in converted)
    is_deformable = any(".conv_offset." in key for key in converted)
    if is_cascade != bool(spec.box.cascade_iou_thresh):
        return False
    if is_deformable != bool(spec.backbone.deformable_stages):
        return False
    return all(layout.get(key) == settings[key] for key in ("backbone", "neck", "returned_layers", "heads"))
