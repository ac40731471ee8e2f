"""`zoo.evaluate`: the scores of one model on a dataset, or of several side by side."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .data import Dataset, Record, load_dataset
from .data.loading import data_name
from .data.scored_images import scored_images
from .display import Figures, Paragraph
from .earlier import FileGuard
from .errors import ZooError
from .evaluation.comparison import describe_comparison
from .evaluation.detections import Detections
from .evaluation.page import write_page
from .evaluation.report import describe_scores
from .evaluation.results_files import read_results
from .evaluation.scoring import detections_from, score_detections
from .evaluation.timing import Timing, interleaved
from .files import PathLike, write_json
from .library_warnings import quiet
from .predictor import Predictor
from .registry.run_files import REPORT
from .resolving.locate import input_files
from .text import plural

TIMED_IMAGES = 4
TIMED_ROUNDS = 3


def evaluate(
    model: Any,
    data: PathLike | Sequence[PathLike],
    *,
    split: str | None = None,
    images: PathLike | None = None,
    data_format: str | None = None,
    json: PathLike | None = None,
    report: PathLike | None = None,
    overwrite: bool = False,
    **keywords: Any,
) -> dict[str, Any]:
    """Measure COCO AP on a dataset, and recommend a score threshold, as `rcnn-zoo eval` does.

    Every detection is scored, whatever a predictor's `score_threshold`. Classes are matched by name. Images that any
    of the models was trained on are left out for all of them. It needs torch only if the model does.

    Args:
        model: Anything that `Predictor` accepts, a `Predictor`, or a `.json` file of detections in COCO's format. To
            compare models, a list of these, or a dict with a title for each.
        data: A folder or an annotation file, as the labelling tool saved it, or a list with one for each round of
            labels.
        split: "train", "val" or "test", if the data has several splits. The default is val, or else test.
        images: The folder of the images, if they are not found from the labels.
        data_format: The format to read, if the folder holds labels in several.
        json: A file to write the returned figures to.
        report: A folder for `report.html`, which shows the model's mistakes. Compared models get the subfolders 1, 2
            and so on.
        overwrite: Delete the last run's files instead of moving them to `earlier`.
        **keywords: Those of `Predictor`, such as `tile`, `runtime` or `weights`. They apply to every model.

    Returns:
        A dict that prints as the command's tables. It has `bbox` and, where both model and data have them, `segm`,
        `keypoints` and `rotated`, each with `AP`, `AP50`, `AP75`, `APs`, `APm`, `APl`, `AR` and `per_class`. A figure
        that is undefined is None. `threshold` has the recommended `score`, with its `precision` and `recall`, and the
        `iou_type` "rotated" if they rest on an oriented model's rotated boxes. `counts` has the error in the count per
        image. `unscored` names the classes that the model does not know. For a comparison, it has such a dict under
        each model's title, with its `milliseconds` per image.

    Raises:
        ZooError: If a model or the data cannot be read, they share no class, the split is missing or was all trained
            on, a keyword does not apply, or an output would replace an input.

    Example:
        ```python
        import zoo

        scores = zoo.evaluate("fasterrcnn_resnet18_fpn_lite", "my_people")
        print(scores["bbox"]["AP"], scores["threshold"]["score"])
        ```
    """
    is_comparison = isinstance(model, list | tuple | Mapping)
    models = _by_title(model if is_comparison else [model])
    keywords = {key: value for key, value in keywords.items() if value is not None or key == "weights"}
    _check_keywords(models, keywords)
    labelled = load_dataset(data, None, images, data_format)

    json_path = Path(json) if json else None
    pages = _report_pages(Path(report), list(models), is_comparison) if report else {}
    model_files = input_files(*models.values(), *(keywords.get(key) for key in ("weights", "config", "labels")))
    outputs = [path for path in (json_path, *pages.values()) if path]
    guards = {path.parent: FileGuard(path.parent, overwrite, [*model_files, *labelled.files]) for path in outputs}
    for path in outputs:
        guards[path.parent].check(path)

    predictors = {title: _open(source, keywords) for title, source in models.items() if not _holds_results(source)}
    all_metadata = [predictor._runner.contract.metadata for predictor in predictors.values()]
    records, split, notes = scored_images(labelled, all_metadata, split, data_name(data))
    scores: dict[str, dict[str, Any]] = {title: {} for title in models}  # in the caller's order
    for title in sorted(models, key=lambda title: title in predictors):  # a faulty results file shows at once
        source = models[title]
        detections, model_notes = _detections(predictors.get(title, source), records, labelled)
        notes += [f"{title}: {note}" for note in model_notes] if is_comparison else model_notes
        scores[title] = score_detections(detections)
        if page := pages.get(title):
            with guards[page.parent].writing(page) as draft:
                write_page(draft, _page_title(title, source, data, split), detections, scores[title])

    paragraphs: list[Paragraph] = [notes]
    if is_comparison:
        timed = records[:: max(1, len(records) // TIMED_IMAGES)][:TIMED_IMAGES]
        timings = _timings(predictors, timed)
        figures = {title: scores[title] | {"milliseconds": _milliseconds(timings.get(title))} for title in models}
        paragraphs += describe_comparison(scores, timings)
        if timings:
            paragraphs.append([f"Times are for {plural(len(timed), 'image')}, read and run by each model in turn."])
        paragraphs.append([f"Report of {title}: {page}" for title, page in pages.items()])
    else:
        (figures,) = scores.values()
        paragraphs += [*describe_scores(figures), [f"Report: {page}" for page in pages.values()]]
    if json_path:
        with guards[json_path.parent].writing(json_path) as draft:
            write_json(draft, figures)
    return Figures(figures, paragraphs)


def _by_title(models: Sequence[Any] | Mapping[Any, Any]) -> dict[str, Any]:
    """Return the models by their titles. A name or a path is its own title, and an object has its place in the list."""
    if not models:
        raise ZooError("There is no model to evaluate: the list is empty.")
    if isinstance(models, Mapping):
        return {str(title): model for title, model in models.items()}
    titled = {}
    for number, model in enumerate(models, 1):
        title = os.fspath(model) if isinstance(model, str | os.PathLike) else f"model {number}"
        if title in titled:
            raise ZooError(f"{title}: is named twice. Give each model once.")
        titled[title] = model
    return titled


def _holds_results(model: Any) -> bool:
    return isinstance(model, str | os.PathLike) and os.fspath(model).lower().endswith(".json")


def _check_keywords(models: dict[str, Any], keywords: dict[str, Any]) -> None:
    """Refuse keywords that would have no effect."""
    if "score_threshold" in keywords:
        raise ZooError("score_threshold does not apply: AP is measured on every detection.")
    if keywords and all(map(_holds_results, models.values())):
        raise ZooError(f"{next(iter(models))}: holds results, so options for a model do not apply.")
    if keywords and any(isinstance(model, Predictor) for model in models.values()):
        raise ZooError(f"{', '.join(keywords)}: cannot be changed in a Predictor. Create it with them.")


def _report_pages(folder: Path, titles: list[str], is_comparison: bool) -> dict[str, Path]:
    if not is_comparison:
        return {titles[0]: folder / REPORT}
    return {title: folder / str(number) / REPORT for number, title in enumerate(titles, 1)}


def _page_title(title: str, model: Any, data: PathLike | Sequence[PathLike], split: str | None) -> str:
    """Name the model and the data without their folders, since a report gets shared."""
    paths = [data] if isinstance(data, str | os.PathLike) else data
    if isinstance(model, str | os.PathLike) and title == os.fspath(model):
        title = Path(model).absolute().name
    page_title = f"{title} on {data_name([Path(path).absolute().name for path in paths])}"
    return f"{page_title}, {split} split" if split else page_title


def _open(model: Any, keywords: dict[str, Any]) -> Predictor:
    return model if isinstance(model, Predictor) else Predictor(model, **keywords)


def _detections(source: Predictor | PathLike, records: list[Record], labelled: Dataset) -> tuple[Detections, list[str]]:
    """Run a predictor, or read a results file. Also return any notes on how the file was read."""
    if isinstance(source, Predictor):
        return detections_from(source._runner.with_threshold(None), records, labelled.labels), []
    return read_results(Path(source), records, labelled.labels)


def _timings(predictors: dict[str, Predictor], records: list[Record]) -> dict[str, Timing]:
    with quiet():  # scoring has given each image's warnings
        return interleaved(predictors, [record.source for record in records], TIMED_ROUNDS)


def _milliseconds(timing: Timing | None) -> float | None:
    return timing.milliseconds if timing else None
