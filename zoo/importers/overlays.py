"""detectron2 files that hold only changes, since their program merged them onto a configuration of the model zoo."""

import warnings
from typing import Any

from ..checkpoints.layouts import layout_of
from ..checkpoints.state_dicts import State
from ..registry.catalogue import Manifest, find_spec, manifests
from .configs.official import official_config
from .configs.trees import merged
from .detectron2.tensors import converted

USUAL_BASE = "maskrcnn_resnet50_fpn_detectron2_3x"


def with_base(tree: dict[str, Any], source: str, state: State | None, named: str | None) -> dict[str, Any]:
    """Merges an overlay onto the configuration of the `named` model, or else of one that has the tensors' layers."""
    bases = {name: each for each in manifests() if each.config.endswith(".yaml") for name in each.models}
    base: Manifest = bases.get(named or "") or bases[USUAL_BASE]
    if named not in bases:
        base = next((each for name, each in bases.items() if state and _has_layers_of(name, state)), base)
        warnings.warn(
            f"{source} names no backbone or heads, so it is read as changes to detectron2's {base.config}. If it was "
            "merged onto another file, name that model, and give the checkpoint as its weights.",
            stacklevel=2,
        )
    return merged(official_config("detectron2", base.config), tree)


def _has_layers_of(name: str, state: State) -> bool:
    spec = find_spec(name)
    ours = converted(state, spec)
    layout, settings = layout_of(ours), spec.to_dict()
    is_cascade = any(key.startswith("roi_heads.box2_") for key in ours)
    is_deformable = any(".conv_offset." in key for key in ours)
    if (is_cascade, is_deformable) != (bool(spec.box.cascade_iou_thresh), bool(spec.backbone.deformable_stages)):
        return False
    return all(layout.get(key) == settings[key] for key in ("backbone", "neck", "returned_layers", "heads"))
