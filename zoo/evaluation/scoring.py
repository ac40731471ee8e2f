"""Scoring detections against ground truth, through pycocotools."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval, Params
from pycocotools.mask import area

from ..data.classes import keypoint_order
from ..data.records import Record
from ..errors import ZooError
from ..inference.batch_runner import BatchRunner
from ..inference.engine import Engine
from ..inference.result import Result
from ..registry.catalogue import find_labels
from ..registry.labels import Labels, class_display_names
from ..text import plural
from .counts import count_images, count_scores
from .crowded_images import in_parts
from .detections import Detections, Row
from .matching import match_classes
from .rotated import RotatedCOCOeval, as_rotated_rows

KINDS = ("bbox", "segm", "keypoints", "rotated")
DEFAULT_SIGMA = 0.072
COCO_KEYPOINTS = find_labels("person").keypoint_names


def evaluate(engine: Engine, records: Sequence[Record], data_labels: Labels, tile: int | None = None) -> dict[str, Any]:
    """Run an engine on the records' images, and score its detections as `score_detections` does."""
    return score_detections(detections_of(engine, records, data_labels, tile))


def score(
    results: Iterable[Result], records: Sequence[Record], data_labels: Labels, model_labels: Labels
) -> dict[str, Any]:
    """Score `results`, which holds one result for each record, in order, and is read one at a time."""
    return score_detections(_collect(results, records, data_labels, model_labels))


def detections_of(engine: Engine, records: Sequence[Record], data_labels: Labels, tile: int | None) -> Detections:
    return detections_from(BatchRunner(engine, tile=tile), records, data_labels)


def detections_from(runner: BatchRunner, records: Sequence[Record], data_labels: Labels) -> Detections:
    results = runner.stream(record.source for record in records)
    detections = _collect(results, records, data_labels, runner.contract.metadata.labels)
    return detections._replace(transform=runner.transform)


def numbered_images(records: Sequence[Record]) -> dict[Record, int]:
    """Number the images in the order of their ids, by which pycocotools breaks ties between scores."""
    if not records:
        raise ZooError("There are no images to evaluate on.")
    ranked = sorted(records, key=lambda record: (isinstance(record.image_id, str), record.image_id))
    return {record: image for image, record in enumerate(ranked, 1)}


def labelled_kinds(records: Sequence[Record]) -> list[str]:
    is_labelled = {
        "bbox": True,
        "segm": any(record.has_mask.any() for record in records),
        "keypoints": any(record.keypoints is not None and record.keypoints.any() for record in records),
        "rotated": any(record.is_rotated.any() for record in records),
    }
    return [kind for kind in KINDS if is_labelled[kind]]


def scorable_kinds(records: Sequence[Record], is_oriented: bool) -> list[str]:
    """Return `labelled_kinds`. An oriented model is also scored against the rectangles of polygons and masks."""
    kinds = labelled_kinds(records)
    if is_oriented and "segm" in kinds and "rotated" not in kinds:
        kinds.append("rotated")
    return kinds


def box_kind_of(scores: dict[str, Any]) -> str:
    """Return the IoU type that the threshold and the counts in `scores` rest on."""
    return scores["threshold"].get("iou_type", "bbox")


def main_kinds(scores: dict[str, Any]) -> list[str]:
    """Return the IoU types that a model is judged by: an oriented one's rotated boxes, or else its own outputs."""
    if box_kind_of(scores) == "rotated":
        return ["rotated"]
    return [kind for kind in KINDS if kind in scores and kind != "rotated"]


def _collect(
    results: Iterable[Result], records: Sequence[Record], data_labels: Labels, model_labels: Labels
) -> Detections:
    """Convert results to rows with the data's labels, for the IoU types that the data and every result have."""
    images = numbered_images(records)
    data_label_of = match_classes(model_labels, data_labels)
    keypoint_indices = keypoint_order(model_labels, data_labels)
    kinds: list[str] = []
    is_oriented = False
    rows: list[Row] = []
    total = 0
    for result, record in zip(results, records, strict=True):
        if tuple(result.image_size) != (record.height, record.width):
            raise ZooError(f"{record.path}: its result is for an image of another size.")
        if not kinds:  # the first result shows what the model is
            is_oriented = result.rotated_boxes is not None
            kinds = [kind for kind in scorable_kinds(records, is_oriented) if keypoint_indices or kind != "keypoints"]
        outputs = {"bbox": result.boxes, "segm": result.masks, "keypoints": result.keypoints}
        outputs["rotated"] = result.rotated_boxes if is_oriented else result.masks
        kinds = [kind for kind in kinds if outputs[kind] is not None]
        scored_keypoints = keypoint_indices if "keypoints" in kinds else None
        with_masks = "segm" in kinds or "rotated" in kinds
        rows += _detection_rows(result, images[record], data_label_of, with_masks, scored_keypoints)
        total += len(result.scores)
    note = f"Not scored: {plural(total - len(rows), 'detection')}, at any score, of classes that the data lacks."
    notes = (note,) if total > len(rows) else ()
    box_kind = "rotated" if is_oriented and "rotated" in kinds else "bbox"
    return Detections(rows, images, data_labels, sorted(data_label_of.values()), kinds, notes=notes, box_kind=box_kind)


