"""The page's sections on the kinds of mistake, the classes and the threshold."""

from collections import Counter
from typing import Any

import numpy as np

from ..text import plural
from . import mistakes
from .charts import curves, stacked_bar
from .example_sections import MEANINGS, anchor
from .findings import Findings, Tally
from .markup import Html, key_to, section, table, tag
from .masks_and_poses import POOR_MASK, POOR_POSE
from .report import OVERLAP_NAMES, TITLES, format_metric, threshold_text

MAX_CONFUSIONS = 100
CURVE_POINTS = 201
RIGHT_COLOUR, OTHER_COLOUR = "#2e9e5b", "#999"
OBJECT_COLOURS = {mistakes.LOW_SCORE: "#e6c619", mistakes.MISS: "#1f8fcc"}
DETECTION_COLOURS = {
    mistakes.FALSE_ALARM: "#e8690b",
    mistakes.POOR_BOX: "#f7b57f",
    mistakes.WRONG_CLASS: "#a3271f",
    mistakes.WRONG_CLASS_AND_BOX: "#d98c9a",
    mistakes.DUPLICATE: "#7a5195",
}


def mistake_section(findings: Findings) -> Html:
    counts = Counter({kind: len(listed) for kind, listed in findings.mistakes.items()})
    if not counts.total():
        return section("mistakes", "Mistakes", tag("p", "No image has a mistake at an IoU of 0.5."))
    objects, detections, right = findings.total
    nearly_found = objects - right - sum(counts[kind] for kind in OBJECT_COLOURS)
    object_parts = [
        ("found", right, RIGHT_COLOUR),
        *((kind, counts[kind], colour) for kind, colour in OBJECT_COLOURS.items()),
        ("with only a poor box or a wrong class", nearly_found, OTHER_COLOUR),
    ]
    detection_parts = [
        ("right", right, RIGHT_COLOUR),
        *((kind, counts[kind], colour) for kind, colour in DETECTION_COLOURS.items()),
    ]
    bars = [
        stacked_bar(plural(objects, "object"), object_parts),
        stacked_bar(plural(detections, "detection"), detection_parts),
    ]

    rows = []
    largest = max(*findings.gains.values(), 0.01)
    for kind, gain in findings.gains.items():
        name = tag("a", kind.capitalize(), href=f"#{anchor(kind)}") if counts[kind] else kind.capitalize()
        bar = tag("div", tag("div", style=f"width:{gain / largest:.0%}"), class_="bar")
        rows.append([name, counts[kind], f"{gain:.3f}", bar, tag("span", MEANINGS[kind], class_="meaning")])
    baseline = mistakes.average_precision(findings.kept)
    overlap = OVERLAP_NAMES[findings.detections.box_kind]
    explanation = (
        f"A cost is the rise in AP50 if one kind of mistake were put right. It starts from the {overlap} AP50 of only "
        f"these detections, which is {baseline:.3f}. Each class weighs the same, so a mistake in a rare class costs "
        "more. The costs need not add up."
    )
    if counts[POOR_MASK] or counts[POOR_POSE]:
        explanation += " Poor masks and poses cost the AP50 of masks and of keypoints."
    costs = table("lost", ["Mistake", "Count", "Cost", "", ""], rows, left=(0, 4))
    return section("mistakes", "Mistakes", tag("div", *bars, class_="stacks"), costs, tag("p", explanation))


def class_section(findings: Findings, scores: dict[str, Any]) -> Html:
    kinds = findings.detections.kinds
    rows = []
    for label, tally in findings.classes.items():
        name = findings.names[label]
        aps = [scores[kind]["per_class"][name] for kind in kinds]
        rows.append([name, tally.objects, *map(format_metric, [tally.precision, tally.recall, tally.f1, *aps])])
    header = ["Class", "Objects", "Precision", "Recall", "F1", *(f"AP {TITLES[kind]}" for kind in kinds)]
    introduction = tag("p", "The class with the lowest F1 comes first.") if len(rows) > 1 else ""
    parts = [introduction, table("by-class", header, rows), *_mistakes_by_class(findings), *_confusions(findings)]
    return section("classes", "Classes", *parts)


def _mistakes_by_class(findings: Findings) -> list[Html]:
    kinds = [kind for kind in findings.gains if findings.mistakes[kind]]
    if len(findings.classes) == 1 or not kinds:
        return []
    counts = [Counter(mistake.label for mistake in findings.mistakes[kind]) for kind in kinds]
    rows = [
        [findings.names[label], *(by_label[label] for by_label in counts)]
        for label in findings.classes
        if any(by_label[label] for by_label in counts)
    ]
    note = "A wrong class counts under the object's class, and any other wrong detection under its own."
    header = ["Class", *(kind.capitalize() for kind in kinds)]
    return [tag("h3", "Mistakes by class"), tag("p", note), table("mistakes-by-class", header, rows)]


def _confusions(findings: Findings) -> list[Html]:
    """List the pairs, since a matrix of many classes fits no screen."""
    pairs = mistakes.confusions(findings.kept)
    if not pairs:
        return []
    rows = [
        [findings.names[labelled], findings.names[detected], count]
        for (labelled, detected), count in pairs.most_common(MAX_CONFUSIONS)
    ]
    note = f"This divides up the {plural(pairs.total(), 'detection')} with a wrong class."
    if len(pairs) > MAX_CONFUSIONS:
        note += f" Only the {MAX_CONFUSIONS} commonest pairs are listed."
    listed = table("confusion", ["Labelled as", "Detected as", "Count"], rows, left=(0, 1))
    return [tag("h3", "Confusions"), tag("p", note), listed]


def threshold_section(findings: Findings) -> Html:
    judgement, chosen = findings.judgement, findings.threshold
    if not judgement.verdicts:
        return Html()
    # Another program's scores need not lie between 0 and 1.
    lowest, highest = min(judgement.verdicts[-1].score, 0), max(judgement.verdicts[0].score, 1)

    def tallies(thresholds: np.ndarray) -> list[Tally]:
        kept, right = mistakes.kept_and_right(judgement, thresholds)
        return [Tally(len(judgement.objects), *pair) for pair in zip(kept.tolist(), right.tolist(), strict=True)]

    thresholds = np.linspace(lowest, highest, CURVE_POINTS)
    shares = np.array([[each.precision, each.recall, each.f1] for each in tallies(thresholds)], float)  # None is NaN
    chart = curves(thresholds, dict(zip(("precision", "recall", "f1"), shares.T, strict=True)), chosen)
    key = key_to({"precision": "precision", "recall": "recall", "f1": "F1"})

    listed = {threshold_text(value): value for value in np.linspace(lowest, highest, 11)[1::2].round(3).tolist()}
    if chosen is not None:
        listed[threshold_text(chosen)] = chosen
    values = sorted(listed.values())
    rows = []
    for value, tally in zip(values, tallies(np.array(values)), strict=True):
        cells = [threshold_text(value), f"{tally.detections:,}"]
        cells += map(format_metric, (tally.precision, tally.recall, tally.f1))
        rows.append([tag("b", cell) if value == chosen else cell for cell in cells])
    figures = table("by-threshold", ["Threshold", "Detections", "Precision", "Recall", "F1"], rows)
    introduction = "A higher threshold trades recall for precision. The one to recommend has the best F1."
    if chosen is not None:
        introduction += " The dashed line and the bold row are this page's."
    beside = tag("div", tag("figure", chart, key), figures, class_="beside")
    return section("threshold", "Threshold", tag("p", introduction), beside)
