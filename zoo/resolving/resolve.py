"""From a MODEL argument, its weights and its keywords to the settings, labels and tensors that they mean.

There is one rule. A checkpoint's own description wins, a name supplies what the file lacks, and the user's keywords
come last. The lines of a user's YAML file count as keywords.
"""

import warnings
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ..checkpoints.checkpoint_files import Checkpoint, read_checkpoint_file
from ..checkpoints.layouts import counts_of
from ..checkpoints.state_dicts import State, with_current_keys
from ..checkpoints.tensor_checks import without_heads
from ..errors import ZooError
from ..files import PathLike, digest
from ..hub import hugging_face
from ..hub.downloads import weights_file
from ..importers import projects
from ..importers.conventions import OWN_BACKBONE, OwnBackbone
from ..importers.own_backbones import with_own_backbone
from ..registry.card import Card
from ..registry.catalogue import Manifest, find_spec, manifests, manifests_of
from ..registry.listing import names_note
from ..registry.own_modules import PLACES, Modules, modules_among
from ..registry.spec import Spec
from ..text_files import read_yaml
from .bare_weights import card_for_state
from .first_use import Unchecked, note_to_earn
from .locate import CatalogueModel, Location, ModelFile, locate, locate_file
from .overrides import overridden, plain_keywords

EVERY_LAYER = 6
OF_THE_TENSORS = ("num_classes", "num_keypoints", "bn_eps", "backbone_norm")  # no name or YAML file knows these better


@dataclass(frozen=True)
class ResolvedModel:
    """All that it takes to build a model."""

    card: Card
    tensors: State = field(default_factory=dict)  # empty for random ones
    source: str = ""  # of the tensors, for messages
    changed_counts: tuple[str, ...] = ()  # the layers that follow from these keys of `Spec.counts` need new values
    row_names: tuple[str, ...] = ()  # the classes that the tensors were trained for, if the card has others
    pretrained_backbone: bool = False
    trained: dict[str, bool] = field(default_factory=dict)  # for a user's model, whether each parameter is to learn
    modules: Modules = field(default_factory=dict)  # the user's own, for the places that the card keeps for them
    unchecked: Unchecked | None = None  # official weights that must pass their first check before anything is made

    @property
    def misfit_hint(self) -> str | None:
        """Return the advice for an imported model's tensors that do not fit, where the catalogue is no help."""
        return "Is this the configuration that it was trained with?" if self.card.credit else None


def resolve(
    model: PathLike | Location, weights: Any = "default", config: PathLike | None = None, **overrides: Any
) -> ResolvedModel:
    """Take the arguments of `create_model`, and return what they mean. It needs no torch."""
    modules = modules_among(overrides)
    settings = {key: value for key, value in overrides.items() if key not in modules}
    resolved = _resolved(model, weights, config, settings, modules.get("backbone"))
    for name in modules.keys() - set(resolved.card.spec.own_modules):
        raise ZooError(f"{name}: these weights were not trained with such a module. Assign it to model.{PLACES[name]}.")
    return replace(resolved, modules=modules)


def _resolved(
    model: PathLike | Location, weights: Any, config: PathLike | None, overrides: dict[str, Any], backbone: Any
) -> ResolvedModel:
    location = model if isinstance(model, Location) else locate(model, "safetensors")
    if isinstance(location, ModelFile):
        if weights != "default":
            raise ZooError(f"{location.argument} brings its own weights. Name an architecture to use {weights}.")
        return _from_file(location, config, None, {}, overrides, backbone)

    is_name = isinstance(location, CatalogueModel)
    source: Any = location.name if isinstance(location, CatalogueModel) else location.path
    named = Card.unlabelled(source if is_name else source.stem, find_spec(source))
    known = manifests_of(named.name) if is_name else []
    manifest = next((each for each in known if _is_tag(weights, each.tag, "default")), None)
    if not manifest and weights is not None and not _is_tag(weights, "default"):
        if not hugging_face.is_address(weights) and not Path(weights).suffix and not Path(weights).exists():
            tags = ", ".join(["default", *(each.tag for each in known)])
            raise ZooError(
                f"{named.name} has no weights {str(weights)!r}, and there is no such file. Its tags: {tags}."
            )
        lines = {} if is_name else read_yaml(source)
        lines = {key: value for key, value in lines.items() if key not in ("base", *OF_THE_TENSORS)}
        return _from_file(locate_file(weights, "safetensors"), config, named, lines, overrides, backbone)

    if config is not None:
        raise ZooError(f"{config}: a configuration goes with a checkpoint of detectron2 or mmdetection. Name that too.")
    if manifest:
        checkpoint, own = _for_backbone(read_checkpoint_file(weights_file(manifest)), backbone)
        card = _around(manifest.card(named.name), own)
        resolved = _with_tensors(card, overridden(card, overrides), checkpoint, str(weights))
        if own is None and (note := note_to_earn(named.name, manifest)):
            return replace(resolved, unchecked=Unchecked(card, projects.our_tensors(checkpoint, card.spec), note))
        return resolved
    if backbone is not None:  # as in torchvision, a module that states its `out_channels` gives the levels
        named = _around(named, OwnBackbone(backbone, hasattr(backbone, "out_channels")))
    # A user's own architecture has no detection weights, so by default it starts from its backbone's.
    if weights is None:
        named = named.with_spec(named.spec.override({"trainable_backbone_layers": EVERY_LAYER}))
    return ResolvedModel(overridden(named, overrides), pretrained_backbone=weights is not None)