def score_detections(detections: Detections, threshold: float | None = None) -> dict[str, Any]:
    """Return COCO's metrics for each IoU type that both sides have, a `threshold`, `counts` and `unscored` classes.

    A metric that is undefined is None. If a `threshold` is passed, the best one is not searched for. `counts` is for
    the detections from the threshold on, or for all of them if there is none.
    """
    rows, images, data_labels, labels, kinds, *_ = detections
    titles = class_display_names(data_labels)
    scores: dict[str, Any] = {}
    for kind in kinds:
        truth = [row for record, image in images.items() for row in _ground_truth_rows(record, image, kind, labels)]
        evaluation = _run_cocoeval(truth, rows, images, labels, kind, data_labels)
        scores[kind] = _metrics(evaluation, [titles[label] for label in labels])
        if kind == detections.box_kind:
            at_threshold: dict[str, Any] = _operating_point(evaluation, rows, threshold)
    if detections.box_kind != "bbox":
        at_threshold["iou_type"] = detections.box_kind
    unscored = [title for label, title in enumerate(titles) if label and label not in labels]
    counts = count_scores(count_images(detections.above(at_threshold["score"])), detections)
    return {**scores, "threshold": at_threshold, "counts": counts, "unscored": unscored}


def _detection_rows(
    result: Result, image_id: int, data_label_of: dict[int, int], with_masks: bool, keypoint_indices: list[int] | None
) -> Iterator[Row]:
    """Yield the rows of results.json, so that scoring that file gives the same metrics.

    Args:
        result: One image's detections.
        image_id: The image's number.
        data_label_of: The data's label for each of the model's. Detections of other classes are dropped.
        with_masks: Whether to encode the masks.
        keypoint_indices: The model's index for each of the data's keypoints, or None to leave them out.
    """
    keypoints = result.keypoints[:, keypoint_indices] if keypoint_indices and result.keypoints is not None else None
    masks = result.masks if with_masks else None
    rows = replace(result, masks=masks, keypoints=keypoints, _other_outputs={}).to_coco(image_id)
    for row, label, exact in zip(rows, result.labels.tolist(), result.scores.tolist(), strict=True):
        if label in data_label_of:
            _, _, width, height = row["bbox"]
            yield {**row, "category_id": data_label_of[label], "area": width * height, "exact_score": exact}


def object_area(record: Record, index: int) -> float:
    """Return the area that the labels state for an object, or else its mask's, or else its box's."""
    if not np.isnan(record.areas[index]):
        return float(record.areas[index])
    if record.shapes[index] is not None:
        return float(area(record.rle(index)))
    x1, y1, x2, y2 = record.boxes[index].tolist()
    return (x2 - x1) * (y2 - y1)


def _ground_truth_rows(record: Record, image_id: int, kind: str, labels: list[int]) -> Iterator[Row]:
    """Yield a record's objects with these `labels` as COCO annotations, for the IoU type `kind`."""
    has_mask = record.has_mask
    for index in np.flatnonzero(np.isin(record.labels, labels)).tolist():
        x1, y1, x2, y2 = record.boxes[index].tolist()
        row = {
            "image_id": image_id,
            "category_id": int(record.labels[index]),
            "bbox": [x1, y1, x2 - x1, y2 - y1],
            "area": object_area(record, index),
            # An object without a mask is a box-shaped crowd: finding it is neither asked for nor wrong.
            "iscrowd": int(record.crowd[index] or (kind == "segm" and not has_mask[index])),
        }
        if kind == "segm":
            row["segmentation"] = record.rle(index)
        if kind == "keypoints" and record.keypoints is not None:
            row["keypoints"] = record.keypoints[index].ravel().tolist()
            row["num_keypoints"] = int(np.count_nonzero(record.keypoints[index, :, 2]))
        if kind == "rotated":
            row["rotated_box"] = record.rotated_box(index).tolist()
        yield row


def _run_cocoeval(
    truth: list[Row],
    detections: list[Row],
    images: dict[Record, int],
    labels: list[int],
    kind: str,
    data_labels: Labels,
) -> COCOeval:
    # COCO scores 100 detections of a class in an image, or 20 poses. Fuller images could never score 1.
    counted = (row for row in truth if not row["iscrowd"] and row.get("num_keypoints", 1))
    per_image_and_class = Counter((row["image_id"], row["category_id"]) for row in counted)
    most_objects = max(per_image_and_class.values(), default=0)
    if kind == "rotated":
        truth, detections = as_rotated_rows(truth), as_rotated_rows(detections)
    truth, detections, records = in_parts(truth, detections, images, kind)
    with redirect_stdout(io.StringIO()):  # pycocotools prints its progress
        both = _as_coco(truth, records, labels), _as_coco(detections, records, labels)
        evaluation = RotatedCOCOeval(*both) if kind == "rotated" else COCOeval(*both, kind)
        settings = evaluation.params
        coco_limit = settings.maxDets[-1]
        settings.maxDets = [coco_limit if most_objects <= coco_limit else max(len(detections), 1)]
        if kind == "keypoints":
            settings.kpt_oks_sigmas = keypoint_sigmas(images, data_labels)
        evaluation.evaluate()
        evaluation.accumulate()
    return evaluation


