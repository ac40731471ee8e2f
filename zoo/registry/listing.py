"""Tables and descriptions of models, for the command line, torch.hub and model cards."""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

from ..errors import unknown
from ..text import plural
from .catalogue import Manifest, find_labels, find_spec, list_models, manifests, manifests_of
from .costs import UNIT, cost_of
from .labels import UNUSED_CLASS, Labels
from .metadata import Metadata
from .run_summary import KINDS as KINDS
from .run_summary import SPLITS, RunSummary
from .settings import HEADS, TransformSettings

TIERS = ("fast", "balanced", "best")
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
# The figures that owners measure in their own ways, which are none of our kinds of AP: their titles and tasks.
OTHER_FIGURES = {
    "dota": ("DOTA mAP50", "rotated"),
    "densepose": ("DensePose AP", "densepose"),
    "segm50": ("Mask AP50", "mask"),
    "map": ("mAP", "box"),
}
# What a model is for, in the order of the list.
PURPOSES = {
    "photos": "Objects in photos",
    "bodies": "People's body surfaces",
    "documents": "The layout of documents",
    "trees": "Tree crowns in aerial images",
    "aerial": "Objects in aerial images",
}
RECOMMENDED_TITLE = "For photos, start with one of these. Compare AP within a task. A lite model's is for 200 images."
COSTS_NOTE = f"Time is for one image on a CPU, relative to {UNIT}. Download is the size of the model's tensors."


def chosen_models(pattern: str, task: str | None, finds: Sequence[str], source: str | None, sort: str) -> list[str]:
    """Return the names of the catalogue models that pass all filters, in order.

    Args:
        pattern: A shell-style pattern for the name.
        task: "mask", "keypoint" or "densepose" for the models that predict these, "rotated" for those with rotated
            boxes, or "box" for the rest.
        finds: Class names, all of which a model must detect.
        source: The project that the default weights come from.
        sort: "box", "mask", "keypoint" or "rotated" to sort by that AP, or "time" or "name".
    """
    names = list_models(pattern)
    if task == "mask":
        names = [name for name in names if find_spec(name).has_masks]
    elif task in HEADS:
        names = [name for name in names if task in find_spec(name).heads]
    elif task == "rotated":
        names = [name for name in names if find_spec(name).geometry.is_rotated]
    elif task == "box":
        names = [name for name in names if find_spec(name).family == "faster"]
    if source is not None:
        names = [name for name in names if _default_weights(name).source == source]
    if finds:
        names = _models_that_detect(finds, names)
    if sort == "name":
        return names
    return sorted(names, key=lambda name: _sort_key(name, sort))


def _default_weights(name: str) -> Manifest:
    return manifests_of(name)[0]


def _models_that_detect(classes: Sequence[str], names: list[str]) -> list[str]:
    known_classes: set[str] = set()
    for manifest in manifests():
        known_classes |= _searchable_names(manifest)
    for class_name in classes:
        query = class_name.lower().replace("_", " ")
        if query not in known_classes:
            raise unknown("class", class_name, sorted(known_classes))
        names = [name for name in names if query in _searchable_names(_default_weights(name))]
    return names


def _class_names(labels: Labels) -> list[str]:
    return [name for name in labels.names[1:] if name != UNUSED_CLASS]


def _searchable_names(manifest: Manifest) -> set[str]:
    """Return the class names in lower case, with and without LVIS's qualifiers: "car (automobile)" is also "car"."""
    as_written = _class_names(find_labels(manifest.labels))
    names = {name.lower() for name in as_written}
    names |= {re.sub(" ?Region$", "", name).lower() for name in as_written}  # PRImA has "TableRegion"
    names |= {name.replace("-", " ") for name in names}  # DOTA has "small-vehicle"
    return names | {name.partition(" (")[0] for name in names}


def _sort_key(name: str, sort: str) -> tuple:
    """Return a key that groups the models whose AP is for the same classes and images, and sorts each best first."""
    manifest = _default_weights(name)
    label_sets = [manifest.labels == labels for labels in ("person", "dota", "lvis")]
    own_set = "" if manifest.is_official else manifest.labels
    group = (manifest.source == "bundled", list(PURPOSES).index(manifest.purpose), *label_sets, own_set)
    if sort == "time":
        return group, cost_of(name).time
    tasks = KINDS | {kind: task for kind, (_, task) in OTHER_FIGURES.items()}
    ap_by_task = {tasks[iou_type]: ap for iou_type, ap in manifest.models[name].items()}
    # An owner may state no box AP. A mask AP is always somewhat lower, and puts the model near its place.
    return group, -ap_by_task.get(sort, ap_by_task.get("mask", 0) if sort == "box" else 0)


