"""The catalogue in words, for the command line, torch.hub and model cards."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

from ..errors import unknown
from .card import Card
from .catalogue import Manifest, find_labels, find_spec, list_models, manifests, manifests_of
from .costs import UNIT, cost_of
from .settings import TransformSettings

KINDS = {"bbox": "box", "segm": "mask", "keypoints": "keypoint"}
PICKS = ("Quick", "Balanced", "Best")
RECOMMENDED = {
    "Boxes": (
        "fasterrcnn_mobilenet_v3_large_fpn",
        "fasterrcnn_resnet50_fpn_v2",
        "cascade_maskrcnn_vitdet_large_detectron2_100ep",
    ),
    "Masks": (
        "maskrcnn_resnet50_fpn_detectron2_3x",
        "maskrcnn_convnext_tiny_fpn_mmdetection_3x",
        "cascade_maskrcnn_vitdet_large_detectron2_100ep",
    ),
    "Keypoints": (
        "keypointrcnn_resnet18_fpn_lite",
        "keypointrcnn_resnet50_fpn_detectron2_3x",
        "keypointrcnn_resnet101_fpn_detectron2_3x",
    ),
    "Rare classes": (
        "maskrcnn_vitdet_base_lvis_detectron2_100ep",
        "cascade_maskrcnn_vitdet_base_lvis_detectron2_100ep",
        "cascade_maskrcnn_vitdet_large_lvis_detectron2_100ep",
    ),
}
KIND_OF_TASK = {"Boxes": "bbox", "Masks": "segm", "Keypoints": "keypoints", "Rare classes": "segm"}
RECOMMENDED_TITLE = (
    "Start with one of these. AP is for the row's task, and compares only within it; a lite model's is on 200 images."
)
COSTS_NOTE = (
    f"Time is for one image on a CPU, as a multiple of that of {UNIT}. A download's size is that of its tensors."
)


def chosen_models(pattern: str, task: str | None, finds: Sequence[str], source: str | None, sort: str) -> list[str]:
    """Gives the names that pass the filters, in order. `task` is a value of KINDS, and `sort` one, "time" or "name"."""
    names = list_models(pattern)
    if task in ("mask", "keypoint"):
        names = [name for name in names if task in find_spec(name).heads]
    elif task == "box":
        names = [name for name in names if not find_spec(name).heads]
    if source is not None:
        names = [name for name in names if manifests_of(name)[0].source == source]
    known = sorted({each for manifest in manifests() for each in _searchable_names(manifest)}) if finds else []
    for text in finds:
        wanted = text.lower().replace("_", " ")
        if wanted not in known:
            raise unknown("class", text, known)
        names = [name for name in names if wanted in _searchable_names(manifests_of(name)[0])]
    return names if sort == "name" else sorted(names, key=lambda name: _rank(name, sort))


def _class_names(manifest: Manifest) -> list[str]:
    return [name for name in find_labels(manifest.labels).names[1:] if name != "N/A"]


def _searchable_names(manifest: Manifest) -> set[str]:
    """Gives the names in lower case, also without LVIS's notes: "car (automobile)" is found as "car"."""
    names = {name.lower() for name in _class_names(manifest)}
    return names | {name.partition(" (")[0] for name in names}


def _rank(name: str, sort: str) -> tuple:
    """Gives a key that sorts best first, among the models whose AP was measured on the same classes and images."""
    manifest = manifests_of(name)[0]
    figures = {KINDS[kind]: value for kind, value in manifest.models[name].items()}
    place = cost_of(name).time if sort == "time" else -figures.get(sort, 0)
    return manifest.source == "bundled", manifest.labels == "person", manifest.labels == "lvis", place


def recommended_table(among: Container[str] | None = None) -> list[list[str]]:
    """Gives a header row, and a row for a quick, a balanced and the best model for each task."""
    table = [["Model", "For", "Finds", "AP", "Time", "Download"]]
    for task, names in RECOMMENDED.items():
        for pick, name in zip(PICKS, names, strict=True):
            if among is None or name in among:
                manifest = manifests_of(name)[0]
                figure = manifest.models[name][KIND_OF_TASK[task]]
                table.append([name, f"{task}, {pick.lower()}", _finds(manifest), f"{figure:.3f}", *_cost_cells(name)])
    return table


def _cost_cells(name: str) -> list[str]:
    return [f"{cost_of(name).time:g}×", cost_of(name).download]


def _finds(manifest: Manifest) -> str:
    count = len(_class_names(manifest))
    return "People" if count == 1 else f"{count:,} classes"


