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
from ..data.masks import at_size
from ..data.records import Record
from ..errors import ZooError
from ..files import write_bytes
from ..media.drawing import Instance, draw
from ..media.large_images import viewed
from ..registry.labels import class_titles
from . import mistakes
from .mistakes import RIGHT, Judgement, Verdict
from .report import FIGURES, TITLES, figure_text, threshold_text
from .scoring import KINDS, Detections

TEMPLATE = Path(__file__).with_name("page.html")
MARK = b'<meta name="generator" content="rcnn-zoo">'
WORST_IMAGES = 8
IMAGE_SIDE = 640
MAX_CONFUSED_CLASSES = 20
DEFAULT_THRESHOLD = 0.5
MEANINGS = {
    mistakes.MISS: "Objects that no detection came near.",
    mistakes.FALSE_ALARM: "Detections where nothing is labelled. Check whether labels are missing there.",
    mistakes.WRONG_CLASS: "A good box with another class's name.",
    mistakes.POOR_BOX: "The right class, at an IoU from 0.1 to 0.5.",
    mistakes.DUPLICATE: "A second detection of an object that was already found.",
}


def check_page_is_free(path: Path) -> None:
    if path.exists() and MARK not in path.read_bytes()[:1000]:
        raise ZooError(f"{path}: was not written by rcnn-zoo, so it is not replaced. Choose another folder.")


def write_page(path: Path, title: str, detections: Detections, scores: dict[str, Any]) -> None:
    judgement = mistakes.judge(detections)
    threshold = scores["threshold"]["score"] or DEFAULT_THRESHOLD
    shown = judgement.above(threshold)
    names = class_titles(detections.data_labels)
    kinds = [kind for kind in KINDS if kind in scores]
    objects = Counter(each.label for each in judgement.objects)
    by_size = ([TITLES[kind], *(figure_text(scores[kind][figure]) for figure in FIGURES)] for kind in kinds)
    by_class = (
        [names[label], objects[label], *(figure_text(scores[kind]["per_class"][names[label]]) for kind in kinds)]
        for label in detections.labels
    )
    page = Template(TEMPLATE.read_text("utf-8")).substitute(
        title=escape(title),
        images=len(detections.images),
        objects=len(judgement.objects),
        threshold=threshold_text(threshold),
        by_size=_table(["", *FIGURES], by_size),
        by_class=_table(["Class", "Objects", *(f"AP {TITLES[kind]}" for kind in kinds)], by_class),
        lost="\n".join(_lost_rows(judgement)),
        curves=_curves(judgement, threshold),
        confusion=_confusion_table(shown, names),
        worst="\n".join(_worst_images(shown, detections)) or "<p>No image has a mistake.</p>",
    )
    write_bytes(path, page.encode(errors="backslashreplace"))


def _table(header: list[str], rows: Iterable[list[Any]]) -> str:
    lines = ["".join(f"<th>{escape(cell)}</th>" for cell in header)]
    lines += ["".join(f"<td>{escape(str(cell))}</td>" for cell in row) for row in rows]
    return "\n".join(f"<tr>{line}</tr>" for line in lines)


def _lost_rows(judgement: Judgement) -> Iterator[str]:
    lost = mistakes.lost_ap(judgement)
    for kind in sorted(lost, key=lambda kind: -lost[kind]):
        bar = f'<div class="bar" style="width:{lost[kind] / max(*lost.values(), 0.01):.0%}"></div>'
        cells = f'<td>{lost[kind]:.3f}</td><td class="bars">{bar}</td><td class="words">{MEANINGS[kind]}</td>'
        yield f"<tr><td>{kind.capitalize()}</td>{cells}</tr>"