def _from_file(
    file: ModelFile,
    config: PathLike | None,
    named: Card | None,
    lines: dict[str, Any],
    overrides: dict[str, Any],
    backbone: Any,
) -> ResolvedModel:
    """Apply the rule to a file of weights. `named` is the model that was named with it, and `lines` its YAML."""
    checkpoint, own = _for_backbone(read_checkpoint_file(file.path, file.key), backbone)
    card = _own_card(checkpoint, file, config, named, own)
    card = _around(card or _supplied_card(checkpoint, file, named, lines | plain_keywords(overrides)), own)
    named = named and _around(named, own)
    wanted = overridden(card.with_spec(card.spec.override(lines)), overrides)
    if named and (kept := _differences(wanted.spec, named.spec) & _differences(card.spec, named.spec) - {*overrides}):
        warnings.warn(
            f"{file.argument} was saved from {card.name}, and keeps its own {', '.join(sorted(kept))}, which differ "
            f"from those of {named.name}. Pass any that you want changed.",
            stacklevel=5,
        )
    return _with_tensors(card, wanted, checkpoint, file.argument)


def _for_backbone(checkpoint: Checkpoint, module: Any) -> tuple[Checkpoint, OwnBackbone | None]:
    """Set aside the tensors for a user's backbone, unless the checkpoint was saved with one."""
    if module is None or (checkpoint.card and "backbone" in checkpoint.card.spec.own_modules):
        return checkpoint, None
    return with_own_backbone(checkpoint, projects.project_of(checkpoint), module)


def _around(card: Card, own: OwnBackbone | None) -> Card:
    """Return the card with a place for the user's backbone."""
    if own is None or "backbone" in card.spec.own_modules:
        return card
    settings = {"own_modules": ["backbone", *card.spec.own_modules], "returned_layers": ()}
    return card.with_spec(card.spec.override(OWN_BACKBONE | settings | ({"neck": "own"} if own.has_neck else {})))


def _own_card(
    checkpoint: Checkpoint, file: ModelFile, config: PathLike | None, named: Card | None, own: OwnBackbone | None
) -> Card | None:
    """Return what a checkpoint says that it is: by its description, its hash or its configuration."""
    project = projects.project_of(checkpoint)
    if config is not None and project is None:
        raise ZooError(f"{file.argument} is not from detectron2 or mmdetection, so it takes no configuration.")
    if checkpoint.card is not None:
        return checkpoint.card
    if config is None and (manifest := _manifest_of(file.path, project)):
        if named and named.name in manifest.models:
            return manifest.card(named.name)
        if len(manifest.models) == 1:
            return manifest.card(*manifest.models)
    if project is None:
        return None
    return projects.configured_card(checkpoint, file.path, Path(config) if config else None, named, own)


def _supplied_card(checkpoint: Checkpoint, file: ModelFile, named: Card | None, given: dict[str, Any]) -> Card:
    """Return the card for tensors that have no description."""
    if project := projects.project_of(checkpoint):
        if named is None or not projects.follows(named.spec, project):
            raise projects.lacks_config(checkpoint, file.argument)
        return projects.card_for(checkpoint, named.name, named.spec)
    return card_for_state(with_current_keys(checkpoint.tensors), file.argument, named, given)


def _differences(spec: Spec, named: Spec) -> set[str]:
    """Return the settings in which a model detects otherwise than the one that was named."""
    ours, theirs = ({"heads": each.heads} | each.inference_settings(spec.heads) for each in (spec, named))
    return {key for key, value in ours.items() if value != theirs[key] and key not in OF_THE_TENSORS}


def _with_tensors(card: Card, wanted: Card, checkpoint: Checkpoint, source: str) -> ResolvedModel:
    """Return the `wanted` model with the tensors of a checkpoint, which `card` describes."""
    if wanted.names_from:
        warnings.warn(f"{source}: {names_note(wanted)}", stacklevel=2)
    switched_off = set(card.spec.heads) - set(wanted.spec.heads)
    state = without_heads(projects.our_tensors(checkpoint, wanted.spec), switched_off)
    stored = counts_of(state)
    changed = [
        key for key, count in wanted.spec.counts.items() if count not in (card.spec.counts[key], stored.get(key))
    ]
    if wanted.spec.box.cascade_iou_thresh and not card.spec.box.cascade_iou_thresh:
        state = _further_stages(state, wanted.spec) | state
    return ResolvedModel(wanted, state, source, tuple(changed), card.labels.names if "num_classes" in changed else ())


def _further_stages(state: State, spec: Spec) -> State:
    """Return tensors for the stages that make a model a cascade. Each starts out doing what the first stage does."""
    tensors = {}
    for name, weights in list(spec.box.stages.items())[1:]:
        for key, values in state.items():
            if not key.startswith("roi_heads.box_"):
                continue
            if ".bbox_pred." in key:
                factors = np.resize(np.divide(weights, spec.box.reg_weights), len(values)).astype(np.float32)
                values = (values.T * factors).T
            tensors[key.replace(".box_", f".{name}_", 1)] = values
    return tensors


def _is_tag(weights: object, *tags: str) -> bool:
    """Tell whether `weights` is one of the tags. One of torchvision's weight enums counts by its name."""
    name = weights if isinstance(weights, str | Path) else getattr(weights, "name", None)
    return isinstance(name, str) and name.lower() in (tag.lower() for tag in tags)


def _manifest_of(path: Path, project: str | None) -> Manifest | None:
    """Return the manifest of a file that the catalogue knows, under whatever name it is kept."""
    sources = [project] if project else ["bundled", "torchvision"]
    digest_by = cache(partial(digest, path))
    for manifest in manifests():
        algorithm, start = manifest.checksum
        if manifest.source in sources and digest_by(algorithm).startswith((start, *manifest.earlier_sha256)):
            return manifest
    return None