def recommended_table(among: Container[str] | None = None) -> list[list[str]]:
    """Return a header row, and rows for a fast, a balanced and the best model of each task, if they are `among`."""
    rows = [["Model", "For", "Finds", "AP", "Time", "Download"]]
    for task, names in RECOMMENDED.items():
        for tier, name in zip(TIERS, names, strict=True):
            if among is None or name in among:
                manifest = _default_weights(name)
                ap = manifest.models[name][KIND_OF_TASK[task]]
                rows.append([name, f"{task}, {tier}", _describe_classes(manifest), f"{ap:.3f}", *_cost_cells(name)])
    return rows


def _cost_cells(name: str) -> list[str]:
    cost = cost_of(name)
    return [f"{cost.time:g}×", cost.download]


def _describe_classes(manifest: Manifest) -> str:
    count = len(_class_names(find_labels(manifest.labels)))
    return "People" if count == 1 else f"{count:,} classes"


def model_tables(names: list[str]) -> dict[str, list[list[str]]]:
    """Group the models by what they are for and how they are measured. Return each group's table by its title."""
    groups: dict[str, list[str]] = {}
    for name in names:
        title = _group_title(_default_weights(name))
        groups.setdefault(title, []).append(name)
    return {title: list(_model_rows(members)) for title, members in groups.items()}


def _group_title(manifest: Manifest) -> str:
    purpose = PURPOSES[manifest.purpose]
    if not manifest.is_official:
        return f"{purpose}, with other projects' weights. Figures are their owners'."
    if manifest.purpose == "bodies":
        return f"{purpose}, with official weights. AP is their owners' figure, on DensePose-COCO."
    if manifest.source == "bundled":
        return "People, with bundled weights that work offline. AP is for people in 200 images of COCO val2017."
    if manifest.labels == "person":
        return "People, with official weights. AP is their owners' figure for people, on COCO val2017."
    classes = _describe_classes(manifest)
    if manifest.labels == "dota":
        return f"{purpose}: {classes}, with rotated boxes. AP is their owners', on DOTA v1.0 test."
    dataset = "LVIS v1 val" if manifest.labels == "lvis" else "COCO val2017"
    return f"{purpose}: {classes}, with official weights. AP is their owners' figure, on {dataset}."


def _model_rows(names: list[str]) -> Iterator[list[str]]:
    aps_by_model = {name: _default_weights(name).models[name] for name in names}
    measured = {iou_type for aps in aps_by_model.values() for iou_type in aps}
    titles = {iou_type: f"{word.capitalize()} AP" for iou_type, word in KINDS.items()}
    titles |= {kind: title for kind, (title, _) in OTHER_FIGURES.items()}
    iou_types = [iou_type for iou_type in titles if iou_type in measured]
    yield ["Model", *(titles[iou_type] for iou_type in iou_types), "Time", "Download", "Weights"]
    for name, aps in aps_by_model.items():
        ap_cells = [f"{aps[iou_type]:.3f}" if iou_type in aps else "" for iou_type in iou_types]
        yield [name, *ap_cells, *_cost_cells(name), _default_weights(name).source]


def weights_lines(name: str, manifest: Manifest) -> Iterator[str]:
    """Describe one set of a model's weights: its AP, source and licence."""
    title = f"{manifest.tag} (default)" if manifest.default else manifest.tag
    words = KINDS | {kind: title for kind, (title, _) in OTHER_FIGURES.items()}
    aps = [f"{words[iou_type]} {ap:.3f}" for iou_type, ap in manifest.models[name].items()]
    yield f"Weights {title}: {manifest.about}"
    yield f"  AP: {', '.join(aps)} ({manifest.figures})" if aps else f"  AP: {manifest.figures}"
    yield f"  Source: {manifest.url or 'bundled'}, {manifest.pin}"
    if manifest.config:
        yield f"  Configuration: {manifest.config}"
    if manifest.config_url:
        yield f"  Configuration: {manifest.config_url}, whose settings replace those above when it is downloaded"
    yield f"  Licence: {manifest.licence}"