def _curves(judgement: Judgement, threshold: float) -> str:
    """Gives the inside of an SVG whose axes go from 0 to 500 and from 300 up to 0."""
    thresholds = np.linspace(0, 1, 201)
    parts = []
    for share in np.linspace(0, 1, 6):
        x, y = 500 * share, 300 * (1 - share)
        parts.append(f'<path class="grid" d="M{x:g} 0V300M0 {y:g}H500"/>')
        parts.append(f'<text x="{x:g}" y="318">{share:.1f}</text><text x="-20" y="{y + 4:g}">{share:.1f}</text>')
    for name, values in zip(("precision", "recall"), mistakes.precision_and_recall(judgement, thresholds), strict=True):
        points = [f"{500 * x:g},{300 * (1 - y):.1f}" for x, y in zip(thresholds, values, strict=True) if y >= 0]
        parts.append(f'<polyline class="{name}" points="{" ".join(points)}"/>')
    parts.append(f'<path class="chosen" d="M{500 * min(threshold, 1):.1f} 0V300"/>')
    return "\n".join(parts)


def _confusion_table(shown: Judgement, names: list[str]) -> str:
    counts = mistakes.confusions(shown)
    wrong: Counter[int] = Counter()
    for (true, given), count in counts.items():
        for label in {true, given} - {0}:
            wrong[label] += count * (true != given)
    labels = [*sorted(label for label, _ in wrong.most_common(MAX_CONFUSED_CLASSES)), 0]
    header = "".join(f'<th class="turned">{escape(names[label]) if label else "missed"}</th>' for label in labels)
    lines = [f"<tr><th></th>{header}</tr>"]
    for true in labels:
        total = sum(count for (label, _), count in counts.items() if label == true) or 1
        cells = []
        for given in labels:
            count = counts.get((true, given), 0)
            colour = "46 160 67" if true == given else "230 80 60"
            cells.append(f'<td style="background:rgb({colour} / {0.7 * count / total:.2f})">{count or ""}</td>')
        lines.append(f"<tr><th>{escape(names[true]) if true else 'no object'}</th>{''.join(cells)}</tr>")
    return "\n".join(lines)


def _worst_images(shown: Judgement, detections: Detections) -> Iterator[str]:
    labels = detections.data_labels
    found = shown.found_by(RIGHT)
    unfound = Counter(each.record for each in shown.objects if each not in found)
    wrong = Counter(verdict.record for verdict in shown.verdicts if verdict.kind != RIGHT)
    for record, _ in (unfound + wrong).most_common(WORST_IMAGES):
        truth = draw_record(record, labels, IMAGE_SIDE, detections.transform)
        verdicts = [verdict for verdict in shown.verdicts if verdict.record is record]
        prediction = _draw_detections(record, verdicts, detections, truth.size)
        caption = f"<b>{escape(record.path.name)}</b>: {unfound[record]} not found, {wrong[record]} wrong"
        images = _embedded(truth, "The labels") + _embedded(prediction, "The detections")
        yield f"<figure><figcaption>{caption}</figcaption>{images}</figure>"


def _draw_detections(
    record: Record, verdicts: list[Verdict], detections: Detections, size: tuple[int, int]
) -> Image.Image:
    labels = detections.data_labels
    # Only mistakes get a caption.
    scale = size[0] / record.width

    def instance(verdict: Verdict) -> Instance:
        row = verdict.detection
        x, y, width, height = np.array(row["bbox"]) * scale
        caption = "" if verdict.kind == RIGHT else f"{labels.names[verdict.label]} {verdict.score:.2f}"
        mask = keypoints = None
        if "segmentation" in row:
            mask = at_size(row["segmentation"], size[1], size[0])
        if "keypoints" in row:
            keypoints = np.reshape(row["keypoints"], (-1, 3)) * (scale, scale, 1)
        return Instance(np.array([x, y, x + width, y + height]), caption, verdict.label, mask, keypoints)

    return draw(
        viewed(record.path, detections.transform).resize(size, reducing_gap=2), map(instance, verdicts), labels.skeleton
    )


def _embedded(image: Image.Image, description: str) -> str:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=85)
    return f'<img alt="{description}" src="data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}">'
