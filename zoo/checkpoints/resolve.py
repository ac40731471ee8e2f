"""From a MODEL argument, its weights and its overrides to the settings, labels and tensors that they mean."""

import warnings
from collections.abc import Container
from dataclasses import asdict, dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ZooError
from ..files import PathLike, digest
from ..hub import hugging_face
from ..hub.downloads import weights_file
from ..registry.card import Card
from ..registry.catalogue import Manifest, find_spec, list_models, manifests, manifests_of
from ..registry.listing import names_note
from ..registry.spec import SETTINGS, Spec
from .importers import projects
from .layouts import counts_of, likely_model
from .locate import ArchitectureFile, CatalogueModel, Location, ModelFile, locate, locate_file
from .overrides import overridden
from .readers.checkpoint_files import Checkpoint, read_checkpoint_file
from .state_dicts import State, with_current_keys

EVERY_LAYER = 6
# A checkpoint's own values of these hold whichever model is named, since they belong to its tensors.
WEIGHTS_SETTINGS = ("num_classes", "num_keypoints", "bn_eps", "backbone_norm")


@dataclass(frozen=True)
class ResolvedModel:
    """All that it takes to build a model."""

    card: Card
    tensors: State = field(default_factory=dict)  # empty for random ones
    source: str = ""  # of the tensors, for messages
    changed_counts: tuple[str, ...] = ()  # the tensors no longer fit the layers that follow from these
    pretrained_backbone: bool = False

    @property
    def misfit_hint(self) -> str | None:
        """For tensors that do not fit, in place of naming the catalogue's models that they would."""
        return "Is this the configuration that it was trained with?" if self.card.credit else None


def resolve(
    model: PathLike | Location, weights: Any = "default", config: PathLike | None = None, **overrides: Any
) -> ResolvedModel:
    """Takes the arguments of `create_model`. Needs no torch."""
    location = model if isinstance(model, Location) else locate(model, "safetensors")
    if isinstance(location, ModelFile):
        if weights != "default":
            raise ZooError(f"{location.argument} brings its own weights. Name an architecture to use {weights}.")
        return _from_checkpoint(location, config, overrides)

    if isinstance(location, CatalogueModel):
        named = Card.unlabelled(location.name, find_spec(location.name))
        known = manifests_of(location.name)
    else:
        named = Card.unlabelled(location.path.stem, find_spec(location.path))
        known = []
    tags = [tag for manifest in known for tag in (manifest.tag, *manifest.replaces)]
    if config is not None and (weights is None or _is_tag(weights, "default", *tags)):
        raise ZooError(f"{config}: a configuration goes with a checkpoint of detectron2 or mmdetection. Name that too.")
    if weights is None:
        spec = replace(named.spec, trainable_backbone_layers=EVERY_LAYER)
        return ResolvedModel(overridden(replace(named, spec=spec), overrides))
    if _is_tag(weights, "default") and not known:
        # A user's own architecture has no detection weights, so by default it starts from its backbone's.
        return ResolvedModel(overridden(named, overrides), pretrained_backbone=True)
    for manifest in known:
        if _is_tag(weights, manifest.tag, "default", *manifest.replaces):
            return _from_manifest(manifest, named.name, weights, overrides)
    if not hugging_face.is_address(weights) and not Path(weights).suffix and not Path(weights).exists():
        listed = ", ".join(["default", *(manifest.tag for manifest in known)])
        raise ZooError(f"{named.name} has no weights {str(weights)!r}, and there is no such file. Its tags: {listed}.")
    return _from_weights_file(location, named, locate_file(weights, "safetensors"), config, overrides)


