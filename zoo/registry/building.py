"""From a name or a file to a model."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ..catalogue import hub
from ..catalogue.card import Card
from ..catalogue.downloads import weights_file
from ..catalogue.labels import BACKGROUND
from ..catalogue.models import Manifest, find_spec, is_yaml, manifests, manifests_of
from ..catalogue.spec import Spec
from ..errors import ZooError
from ..files import PathLike, sha256
from ..nn.rcnn import RCNN
from .checkpoints import State, read_checkpoint, write_checkpoint
from .conversion import anchor_settings, as_rcnn
from .fitting import copy_frozen, fit, likely_model
from .layouts import counts_of

EVERY_LAYER = 6


def create_model(name: PathLike, weights: PathLike | None = "default", **overrides: Any) -> RCNN:
    """A model in eval mode, from a catalogue name, a YAML file, a checkpoint of ours or `hf://owner/repo`.

    `weights` is "default", a tag, a file, `hf://owner/repo`, or None for random ones. Overrides are the keys of a
    model's YAML file, which include torchvision's keywords, and `label_names`, without the background. A changed
    number of classes, keypoints or anchors gives new predictors on the otherwise trained weights.
    """
    if hub.is_address(name) or ((Path(name).is_file() or Path(name).suffix) and not is_yaml(name)):
        if weights != "default":
            raise ZooError(f"{name} brings its own weights. Name an architecture to use {weights}.")
        return load_model(name, **overrides)
    spec, title = find_spec(name), Path(name).stem
    known = [] if is_yaml(name) else manifests_of(title)
    if weights is None or (_is_tag(weights, "default") and not known):
        # A user's own architecture has no detection weights, so by default it starts from its trunk's.
        spec = replace(spec, trainable_backbone_layers=EVERY_LAYER) if weights is None else spec
        return RCNN(_overridden(Card.untrained(title, spec), overrides), pretrained_trunk=weights is not None).eval()

    if manifest := next((each for each in known if _is_tag(weights, each.tag, "default", *each.replaces)), None):
        if _is_tag(weights, *manifest.replaces):
            warnings.warn(
                f"{weights} is no longer bundled, so {manifest.tag} is used. For the same results as before, pass the "
                f"earlier release's {manifest.file} as the weights: weights/README.md tells where it is.",
                stacklevel=3,
            )
        return _assemble(manifest.card(title), read_checkpoint(weights_file(manifest))[0], weights, overrides)
    if not hub.is_address(weights) and not Path(weights).suffix and not Path(weights).exists():
        tags = ", ".join(["default", *(each.tag for each in known)])
        raise ZooError(f"{name} has no weights {str(weights)!r}, and there is no such file. Its tags: {tags}.")

    path = _local(weights)
    state, card = read_checkpoint(path)
    if card is not None and (is_yaml(name) or _architecture(card.spec) != _architecture(spec)):
        card = replace(card, name=title, spec=_counted(replace(spec, bn_eps=card.spec.bn_eps), state))
    elif card is None and (manifest := _recognise(path)) and title in manifest.models:
        card = manifest.card(title)
    elif card is None:
        model = _assemble(Card.untrained(title, _counted(spec, state)), state, weights, overrides)
        if "bn_eps" not in overrides:
            warnings.warn(
                f"{weights} does not record its batch-norm eps, so {spec.bn_eps} is used. If it was fine-tuned from "
                "torchvision's COCO_V1 ResNet-50 v1 weights, pass bn_eps=0.",
                stacklevel=3,
            )
        return model
    return _assemble(card, state, weights, overrides)


def load_model(source: PathLike, **overrides: Any) -> RCNN:
    """The model that a checkpoint of ours, or `hf://owner/repo`, describes, in eval mode."""
    path = _local(source)
    state, card = read_checkpoint(path)
    if card is None and (manifest := _recognise(path)) and len(manifest.models) == 1:
        card = manifest.card(*manifest.models)
    if card is None:
        raise ZooError(
            f"{source} holds bare weights, which do not say what model they are for. {likely_model(state)} "
            "Name it: create_model(NAME, weights=FILE), or NAME --weights FILE."
        )
    return _assemble(card, state, source, overrides)


def save_model(model: Any, path: PathLike) -> None:
    """Writes a safetensors file that holds the model's weights, settings and labels, for `load_model`."""
    model = described_copy(model)
    write_checkpoint(path, model.state_dict(), model._describe())


def described_copy(model: Any) -> RCNN:
    """The model as a file of it would load: built from its settings, in float32 and eval mode, on the CPU."""
    model = as_rcnn(model)
    with torch.random.fork_rng(devices=[]):
        copy = RCNN(model._describe())
    fit(copy, model.state_dict(), "The model was changed in a way that its settings cannot describe, and so it")
    copy_frozen(model, copy)
    return copy.eval()


def _assemble(card: Card, state: State, source: object, overrides: dict[str, Any]) -> RCNN:
    """`card` describes `state`, and the model is that with the overrides."""
    wanted = _overridden(card, overrides)
    counts = ("num_classes", "num_keypoints", "anchors_per_cell")
    stored = counts_of(state)
    renew = [
        count
        for count in counts
        if getattr(wanted.spec, count) != getattr(card.spec, count) and getattr(wanted.spec, count) != stored.get(count)
    ]
    model = RCNN(wanted)
    fit(model, state, source, renew)
    return model.eval()


def _overridden(card: Card, overrides: dict[str, Any]) -> Card:
    settings = {key: value for key, value in overrides.items() if value is not None}  # torchvision's "not given"
    settings.pop("progress", None)
    if settings.pop("weights_backbone", None) or settings.pop("pretrained_backbone", None):
        raise ZooError(
            "The trunk's weights come with `weights`. To start from ImageNet's, name a YAML file of your own."
        )
    if generator := settings.pop("rpn_anchor_generator", None):
        settings |= anchor_settings(generator)
    if names := settings.pop("label_names", None):
        if isinstance(names, str) or settings.setdefault("num_classes", len(names) + 1) != len(names) + 1:
            raise ZooError("label_names must be a list of num_classes - 1 names: the background has none.")
    spec = card.spec.override(settings)
    labels = card.labels.resized(spec.num_classes, spec.joints)
    if names:
        labels = replace(labels, names=(BACKGROUND, *map(str, names)))
    threshold = card.recommended_threshold if spec.num_classes == card.spec.num_classes else Card.recommended_threshold
    return Card(card.name, spec, labels, threshold)


def _counted(spec: Spec, state: State) -> Spec:
    """The spec with the numbers of classes and joints that the tensors have."""
    return spec.override({key: count for key, count in counts_of(state).items() if key.startswith("num_")})


def _architecture(spec: Spec) -> tuple[object, ...]:
    return spec.family, spec.backbone, spec.fpn_channels, spec.head_norm


def _is_tag(weights: object, *tags: str) -> bool:
    """Also takes torchvision's weight enums, by their name."""
    name = weights if isinstance(weights, str | Path) else getattr(weights, "name", None)
    return isinstance(name, str) and name.lower() in (tag.lower() for tag in tags)


def _local(source: PathLike) -> Path:
    return hub.fetch(str(source), "safetensors") if hub.is_address(source) else Path(source)


def _recognise(path: Path) -> Manifest | None:
    digest = sha256(path)
    return next((each for each in manifests() if digest.startswith((each.sha256, *each.replaces.values()))), None)