def metadata_lines(metadata: Metadata) -> Iterator[str]:
    """Describe a model from its metadata: its architecture, run, input, thresholds and classes."""
    spec = metadata.spec
    family = " and ".join(HEADS[head].title for head in spec.heads) or "Faster"
    if spec.geometry.is_rotated:
        family = "Oriented" if spec.geometry.has_rotated_proposals else "Rotated Faster"
    if spec.box.cascade_iou_thresh:
        family = f"Cascade {family}"
    architecture = f" ({metadata.name})" if metadata.display_name != metadata.name else ""
    yield f"{metadata.display_name}: {family} R-CNN on {spec.backbone.name}{architecture}"
    if metadata.run:
        yield from _run_lines(metadata.run)
    if metadata.tile:
        yield (
            f"It was trained on tiles of {metadata.tile}×{metadata.tile} pixels, "
            "so an image is first cut into such tiles. "
            "`rcnn-zoo predict` and `Predictor` do that; any other program must do it too."
        )
    yield f"{'Tiles' if metadata.tile else 'Images'} are {spec.transform.resizing}."
    if spec.transform.band_ranges:
        yield bands_line(spec.transform)
    yield (
        f"It keeps up to {plural(spec.box.detections_per_img, 'detection')} with a score above "
        f"{spec.box.score_thresh}. `Predictor` and `predict` return those with "
        f"{metadata.recommended_threshold} or more. `rcnn-zoo eval` measures the best threshold."
    )
    names = _class_names(metadata.labels)
    yield f"Classes ({len(names)}): {', '.join(names)}"
    if metadata.names_from:
        yield assumed_names_warning(metadata)
    if metadata.labels.keypoint_names:
        yield f"Keypoints ({spec.num_keypoints}): {', '.join(metadata.labels.keypoint_names)}"
    if metadata.credit:
        yield metadata.credit


def _run_lines(run: RunSummary) -> Iterator[str]:
    """Describe a run's data, and the model's AP on each split."""
    if run.data:
        size = f"{plural(run.images.get('train', 0), 'image')} with {plural(run.objects, 'object')}"
        yield f"Its run trained on {run.data} ({size}), and kept epoch {run.epoch}."
    for split, by_kind in run.ap.items():
        noun = f"{SPLITS[split]} image"
        images = plural(run.images[split], noun) if split in run.images else f"its {noun}s"
        aps = [f"{KINDS[kind]} {ap:.3f}" for kind, ap in by_kind.items()]
        yield f"AP on {images}: {', '.join(aps)}"
    if not run.ap:
        yield "Its run measured no AP with these weights, settings and precision. `rcnn-zoo eval` measures it."


def bands_line(transform: TransformSettings) -> str:
    """Describe which bands a model reads, with the black and white levels of each."""
    ranges = dict(zip(transform.channel_bands, transform.band_ranges, strict=True))
    bands = [f"band {band} ({black:g} to {white:g})" for band, (black, white) in ranges.items()]
    images = f"{transform.pixel_type} images with {plural(transform.image_bands, 'band')}"
    no_data = "".join(f" The value {value:g} means no data." for value in transform.no_data)
    return f"The model accepts {images}, and reads {', '.join(bands)}.{no_data}"


def input_pixels(transform: TransformSettings) -> str:
    """Describe the pixels that a model's exported file accepts."""
    if not transform.band_ranges and transform.in_channels == 3:
        return "RGB pixels as decoded"
    return f"{plural(transform.input_bands, 'band')} of {transform.input_type} pixels as they are stored"


def assumed_names_warning(metadata: Metadata) -> str:
    """Return the warning that the class names were assumed, with how to supply the right ones."""
    return (
        f"The checkpoint holds no class names, so these are the names of {metadata.names_from}. "
        "If it was trained on other classes, give their names with --labels, or labels= in Python."
    )


def about(name: str) -> str:
    """Describe a catalogue model and each set of its weights."""
    metadata = _default_weights(name).metadata(name)
    lines = list(metadata_lines(replace(metadata, credit="")))  # `weights_lines` has the credit in more detail
    time, download = _cost_cells(name)
    lines.append(f"Time on a CPU: {time} that of {UNIT}. Download: {download}.")
    for manifest in manifests_of(name):
        lines += weights_lines(name, manifest)
    return "\n".join(lines)