def _from_checkpoint(file: ModelFile, config: PathLike | None, overrides: dict[str, Any]) -> ResolvedModel:
    checkpoint = read_checkpoint_file(file.path, file.key)
    card = own_card(checkpoint, file, config)
    if card is None and projects.project_of(checkpoint):
        raise projects.lacks_config(checkpoint, file.argument)
    if card is None:
        raise ZooError(
            f"{file.argument} holds bare weights, which do not say what model they are for. "
            f"{likely_model(with_current_keys(checkpoint.tensors))} "
            "Name it: create_model(NAME, weights=FILE), or NAME --weights FILE."
        )
    return _with_overrides(card, checkpoint, file.argument, overrides)


def own_card(
    checkpoint: Checkpoint, file: ModelFile, config: PathLike | None, named: Card | None = None
) -> Card | None:
    """What a checkpoint is, by its description, its hash or its configuration. `named` is the model that was named."""
    name = named.name if named else None
    project = projects.project_of(checkpoint)
    if config is not None and project is None:
        raise ZooError(f"{file.argument} is not from detectron2 or mmdetection, so it takes no configuration.")
    if checkpoint.card is not None:
        return checkpoint.card
    manifest = _manifest_of(file.path, project) if config is None else None
    if manifest is not None and name in manifest.models:
        return manifest.card(name)
    if manifest is not None and len(manifest.models) == 1 and (name is None or project):
        return manifest.card(*manifest.models)
    if project is None:
        return None
    return projects.configured_card(
        checkpoint, file.path, None if config is None else Path(config), named.spec if named else None
    )


def _from_manifest(manifest: Manifest, name: str, tag: Any, overrides: dict[str, Any]) -> ResolvedModel:
    if _is_tag(tag, *manifest.replaces):
        raise ZooError(
            f"{tag} is no longer bundled. Leave it out to get {manifest.tag}, or pass the earlier release's "
            f"{manifest.file} as the weights: weights/README.md tells where it is."
        )
    checkpoint = read_checkpoint_file(weights_file(manifest))
    return _with_overrides(manifest.card(name), checkpoint, str(tag), overrides)


def _from_weights_file(
    location: Location, named: Card, file: ModelFile, config: PathLike | None, overrides: dict[str, Any]
) -> ResolvedModel:
    """A named architecture with the tensors of a file."""
    checkpoint = read_checkpoint_file(file.path, file.key)
    stored = own_card(checkpoint, file, config, named)
    if projects.project_of(checkpoint):
        return _with_overrides(_imported_card(checkpoint, stored, named, file), checkpoint, file.argument, overrides)
    if stored is not None and checkpoint.card is None:  # an official file
        return _with_overrides(stored, checkpoint, file.argument, overrides)

    counts = counts_of(with_current_keys(checkpoint.tensors))
    spec = named.spec.override({key: count for key, count in counts.items() if key.startswith("num_")})
    if stored is None:
        return _with_overrides(Card.unlabelled(named.name, spec), checkpoint, file.argument, overrides)

    if _conventions(stored.spec) != _conventions(spec) and not isinstance(location, ArchitectureFile):
        raise ZooError(
            f"{file.argument} was saved from {stored.name}, which reads images and boxes in another way than "
            f"{named.name}. Load it by its path alone."
        )
    if isinstance(location, ArchitectureFile) or _architecture(stored.spec) != _architecture(spec):
        card = replace(stored, name=named.name, spec=replace(spec, bn_eps=stored.spec.bn_eps))
    elif stored.name == named.name:
        card = stored
        sizes = [key for key in ("min_size", "max_size") if key not in overrides]
        _warn_of_own_settings(stored, named, sizes, file.argument)
    else:
        card = _as_sibling(stored, named, file.argument)
    return _with_overrides(card, checkpoint, file.argument, overrides)


def _imported_card(checkpoint: Checkpoint, stored: Card | None, named: Card, file: ModelFile) -> Card:
    """Its own configuration wins over the named model's."""
    if stored is not None:
        _warn_of_own_settings(stored, named, SETTINGS, file.argument)
        return stored
    if not projects.follows(named.spec, str(projects.project_of(checkpoint))):
        raise projects.lacks_config(checkpoint, file.argument)
    return projects.card_for(checkpoint, named.name, named.spec)


