"""A checkpoint of detectron2 or mmdetection, with its configuration, as our card and tensors."""

import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..checkpoints.checkpoint_files import Checkpoint, as_dict
from ..checkpoints.class_names import imported_card
from ..checkpoints.layouts import with_counts_of
from ..checkpoints.state_dicts import OWN_PREFIX, State, with_current_keys
from ..errors import ZooError, first_line
from ..registry.card import Card, Origin
from ..registry.settings import HEADS
from ..registry.spec import Spec
from ..text_files import MAX_CONFIG_BYTES, read_bytes
from .configs.python_configs import parse_python_config
from .configs.sections import MissingSetting
from .conventions import Configured, OwnBackbone, taken_from, under
from .detectron2 import tensors as detectron2
from .detectron2.classic_config import is_overlay
from .mmdetection import early_config
from .mmdetection import tensors as mmdetection
from .overlays import with_base
from .settings_reader import PARSING_ERRORS, read_config_file, read_settings

PROJECTS: dict[Origin, Any] = {"detectron2": detectron2, "mmdetection": mmdetection}
CONFIG_BESIDE = ("config.yaml", "config.yml")  # detectron2's trainers write the first


def project_of(checkpoint: Checkpoint) -> Origin | None:
    """Gives the project that wrote a checkpoint, or None for ours and torchvision's."""
    return next((name for name, project in PROJECTS.items() if project.is_theirs(checkpoint.tensors)), None)


def follows(spec: Spec, project: str) -> bool:
    """Tells whether a model has the project's conventions. Its tensors would fit under any others too."""
    return not spec.anchors.in_whole_pixels and spec.box.limit_shrinking == (project == "mmdetection")


def our_tensors(checkpoint: Checkpoint, spec: Spec) -> State:
    """Gives the tensors of any checkpoint, for the model that `spec` describes."""
    project = project_of(checkpoint)
    tensors = dict(checkpoint.tensors)
    own = under("backbone.body.", taken_from(tensors, OWN_PREFIX))
    if project is None:
        return (tensors if checkpoint.card else with_current_keys(tensors)) | own
    state = PROJECTS[project].converted(tensors, spec) | own
    # Both projects pass over the tensors of a head that the configuration switches off.
    unused = tuple(f"roi_heads.{head}_" for head in HEADS if head not in spec.heads)
    return {key: values for key, values in state.items() if not key.startswith(unused)}


def configured_card(
    checkpoint: Checkpoint, path: Path, config: Path | None, named: Card | None = None, own: OwnBackbone | None = None
) -> Card | None:
    """Gives the card that the given configuration describes, or else the one in or beside the file, or None.

    `named` is a model that the user has named. It supplies what an early configuration or an overlay lacks.
    """
    project = project_of(checkpoint)
    assert project is not None
    found = _find_config(checkpoint, project, path, config)
    if found is None:
        return None
    tree, source = found
    named = named if named and follows(named.spec, project) else None
    may_fall_back = named and project == "mmdetection" and early_config.is_early(tree)
    try:
        tree = _completed(tree, source, project, checkpoint.tensors, named)
        spec, configured = read_settings(tree, source, project, checkpoint.tensors, own)
    except MissingSetting as error:
        if not may_fall_back:
            raise
        warnings.warn(f"{error} So the named model's settings are used.", stacklevel=2)
        return None

    card = card_for(checkpoint, _name_of(spec, project), spec, configured)
    if card.spec.num_classes != spec.num_classes:
        warnings.warn(
            f"{source} has {spec.num_classes - 1} classes, and {path} has {card.spec.num_classes - 1}, which are used.",
            stacklevel=2,
        )
    return card


