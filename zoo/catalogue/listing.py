"""The catalogue in words, for the command line, torch.hub and model cards."""

from collections.abc import Iterator

from .card import Card
from .contract import Contract
from .models import Manifest, list_models, manifests_of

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
    yield f"Weights {manifest.tag}{' (default)' * manifest.default}: {manifest.about}"
    figures = ", ".join(f"{KINDS[kind]} {value:.3f}" for kind, value in manifest.models[name].items())
    yield f"  AP: {figures} ({manifest.figures})"
    yield f"  Source: {manifest.url or 'bundled'}, SHA-256 {manifest.sha256}"
    yield f"  Licence: {manifest.licence}"


def card_lines(card: Card) -> Iterator[str]:
    spec, names = card.spec, [name for name in card.labels.names[1:] if name != "N/A"]
    yield f"{card.name}: {spec.family.capitalize()} R-CNN on {spec.backbone}"
    yield f"Pictures are resized to a short side of {spec.min_size[-1]}, at most {spec.max_size} long."
    yield (
        f"Up to {spec.box_detections_per_img} detections, scored above {spec.box_score_thresh}; "
        f"{card.recommended_threshold} is recommended for showing them."
    )
    yield f"Classes ({len(names)}): {', '.join(names)}"
    if card.labels.keypoint_names:
        yield f"Keypoints ({spec.joints}): {', '.join(card.labels.keypoint_names)}"


def contract_lines(contract: Contract) -> Iterator[str]:
    preset = contract.preset
    yield f"Preset {preset.name}, {preset.precision}" + f", opset {preset.opset}" * bool(preset.opset)
    for name, (dtype, shape) in contract.declared_signature().items():
        yield f"  {'in ' if name in contract.inputs else 'out'} {name}: {dtype} [{', '.join(map(str, shape))}]"
    yield f"Made with {', '.join(f'{name} {version}' for name, version in contract.versions.items())}"
    if contract.validation:
        yield from report_lines(contract.validation)


def report_lines(report: dict) -> Iterator[str]:
    pictures = sum(len(batch["pictures"]) for batch in report["batches"])
    compared = f"{report['detections']} detections in {pictures} pictures"
    yield f"Validated in {report['runtime']}: {compared} agree with eager."
    if gaps := report.get("largest_gaps"):
        yield f"  Largest gaps: {', '.join(f'{name} {gap:.2g}' for name, gap in gaps.items())}"
    if means := report.get("means"):
        yield f"  Means: {', '.join(f'{name} {mean:.3f}' for name, mean in means.items())}"
    yield from (f"  Excused as a tie: {tie}" for tie in report.get("excused_ties", ()))
    yield from (f"  Warning: {warning}" for warning in report["warnings"])


def about(name: str) -> str:
    """All that the catalogue says of one of its models."""
    manifests = manifests_of(name)
    lines = [*card_lines(manifests[0].card(name)), *(line for each in manifests for line in weights_lines(name, each))]
    return "\n".join(lines)
