"""A predictor as clients see it: its description, and what a query may ask of it."""

from fastapi import HTTPException

from ..errors import unknown
from ..inference.batch_runner import BatchRunner
from ..predictor import Predictor
from ..registry.labels import UNUSED_CLASS
from ..version import __version__
from .limits import Limits
from .schema import DetectQuery, Info

MAX_QUOTED_NAME = 200


def describe(predictor: Predictor, limits: Limits) -> Info:
    """Describe the model by chosen fields, so that nothing that is added to its metadata gets out by default."""
    runner = predictor._runner
    metadata = runner.contract.metadata
    names = metadata.labels.names
    labels = range(1, len(names)) if runner.kept_labels is None else runner.kept_labels
    own_threshold = runner.contract.thresholds["score_threshold"]
    return Info(
        name=metadata.display_name,
        architecture=metadata.name,
        version=__version__,
        classes=list(dict.fromkeys(names[label] for label in labels if names[label] != UNUSED_CLASS)),
        outputs=list(runner.head_outputs),
        keypoint_names=list(metadata.labels.keypoint_names) if "keypoints" in runner.head_outputs else [],
        skeleton=list(metadata.labels.skeleton) if "keypoints" in runner.head_outputs else [],
        bands=runner.transform.input_bands,
        pixel_type=runner.transform.input_type,
        tile=runner.tile,
        threshold=predictor.score_threshold,
        min_threshold=own_threshold if runner.score_threshold is None else runner.score_threshold,
        limits=limits,
    )


def runner_for(query: DetectQuery, predictor: Predictor, info: Info) -> BatchRunner:
    """Return a runner for one request, on the predictor's engine, or refuse the query."""
    if query.threshold is not None and query.threshold < info.min_threshold:
        raise HTTPException(422, f"threshold must be {info.min_threshold} or more on this server (--threshold).")
    runner = predictor._runner_for(query.threshold, track=False)
    if query.classes:
        names = _class_names(query.classes, info.classes)
        runner.kept_labels = [label for label, name in enumerate(predictor.label_names) if name in names]
    runner.warned_of = set()  # every client hears of what concerns its image
    return runner


def _class_names(values: list[str], known: list[str]) -> set[str]:
    """Split the query's values at commas, except for one that is a class's whole name."""
    names: set[str] = set()
    for value in values:
        names.update([value] if value in known else map(str.strip, value.split(",")))
    if unknown_names := names.difference(known):
        raise HTTPException(422, str(unknown("class", min(unknown_names)[:MAX_QUOTED_NAME], known)))
    return names