def _as_coco(rows: list[Row], images: dict[int, Record], labels: list[int]) -> COCO:
    # Rows are numbered from 1, as pycocotools reads a match with row 0 as no match.
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image, "height": record.height, "width": record.width} for image, record in images.items()],
        "categories": [{"id": label} for label in labels],
        "annotations": [{**row, "id": number} for number, row in enumerate(rows, 1)],
    }
    coco.createIndex()
    return coco


def keypoint_sigmas(records: Iterable[Record], labels: Labels) -> np.ndarray:
    """Return each keypoint's tolerance in OKS, as the data states it or else by its name."""
    stated = next((record.sigmas for record in records if record.sigmas), None)
    return np.array(stated or _sigmas(labels.keypoint_names, Params("keypoints").kpt_oks_sigmas))


def _sigmas(names: Sequence[str], coco_sigmas: np.ndarray) -> list[float]:
    """Return COCO's sigmas for its own keypoints, and for 17 that have no names, as in its YOLO form."""
    if tuple(names) == Labels.numbered(1, len(COCO_KEYPOINTS)).keypoint_names:
        names = COCO_KEYPOINTS
    keys = [name.lower().replace(" ", "_").replace("-", "_") for name in names]
    if sorted(keys) == sorted(COCO_KEYPOINTS):
        return [coco_sigmas[COCO_KEYPOINTS.index(key)] for key in keys]
    return [DEFAULT_SIGMA] * len(names)


def _metrics(evaluation: COCOeval, titles: list[str]) -> dict[str, Any]:
    precision = evaluation.eval["precision"][..., 0]  # [IoU, recall, class, size], for the only maxDets
    # The IoUs go from 0.5 to 0.95 in steps of 0.05, and size 0 stands for all sizes.
    by_size = {name: _mean(precision[..., index]) for index, name in enumerate(evaluation.params.areaRngLbl)}
    return {
        "AP": by_size["all"],
        "AP50": _mean(precision[0, ..., 0]),
        "AP75": _mean(precision[5, ..., 0]),
        "APs": by_size.get("small"),
        "APm": by_size["medium"],
        "APl": by_size["large"],
        "AR": _mean(evaluation.eval["recall"][:, :, 0]),
        "per_class": {title: _mean(precision[:, :, index, 0]) for index, title in enumerate(titles)},
    }


def _mean(values: np.ndarray) -> float | None:
    # pycocotools writes -1 where there is nothing to find.
    defined = values[values > -1]
    return float(defined.mean()) if defined.size else None


def _operating_point(evaluation: COCOeval, detections: list[Row], fixed: float | None) -> dict[str, float | None]:
    """Return a score threshold with its precision and recall at an IoU of 0.5, over all classes.

    The threshold is `fixed`, or else the one with the best F1.
    """
    all_areas = evaluation.params.areaRng[0]
    matches = [match for match in evaluation.evalImgs if match and match["aRng"] == all_areas]
    object_count = sum(int(np.sum(match["gtIgnore"] == 0)) for match in matches)
    # Each detection's score, and whether it is right. Row 0 of pycocotools' arrays is for an IoU of 0.5.
    outcomes = [
        (detections[number - 1]["exact_score"], hit > 0)
        for match in matches
        for number, hit, ignored in zip(match["dtIds"], match["dtMatches"][0], match["dtIgnore"][0], strict=True)
        if not ignored
    ]
    if fixed is not None:
        kept_hits = [hit for score, hit in outcomes if score >= fixed]
        precision = float(np.mean(kept_hits)) if kept_hits else None
        recall = float(sum(kept_hits) / object_count) if object_count else None
        return {"score": fixed, "precision": precision, "recall": recall}
    if not any(hit for _, hit in outcomes):
        return {"score": None, "precision": 0.0 if outcomes else None, "recall": 0.0 if object_count else None}
    scores, hits = np.array(sorted(outcomes, reverse=True)).T
    kept = np.flatnonzero(np.diff(scores, append=-np.inf)) + 1  # a threshold cannot separate equal scores
    true_positives = hits.cumsum()[kept - 1]
    half_f1 = true_positives / (kept + object_count)
    best = half_f1.argmax()
    return {
        # Halfway to the next detection: the same result here, and room for new images.
        "score": float(scores[kept[best] - 1 : kept[best] + 1].mean()),
        "precision": float(true_positives[best] / kept[best]),
        "recall": float(true_positives[best] / object_count),
    }
