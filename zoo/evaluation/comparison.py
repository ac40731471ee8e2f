"""The scores of several models, side by side."""

from collections.abc import Mapping
from typing import Any

from ..display import Paragraph
from ..tables import Table
from .report import TITLES, UNLIKE_DOTA, format_metric, threshold_text
from .scoring import box_kind_of
from .timing import Timing

Scores = dict[str, Any]


def describe_comparison(scores: Mapping[str, Scores], timings: Mapping[str, Timing]) -> list[Paragraph]:
    """Tabulate the models' scores, by title, with a column for each. A dash stands for a figure that a model lacks."""
    models = list(scores.values())
    kinds = [kind for kind in TITLES if any(kind in model for model in models)]
    rows = [["", *scores]]
    for kind in kinds:
        for metric in ("AP", "AP50"):
            rows.append([f"{metric} {TITLES[kind]}", *_cells(models, kind, metric)])
    thresholds = [model["threshold"]["score"] for model in models]
    rows.append(["best threshold", *("-" if score is None else threshold_text(score) for score in thresholds)])
    for metric in ("precision", "recall"):
        rows.append([f"  {metric}", *_cells(models, "threshold", metric)])
    rows.append(["  count MAE", *(f"{model['counts']['MAE']:.2f}" for model in models)])
    if timings:
        rows.append(["time per image", *(str(timings.get(title, "-")) for title in scores)])
    paragraphs: list[Paragraph] = [[Table(rows)]]

    names = list(dict.fromkeys(name for model in models for name in model["bbox"]["per_class"]))
    for kind in kinds if len(names) > 1 else ():
        rows = [[f"AP {TITLES[kind]} by class", *scores]]
        rows += [[name, *_cells(models, kind, "per_class", name)] for name in names]
        paragraphs.append([Table(rows)])
    notes = [UNLIKE_DOTA] if "rotated" in kinds else []
    if len(set(map(box_kind_of, models))) > 1:
        notes.append("Precision and recall are for an oriented model's rotated boxes, and the others' upright ones.")
    return [*paragraphs, [*notes, *_describe_unscored(scores)]]


def _cells(models: list[Scores], *keys: str) -> list[str]:
    """Format the figure that `keys` lead to in each model's scores."""
    cells = []
    for model in models:
        *outer_keys, last_key = keys
        figures = model
        for key in outer_keys:
            figures = figures.get(key, {})
        cells.append(format_metric(figures.get(last_key)))
    return cells


def _describe_unscored(scores: Mapping[str, Scores]) -> Paragraph:
    unscored = {title: model["unscored"] for title, model in scores.items()}
    lines = [
        f"Not scored, as {title} does not know them: {', '.join(names)}." for title, names in unscored.items() if names
    ]
    if len(set(map(tuple, unscored.values()))) > 1:
        lines.append("The models' overall figures are for different classes, so compare them by class.")
    return lines
