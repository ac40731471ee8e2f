"""From a MODEL argument, its weights and its overrides to the settings, labels and tensors that they mean."""

import warnings
from collections.abc import Container
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ..convert.layouts import counts_of
from ..convert.state_dicts import State
from ..errors import ZooError
from ..files import PathLike, sha256
from ..hub import hugging_face
from ..hub.downloads import weights_file
from ..hub.locate import ArchitectureFile, CatalogueModel, Location, ModelFile, locate, locate_file
from ..nn.box_stage import stage_settings
from ..registry.card import Card
from ..registry.catalogue import Manifest, find_spec, list_models, manifests, manifests_of
from ..registry.spec import SETTINGS, Spec
from .checkpoints import read_checkpoint
from .loading import counted_layers, likely_model
from .overrides import overridden

EVERY_LAYER = 6
# A checkpoint's own values of these hold whichever model is named, since they belong to its tensors.
WEIGHTS_SETTINGS = ("num_classes", "num_keypoints", "bn_eps", "backbone_norm")


@dataclass(frozen=True)
class ResolvedModel:
    """All that it takes to build a model."""

    card: Card
    tensors: State = field(default_factory=dict)  # empty for random ones
    source: str = ""  # of the tensors, for messages
    reset: tuple[str, ...] = ()  # the layers that the tensors no longer fit, since a count was changed
    pretrained_trunk: bool = False


def resolve(model: PathLike | Location, weights: Any = "default", **overrides: Any) -> ResolvedModel:
    """Takes the arguments of `create_model`."""
    location = model if isinstance(model, Location) else locate(model, "safetensors")
    if isinstance(location, ModelFile):
        if weights != "default":
            raise ZooError(f"{location.argument} brings its own weights. Name an architecture to use {weights}.")
        return _from_checkpoint(location, overrides)

    if isinstance(location, CatalogueModel):
        named = Card.unlabelled(location.name, find_spec(location.name))
        known = manifests_of(location.name)
    else:
        named = Card.unlabelled(location.path.stem, find_spec(location.path))
        known = []
    if weights is None:
        spec = replace(named.spec, trainable_backbone_layers=EVERY_LAYER)
        return ResolvedModel(overridden(replace(named, spec=spec), overrides))
    if _is_tag(weights, "default") and not known:
        # A user's own architecture has no detection weights, so by default it starts from its trunk's.
        return ResolvedModel(overridden(named, overrides), pretrained_trunk=True)
    for manifest in known:
        if _is_tag(weights, manifest.tag, "default", *manifest.replaces):
            return _from_manifest(manifest, named.name, weights, overrides)
    if not hugging_face.is_address(weights) and not Path(weights).suffix and not Path(weights).exists():
        tags = ", ".join(["default", *(manifest.tag for manifest in known)])
        raise ZooError(f"{named.name} has no weights {str(weights)!r}, and there is no such file. Its tags: {tags}.")
    return _from_weights_file(location, named, locate_file(weights, "safetensors"), overrides)


def _from_checkpoint(file: ModelFile, overrides: dict[str, Any]) -> ResolvedModel:
    state, card = read_checkpoint(file.path)
    if card is None:
        manifest = _manifest_of(file.path)
        if manifest is None or len(manifest.models) != 1:
            raise ZooError(
                f"{file.argument} holds bare weights, which do not say what model they are for. {likely_model(state)} "
                "Name it: create_model(NAME, weights=FILE), or NAME --weights FILE."
            )
        card = manifest.card(*manifest.models)
    return _with_overrides(card, state, file.argument, overrides)


def _from_manifest(manifest: Manifest, name: str, tag: Any, overrides: dict[str, Any]) -> ResolvedModel:
    if _is_tag(tag, *manifest.replaces):
        warnings.warn(
            f"{tag} is no longer bundled, so {manifest.tag} is used. For the same results as before, pass the "
            f"earlier release's {manifest.file} as the weights: weights/README.md tells where it is.",
            stacklevel=4,
        )
    state, _ = read_checkpoint(weights_file(manifest))
    return _with_overrides(manifest.card(name), state, str(tag), overrides)


def _from_weights_file(location: Location, named: Card, file: ModelFile, overrides: dict[str, Any]) -> ResolvedModel:
    """A named architecture with the tensors of a file."""
    state, stored = read_checkpoint(file.path)
    counts = {key: count for key, count in counts_of(state).items() if key.startswith("num_")}
    spec = named.spec.override(counts)
    if stored is None:
        manifest = _manifest_of(file.path)
        if manifest is not None and named.name in manifest.models:
            return _with_overrides(manifest.card(named.name), state, file.argument, overrides)
        if "bn_eps" not in overrides:
            warnings.warn(
                f"{file.argument} does not record its batch-norm eps, so {spec.bn_eps} is used. If it was fine-tuned "
                "from torchvision's COCO_V1 ResNet-50 v1 weights, pass bn_eps=0.",
                stacklevel=4,
            )
        return _with_overrides(Card.unlabelled(named.name, spec), state, file.argument, overrides)

    if isinstance(location, ArchitectureFile) or _architecture(stored.spec) != _architecture(spec):
        card = replace(stored, name=named.name, spec=replace(spec, bn_eps=stored.spec.bn_eps))
    elif stored.name == named.name:
        card = stored
        sizes = [key for key in ("min_size", "max_size") if key not in overrides]
        _warn_of_own_settings(stored, named, sizes, file.argument)
    else:
        card = _as_sibling(stored, named, file.argument)
    return _with_overrides(card, state, file.argument, overrides)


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


def _with_overrides(card: Card, state: State, source: str, overrides: dict[str, Any]) -> ResolvedModel:
    """`card` describes `state`, and the model is that with the overrides."""
    wanted = overridden(card, overrides)
    stored_counts = counts_of(state)
    reset: list[str] = []
    for setting, layers in counted_layers(wanted.spec).items():
        count = getattr(wanted.spec, setting)
        is_overridden = count != getattr(card.spec, setting)
        if is_overridden and count != stored_counts.get(setting):
            reset += layers
    if wanted.spec.cascade_iou_thresh and not card.spec.cascade_iou_thresh:
        state = _further_stages(state, wanted.spec) | state
    return ResolvedModel(wanted, state, source, tuple(reset))


def _further_stages(state: State, spec: Spec) -> State:
    """Tensors for the stages that make a model a cascade. Each starts out doing what the first stage does."""
    first, *further = stage_settings(spec)
    tensors = {}
    for stage in further:
        for key, value in state.items():
            if not key.startswith("roi_heads.box_"):
                continue
            if ".bbox_pred." in key:
                value = value.float() * (stage.weights[0] / first.weights[0])
            tensors[key.replace(".box_", f".{stage.name}_", 1)] = value
    return tensors


def _architecture(spec: Spec) -> tuple[object, ...]:
    return spec.heads, spec.backbone, spec.fpn_channels, spec.head_norm


def _is_tag(weights: object, *tags: str) -> bool:
    """Also takes torchvision's weight enums, by their name."""
    name = weights if isinstance(weights, str | Path) else getattr(weights, "name", None)
    return isinstance(name, str) and name.lower() in (tag.lower() for tag in tags)


def _manifest_of(path: Path) -> Manifest | None:
    """The manifest of a file that the catalogue knows, under whatever name it is kept."""
    digest = sha256(path)
    for manifest in manifests():
        if digest.startswith((manifest.sha256, *manifest.replaces.values())):
            return manifest
    return None
