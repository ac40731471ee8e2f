"""One self-contained HTML page that shows where a model errs."""

import base64
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from PIL import Image

from ..data.check import draw_record
from ..files import write_bytes
from ..registry.labels import class_display_names
from ..text import plural
from . import mistakes
from .marks import Mark, close_up, marks_of, pick_examples, whole_image
from .mistakes import RIGHT, Judgement
from .report import METRICS, TITLES, format_metric, threshold_text
from .scoring import KINDS, Detections

TEMPLATE = Path(__file__).with_name("page.html")
WORST_IMAGES = 8
IMAGE_SIDE = 640
EXAMPLES = 6
MAX_CONFUSIONS = 20
DEFAULT_THRESHOLD = 0.5
MEANINGS = {
    mistakes.MISS: "Objects that no detection came near.",
    mistakes.FALSE_ALARM: "Detections where nothing is labelled. Check whether labels are missing there.",
    mistakes.WRONG_CLASS: "A good box with another class's name.",
    mistakes.POOR_BOX: "The right class, at an IoU from 0.1 to 0.5.",
    mistakes.DUPLICATE: "A second detection of an object that was already found.",
}


def write_page(path: Path, title: str, detections: Detections, scores: dict[str, Any]) -> None:
    """Write the page for `detections`, given their `scores` from `score_detections`."""
    judgement = mistakes.judge(detections)
    threshold = scores["threshold"]["score"] or DEFAULT_THRESHOLD
    confident = judgement.above(threshold)
    names = class_display_names(detections.data_labels)
    kinds = [kind for kind in KINDS if kind in scores]
    object_counts = Counter(target.label for target in judgement.objects)
    marks = marks_of(confident, names)
    costs = mistakes.lost_ap(judgement)
    lost = {kind: costs[kind] for kind in sorted(costs, key=lambda kind: -costs[kind])}
    by_size = ([metric, *(format_metric(scores[kind][metric]) for kind in kinds)] for metric in METRICS)
    by_class = []
    for label in detections.labels:
        aps = [scores[kind]["per_class"][names[label]] for kind in kinds]
        by_class.append([names[label], object_counts[label], *map(format_metric, aps)])
    page = Template(TEMPLATE.read_text("utf-8")).substitute(
        title=escape(title),
        images=plural(len(detections.images), "image"),
        objects=plural(len(judgement.objects), "object"),
        threshold=threshold_text(threshold),
        by_size=_table(["", *(TITLES[kind].capitalize() for kind in kinds)], by_size),
        by_class=_table(["Class", "Objects", *(f"AP {TITLES[kind]}" for kind in kinds)], by_class),
        lost="\n".join(_lost_rows(lost)),
        examples="\n".join(_examples(marks, lost, detections)),
        curves=_curves(judgement, threshold),
        confusion=_confusion_table(confident, names),
        worst="\n".join(_worst_images(marks, detections)) or "<p>No image has a mistake.</p>",
    )
    write_bytes(path, page.encode(errors="backslashreplace"))


def _table(header: list[str], rows: Iterable[list[Any]]) -> str:
    lines = ["".join(f"<th>{escape(cell)}</th>" for cell in header)]
    lines += ["".join(f"<td>{escape(str(cell))}</td>" for cell in row) for row in rows]
    return "\n".join(f"<tr>{line}</tr>" for line in lines)


def _lost_rows(lost: dict[str, float]) -> Iterator[str]:
    for kind, cost in lost.items():
        bar = f'<div class="bar" style="width:{cost / max(*lost.values(), 0.01):.0%}"></div>'
        yield f'<tr><td>{kind.capitalize()}</td><td>{cost:.3f}</td><td class="bars">{bar}</td></tr>'


def _curves(judgement: Judgement, threshold: float) -> str:
    """Return the inside of an SVG whose axes go from 0 to 500 and from 300 up to 0."""
    thresholds = np.linspace(0, 1, 201)
    parts = []
    for share in np.linspace(0, 1, 6):
        x, y = 500 * share, 300 * (1 - share)
        parts.append(f'<path class="grid" d="M{x:g} 0V300M0 {y:g}H500"/>')
        parts.append(f'<text x="{x:g}" y="318">{share:.1f}</text><text x="-20" y="{y + 4:g}">{share:.1f}</text>')
    precision, recall = mistakes.precision_and_recall(judgement, thresholds)
    for name, values in (("precision", precision), ("recall", recall)):
        # The comparison drops the precision's NaNs.
        points = [f"{500 * x:g},{300 * (1 - y):.1f}" for x, y in zip(thresholds, values, strict=True) if y >= 0]
        parts.append(f'<polyline class="{name}" points="{" ".join(points)}"/>')
    parts.append(f'<path class="chosen" d="M{500 * min(threshold, 1):.1f} 0V300"/>')
    return "\n".join(parts)


def _confusion_table(judgement: Judgement, names: list[str]) -> str:
    """List the pairs, since a matrix of many classes fits no screen."""
    counts = mistakes.confusions(judgement)
    totals: Counter[int] = Counter()
    for (true, _), count in counts.items():
        totals[true] += count
    wrong = Counter({pair: count for pair, count in counts.items() if pair[0] != pair[1]})
    rows = []
    for (true, predicted), count in wrong.most_common(MAX_CONFUSIONS):
        share = f"{count / totals[true]:.0%}" if true else ""
        true_name = names[true] if true else "no object"
        predicted_name = names[predicted] if predicted else "nothing"
        rows.append([true_name, predicted_name, count, share])
    return _table(["Labelled as", "Detected as", "Count", "Of the class"], rows)


def _examples(all_marks: list[Mark], kinds: Iterable[str], detections: Detections) -> Iterator[str]:
    for kind in kinds:
        marks = [mark for mark in all_marks if mark.kind == kind]
        yield f'<h3>{kind.capitalize()}: {len(marks)}</h3><p>{MEANINGS[kind]}</p><div class="examples">'
        for mark in pick_examples(marks, EXAMPLES):
            caption = f"{escape(mark.caption)}<br><small>{escape(mark.record.path.name)}</small>"
            image = _embedded(close_up(mark, detections.transform), f"An example of {kind}")
            yield f"<figure>{image}<figcaption>{caption}</figcaption></figure>"
        yield "</div>"


def _worst_images(marks: list[Mark], detections: Detections) -> Iterator[str]:
    wrong = [mark for mark in marks if mark.kind != RIGHT]
    for record, _ in Counter(mark.record for mark in wrong).most_common(WORST_IMAGES):
        truth = draw_record(record, detections.data_labels, IMAGE_SIDE, detections.transform)
        judged = whole_image([mark for mark in marks if mark.record is record], truth.size, detections)
        counts = Counter(mark.kind for mark in wrong if mark.record is record)
        summary = ", ".join(f"{kind}: {count}" for kind, count in counts.most_common())
        images = _embedded(truth, "The labels") + _embedded(judged, "The detections")
        caption = f"<b>{escape(record.path.name)}</b> ({summary})"
        yield f'<figure class="pair"><figcaption>{caption}</figcaption>{images}</figure>'


def _embedded(image: Image.Image, description: str) -> str:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=85)
    encoded = base64.b64encode(file.getvalue()).decode()
    return f'<img alt="{description}" src="data:image/jpeg;base64,{encoded}">'
