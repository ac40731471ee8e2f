"""A checkpoint of detectron2 or mmdetection, with its configuration, as our card and tensors."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...errors import ZooError, first_line
from ...registry.card import Card, Origin
from ...registry.settings import HEADS
from ...registry.spec import Spec
from ..class_names import imported_card
from ..layouts import with_counts_of
from ..readers.checkpoint_files import Checkpoint, as_dict
from ..state_dicts import State, with_current_keys
from .configs.python_configs import parse_python_config, read_python_config
from .configs.sections import MissingSetting, Section
from .configs.yaml_configs import read_yaml_config
from .conventions import Configured
from .detectron2 import tensors as detectron2
from .detectron2.classic_config import read_classic_config
from .detectron2.lazy_config import read_lazy_config
from .mmdetection import early_config
from .mmdetection import tensors as mmdetection
from .mmdetection.config import read_config as read_mmdetection_config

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
    if project is None:
        return with_current_keys(checkpoint.tensors)
    state = PROJECTS[project].converted(checkpoint.tensors, spec)
    # Both projects pass over the tensors of a head that the configuration switches off.
    unused = tuple(f"roi_heads.{head}_" for head in HEADS if head not in spec.heads)
    return {key: values for key, values in state.items() if not key.startswith(unused)}


def configured_card(checkpoint: Checkpoint, path: Path, config: Path | None, named: Spec | None = None) -> Card | None:
    """Gives the card that the given configuration describes, or else the one in or beside the file, or None.

    `named` holds the settings of a model that the user has named. It supplies what an early configuration lacks.
    """
    project = project_of(checkpoint)
    assert project is not None
    try:
        found = _find_config(checkpoint, project, path, config)
    except ZooError:
        raise
    except (TypeError, ValueError, LookupError, AttributeError, RuntimeError, OSError) as error:
        raise ZooError(f"{config or path}: its configuration cannot be parsed ({first_line(error)}).") from None
    if found is None:
        return None
    tree, source = found
    is_early = project == "mmdetection" and early_config.is_early(tree)
    named = named if named and follows(named, project) else None
    try:
        if is_early:
            early_config.upgrade(tree, named)
        configured = _read_settings(Section(tree, ""), project, checkpoint)
        spec = _plainest(Spec.from_dict(configured.settings))
    except ZooError as error:
        if is_early and named and isinstance(error, MissingSetting):
            warnings.warn(f"{source}: {error} So the named model's settings are used.", stacklevel=2)
            return None
        raise ZooError(f"{source}: {error}") from None
    except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError) as error:
        raise ZooError(f"{source}: a setting has a value of the wrong kind ({first_line(error)}).") from None

    card = card_for(checkpoint, _name_of(spec, project), spec, configured)
    if card.spec.num_classes != spec.num_classes:
        warnings.warn(
            f"{source} has {spec.num_classes - 1} classes, and {path} has {card.spec.num_classes - 1}, which are used.",
            stacklevel=2,
        )
    return card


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
        return _read_config_file(config, project), str(config)
    meta = as_dict(checkpoint.meta)
    text = meta.get("cfg") or meta.get("config")  # version 3's key, and version 2's
    if project == "mmdetection" and isinstance(text, str):
        return parse_python_config(text, path), f"{path}: in its configuration"
    return None


def _read_config_file(path: Path, project: str) -> dict[str, Any]:
    if path.suffix.lower() != ".py":
        return read_yaml_config(path)
    if project == "detectron2":
        raise ZooError(
            f"{path}: a lazy configuration is a program, and is not run. Give the config.yaml that training wrote, "
            "or write one with detectron2's LazyConfig.save."
        )
    return read_python_config(path)


def _read_settings(config: Section, project: str, checkpoint: Checkpoint) -> Configured:
    if project == "mmdetection":
        configured = read_mmdetection_config(config)
    elif "model" in config.values:
        configured = read_lazy_config(config, checkpoint.tensors)
    else:
        configured = read_classic_config(config)
    config.check_all_read()
    return configured


def _plainest(spec: Spec) -> Spec:
    """Gives the same model, with every setting that makes no difference left at its default."""
    changes: dict[str, Any] = {}
    for key in ("fpn_norm", "box_norm", "mask_norm"):
        if spec.to_dict()[key] == "none" or (key == "box_norm" and not spec.box.convs):
            changes[key] = "head_norm"
    if spec.backbone.name in ("resnet18", "resnet34"):
        changes["stride_in_1x1"] = False
    if spec.override({"cascade_reg_weights": ()}).box.stages == spec.box.stages:
        changes["cascade_reg_weights"] = ()
    return spec.override(changes)


def _name_of(spec: Spec, project: str) -> str:
    cascade = "cascade_" if spec.box.cascade_iou_thresh else ""
    return f"{cascade}{spec.family}rcnn_{spec.backbone.name.rpartition('/')[2]}_fpn_{project}"
