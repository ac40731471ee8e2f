"""The page's section on the number of objects in each image."""

from typing import Any

from ..text import plural
from .charts import count_plot
from .counts import ImageCount
from .findings import Findings
from .markup import Html, section, table, tag
from .report import count_rows

PLOTTED_CLASSES = 3
MAX_IMAGES = 1000
MAX_CLASSES_PER_IMAGE = 6


def count_section(findings: Findings, counts: list[ImageCount], summary: dict[str, Any]) -> Html:
    """Return the section, given each image's counts and their `summary` from `count_scores`."""
    exact = sum(not count.errors for count in counts)
    introduction = (
        f"The count of every class is exact in {exact:,} of {plural(len(counts), 'image')}. The error is the number of "
        "detections minus the number of objects. MAE is its mean size per image, and the bias is its mean with the "
        "sign, so a negative bias means too few. A miss and a false alarm cancel out here."
    )
    by_class = table("count-by-class", ["Class", "Objects per image", "MAE", "Bias"], count_rows(summary))
    plots = tag("div", *_plots(findings, counts, summary), class_="plots")
    note = tag("p", "Each dot is an image, or several if it is larger. Those on the diagonal are counted exactly.")
    return section("counts", "Counts", tag("p", introduction), by_class, note, plots, *_by_image(findings, counts))


def _plots(findings: Findings, counts: list[ImageCount], summary: dict[str, Any]) -> list[Html]:
    """Plot the totals, and the classes with the largest errors."""
    plots = [("All classes", [(count.labelled.total(), count.detected.total()) for count in counts])]
    if len(findings.classes) > 1:
        errors = {label: summary["per_class"][findings.names[label]]["MAE"] for label in findings.classes}
        for label in sorted(errors, key=lambda label: -errors[label])[:PLOTTED_CLASSES]:
            if errors[label]:
                pairs = [(count.labelled[label], count.detected[label]) for count in counts]
                plots.append((findings.names[label], pairs))
    else:
        plots = [(findings.names[findings.detections.labels[0]], plots[0][1])]
    return [tag("figure", tag("figcaption", title), count_plot(pairs)) for title, pairs in plots]


def _by_image(findings: Findings, counts: list[ImageCount]) -> list[Html]:
    has_classes = len(findings.classes) > 1
    worst_first = sorted(counts, key=lambda count: -sum(abs(error) for error in count.errors.values()))
    rows = []
    for count in worst_first[:MAX_IMAGES]:
        labelled, detected = count.labelled.total(), count.detected.total()
        name = tag("span", findings.image_names[count.record], class_="file")
        row = [name, labelled, detected, f"{detected - labelled:+,}" if detected != labelled else "0"]
        rows.append([*row, _class_errors(count, findings.names)] if has_classes else row)
    header = ["Image", "Labelled", "Detected", "Error", *(["Error by class"] if has_classes else [])]
    order = "The worst come first"
    if has_classes:
        order += ", by the sum of their classes' errors without the sign"
    if len(counts) > MAX_IMAGES:
        order += f". Only {MAX_IMAGES:,} of the {len(counts):,} are listed"
    return [tag("h3", "Each image"), tag("p", f"{order}."), table("count-by-image", header, rows, left=(0, 4))]


def _class_errors(count: ImageCount, names: list[str]) -> Html:
    largest_first = sorted(count.errors.items(), key=lambda entry: -abs(entry[1]))
    listed = [f"{names[label]} {error:+,}" for label, error in largest_first[:MAX_CLASSES_PER_IMAGE]]
    if len(largest_first) > MAX_CLASSES_PER_IMAGE:
        listed.append(f"{len(largest_first) - MAX_CLASSES_PER_IMAGE} more")
    return tag("span", ", ".join(listed), class_="list")