def _as_sibling(stored: Card, named: Card, source: str) -> Card:
    """For a checkpoint that was saved from another model with the same layers."""
    if stored.name not in list_models():
        _warn_of_own_settings(stored, named, SETTINGS, source)
        return stored
    differing = _differing_settings(find_spec(stored.name), named.spec)
    if differing:
        warnings.warn(
            f"{source} was saved from {stored.name}. It is given the {', '.join(differing)} of {named.name}. "
            "To keep its own, load it by its path alone.",
            stacklevel=5,
        )
    spec = stored.spec.override({key: getattr(named.spec, key) for key in differing})
    return replace(stored, name=named.name, spec=spec)


def _warn_of_own_settings(stored: Card, named: Card, keys: Container[str], source: str) -> None:
    differing = [key for key in _differing_settings(stored.spec, named.spec) if key in keys]
    if differing:
        warnings.warn(
            f"{source} was saved from {stored.name}, and keeps its own {', '.join(differing)}, which differ from the "
            f"catalogue's for {named.name}. Pass any that you want changed.",
            stacklevel=5,
        )


def _differing_settings(first: Spec, second: Spec) -> list[str]:
    others = asdict(second)
    return [key for key, value in asdict(first).items() if value != others[key] and key not in WEIGHTS_SETTINGS]


def _with_overrides(card: Card, checkpoint: Checkpoint, source: str, overrides: dict[str, Any]) -> ResolvedModel:
    """`card` describes the checkpoint, and the model is that with the overrides."""
    wanted = overridden(card, overrides)
    if wanted.names_from:
        warnings.warn(f"{source}: {names_note(wanted)}", stacklevel=2)
    state = projects.our_tensors(checkpoint, wanted.spec)
    stored_counts = counts_of(state)
    changed = []
    for setting in ("anchors_per_cell", "num_classes", "num_keypoints"):
        count = getattr(wanted.spec, setting)
        is_overridden = count != getattr(card.spec, setting)
        if is_overridden and count != stored_counts.get(setting):
            changed.append(setting)
    if wanted.spec.cascade_iou_thresh and not card.spec.cascade_iou_thresh:
        state = _further_stages(state, wanted.spec) | state
    return ResolvedModel(wanted, state, source, tuple(changed))


def _further_stages(state: State, spec: Spec) -> State:
    """Tensors for the stages that make a model a cascade. Each starts out doing what the first stage does."""
    tensors = {}
    for name, weights in list(spec.box_stages.items())[1:]:
        for key, values in state.items():
            if not key.startswith("roi_heads.box_"):
                continue
            if ".bbox_pred." in key:
                factors = np.resize(np.divide(weights, spec.bbox_reg_weights), len(values)).astype(np.float32)
                values = (values.T * factors).T
            tensors[key.replace(".box_", f".{name}_", 1)] = values
    return tensors


def _architecture(spec: Spec) -> tuple[object, ...]:
    return spec.heads, spec.backbone, spec.fpn_channels, spec.head_norm


def _conventions(spec: Spec) -> tuple[object, ...]:
    """Tensors fit a model whatever these are, and then find the wrong things."""
    return spec.channel_order, spec.stride_in_1x1, spec.roi_aligned, spec.round_anchors


def _is_tag(weights: object, *tags: str) -> bool:
    """Also takes torchvision's weight enums, by their name."""
    name = weights if isinstance(weights, str | Path) else getattr(weights, "name", None)
    return isinstance(name, str) and name.lower() in (tag.lower() for tag in tags)


def _manifest_of(path: Path, project: str | None) -> Manifest | None:
    """The manifest of a file that the catalogue knows, under whatever name it is kept."""
    sources = [project] if project else ["bundled", "torchvision"]
    digest_by = cache(partial(digest, path))
    for manifest in manifests():
        algorithm, start = manifest.checksum
        if manifest.source in sources and digest_by(algorithm).startswith((start, *manifest.replaces.values())):
            return manifest
    return None