def model_tables(names: list[str]) -> dict[str, list[list[str]]]:
    """Gives a table, with a header row, under the title of each group of models whose AP can be compared."""
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(_group_title(manifests_of(name)[0]), []).append(name)
    return {title: list(_model_rows(members)) for title, members in groups.items()}


def _group_title(manifest: Manifest) -> str:
    if manifest.source == "bundled":
        return "People, with small bundled weights. AP is for people in 200 images of COCO val2017."
    finds = _finds(manifest)
    images = "LVIS v1 val" if manifest.labels == "lvis" else "COCO val2017"
    return f"{finds}, with official weights. AP is their owners' figure, for {finds.lower()} in {images}."


def _model_rows(names: list[str]) -> Iterator[list[str]]:
    figures = {name: manifests_of(name)[0].models[name] for name in names}
    kinds = [kind for kind in KINDS if any(kind in each for each in figures.values())]
    yield ["Model", *(f"{KINDS[kind].capitalize()} AP" for kind in kinds), "Time", "Download", "Weights"]
    for name, own in figures.items():
        cells = [f"{own[kind]:.3f}" if kind in own else "" for kind in kinds]
        yield [name, *cells, *_cost_cells(name), manifests_of(name)[0].source]


def weights_lines(name: str, manifest: Manifest) -> Iterator[str]:
    title = f"{manifest.tag} (default)" if manifest.default else manifest.tag
    figures = ", ".join(f"{KINDS[kind]} {value:.3f}" for kind, value in manifest.models[name].items())
    yield f"Weights {title}: {manifest.about}"
    yield f"  AP: {figures} ({manifest.figures})"
    checksum = f"SHA-256 {manifest.sha256}" if manifest.sha256 else f"MD5 {manifest.md5}"
    yield f"  Source: {manifest.url or 'bundled'}, {checksum}"
    if manifest.config:
        yield f"  Configuration: {manifest.config}"
    yield f"  Licence: {manifest.licence}"


def card_lines(card: Card) -> Iterator[str]:
    spec = card.spec
    kind = " and ".join(head.capitalize() for head in spec.heads) or "Faster"
    if spec.box.cascade_iou_thresh:
        kind = f"Cascade {kind}"
    yield f"{card.name}: {kind} R-CNN on {spec.backbone.name}"
    if card.tile:
        yield (
            f"It was trained on tiles of {card.tile}×{card.tile} pixels, so an image is first cut into such tiles. "
            "`rcnn-zoo predict` and `Predictor` do that; any other program must do it too."
        )
    yield f"{'Tiles' if card.tile else 'Images'} are {spec.transform.resizing}."
    if spec.transform.band_ranges:
        yield bands_line(spec.transform)
    yield (
        f"Up to {spec.box.detections_per_img} detections, scored above {spec.box.score_thresh}; "
        f"drawings show those from {card.recommended_threshold}. `rcnn-zoo eval` measures the best threshold."
    )
    names = [name for name in card.labels.names[1:] if name != "N/A"]
    yield f"Classes ({len(names)}): {', '.join(names)}"
    if card.names_from:
        yield names_note(card)
    if card.labels.keypoint_names:
        yield f"Keypoints ({spec.num_keypoints}): {', '.join(card.labels.keypoint_names)}"
    if card.credit:
        yield card.credit


def bands_line(transform: TransformSettings) -> str:
    ranges = dict(zip(transform.channel_bands, transform.band_ranges, strict=True))
    read = ", ".join(f"{band} ({black:g} to {white:g})" for band, (black, white) in ranges.items())
    no_data = "".join(f" The value {value:g} means no data." for value in transform.no_data)
    return f"Of {transform.image_bands} in {transform.pixel_type}, the model reads the bands {read}.{no_data}"


def input_pixels(transform: TransformSettings) -> str:
    """Describe the pixels that a model's exported file accepts."""
    if not transform.band_ranges and transform.in_channels == 3:
        return "RGB pixels as decoded"
    bands = "1 band" if transform.input_bands == 1 else f"{transform.input_bands} bands"
    return f"{bands} of {transform.input_type} pixels as they are stored"


def names_note(card: Card) -> str:
    return (
        f"The checkpoint holds no class names, so these are the names of {card.names_from}. "
        "If it was trained on other classes, give their names with --labels."
    )


def about(name: str) -> str:
    """Gives all that the catalogue says of one of its models."""
    known = manifests_of(name)
    lines = list(card_lines(replace(known[0].card(name), credit="")))  # the weights' own lines say more
    time, download = _cost_cells(name)
    lines.append(f"Time on a CPU: {time} that of {UNIT}. Download: {download}.")
    for manifest in known:
        lines += weights_lines(name, manifest)
    return "\n".join(lines)
