"""The catalogue in words, for the command line, torch.hub and model cards."""

from collections.abc import Iterator

from .card import Card
from .catalogue import Manifest, list_models, manifests_of

KINDS = {"bbox": "box", "segm": "mask", "keypoints": "keypoint"}


def model_rows(pattern: str = "*") -> Iterator[list[str]]:
    """A header, then each model with its default weights, the bundled ones first."""
    yield ["Model", "Finds", *(f"{kind.capitalize()} AP" for kind in KINDS.values()), "Weights"]
    for name in sorted(list_models(pattern), key=lambda name: manifests_of(name)[0].file is None):
        manifest = manifests_of(name)[0]
        figures = [f"{manifest.models[name][kind]:.3f}" if kind in manifest.models[name] else "" for kind in KINDS]
        finds = "people" if manifest.labels == "person" else "80 classes"
        yield [name, finds, *figures, "bundled" if manifest.file else "torchvision's"]


def weights_lines(name: str, manifest: Manifest) -> Iterator[str]:
    title = f"{manifest.tag} (default)" if manifest.default else manifest.tag
    figures = ", ".join(f"{KINDS[kind]} {value:.3f}" for kind, value in manifest.models[name].items())
    yield f"Weights {title}: {manifest.about}"
    yield f"  AP: {figures} ({manifest.figures})"
    yield f"  Source: {manifest.url or 'bundled'}, SHA-256 {manifest.sha256}"
    yield f"  Licence: {manifest.licence}"


def card_lines(card: Card) -> Iterator[str]:
    spec = card.spec
    kind = " and ".join(head.capitalize() for head in spec.heads) or "Faster"
    if spec.cascade_iou_thresh:
        kind = f"Cascade {kind}"
    yield f"{card.name}: {kind} R-CNN on {spec.backbone}"
    yield f"Pictures are resized to a short side of {spec.min_size[-1]}, at most {spec.max_size} long."
    yield (
        f"Up to {spec.box_detections_per_img} detections, scored above {spec.box_score_thresh}; "
        f"{card.recommended_threshold} is recommended for showing them."
    )
    names = [name for name in card.labels.names[1:] if name != "N/A"]
    yield f"Classes ({len(names)}): {', '.join(names)}"
    if card.labels.keypoint_names:
        yield f"Keypoints ({spec.joints}): {', '.join(card.labels.keypoint_names)}"


def about(name: str) -> str:
    """All that the catalogue says of one of its models."""
    manifests = manifests_of(name)
    lines = list(card_lines(manifests[0].card(name)))
    for manifest in manifests:
        lines += weights_lines(name, manifest)
    return "\n".join(lines)