def project_of_config(path: Path) -> Origin | None:
    """Gives the project whose configuration a file is, or None for any other file."""
    suffix = path.suffix.lower()
    if suffix not in (".py", ".yaml", ".yml"):
        return None
    if suffix == ".py":
        is_lazy = re.search(rb"^(from|import) (detectron2|\.)", read_bytes(path, MAX_CONFIG_BYTES), re.MULTILINE)
        return "detectron2" if is_lazy else "mmdetection"
    tree = read_config_file(path, None)
    if "type" in as_dict(tree.get("model")):
        return "mmdetection"
    return "detectron2" if "model" in tree or any(str(key).isupper() for key in tree) else None


def card_of_config(path: Path, project: Origin) -> Card:
    """Gives the model that a configuration describes, without a checkpoint."""
    tree = _completed(read_config_file(path, project), str(path), project, None, None)
    spec, configured = read_settings(tree, str(path), project)
    card = replace(Card.unlabelled(_name_of(spec, project), spec), origin=project)
    return imported_card(card, [configured.class_names], configured.implied_names, configured.implied_by)


def _completed(tree: dict[str, Any], source: str, project: str, state: State | None, named: Card | None) -> Any:
    """Gives a tree with what an overlay or an early configuration lacks."""
    try:
        if project == "detectron2" and is_overlay(tree):
            return with_base(tree, source, state, named.name if named else None)
        if project == "mmdetection" and early_config.is_early(tree):
            early_config.upgrade(tree, named.spec if named else None)
    except (TypeError, AttributeError) as error:
        raise ZooError(f"{source}: a setting has a value of the wrong kind ({first_line(error)}).") from None
    return tree


def card_for(checkpoint: Checkpoint, name: str, spec: Spec, configured: Configured | None = None) -> Card:
    """Gives a card with the checkpoint's own numbers of classes and keypoints, and its own names if it has any."""
    spec = with_counts_of(our_tensors(checkpoint, spec), spec)
    meta = as_dict(checkpoint.meta)
    dataset = as_dict(meta.get("dataset_meta"))
    _, own_names, implied_names, implied_by = configured or Configured({})
    project = project_of(checkpoint)
    assert project is not None
    card = replace(Card.unlabelled(name, spec), credit=f"Converted from {project}.", origin=project)
    stored = [dataset.get("classes"), dataset.get("CLASSES"), meta.get("CLASSES"), own_names]
    return imported_card(card, stored, implied_names, implied_by)


def lacks_config(checkpoint: Checkpoint, source: str) -> ZooError:
    project = project_of(checkpoint)
    where = f"no {CONFIG_BESIDE[0]} is beside it" if project == "detectron2" else "it holds no configuration"
    return ZooError(
        f"{source} is from {project}, and {where}. Its tensors do not show how it was set up. Give its configuration "
        f"with --config or config=, or name the model that it was trained from and give it as the weights: "
        f"`rcnn-zoo list --source {project}` has the names."
    )


def _find_config(checkpoint: Checkpoint, project: str, path: Path, config: Path | None) -> tuple[Any, str] | None:
    """Gives the configuration's tree, and its name for messages."""
    if config is None and project == "detectron2":
        config = next((path.with_name(name) for name in CONFIG_BESIDE if path.with_name(name).is_file()), None)
    if config is not None:
        return read_config_file(config, project), str(config)
    meta = as_dict(checkpoint.meta)
    text = meta.get("cfg") or meta.get("config")  # version 3's key, and version 2's
    if project == "mmdetection" and isinstance(text, str):
        try:
            return parse_python_config(text, path), f"{path}: in its configuration"
        except ZooError:
            raise
        except PARSING_ERRORS as error:
            raise ZooError(f"{path}: its configuration cannot be parsed ({first_line(error)}).") from None
    return None


def _name_of(spec: Spec, project: str) -> str:
    cascade = "cascade_" if spec.box.cascade_iou_thresh else ""
    neck = "c4" if spec.box.shared_head else "dc5" if spec.backbone.is_dilated else spec.neck.name
    neck = "" if neck in ("none", "own", "simple") else f"_{neck}"
    return f"{cascade}{spec.family}rcnn_{spec.backbone.name.rpartition('/')[2]}{neck}_{project}"
