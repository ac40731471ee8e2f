"""The charts of the page of errors, as SVG and HTML."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from .markup import Html, tag

HEIGHT = 200
MAX_TICKS = 5
COUNT_STEPS = 50  # along each axis of a plot of counts; nearer images share a dot
BINS = 10


class Axes:
    """A plot's area of `width` by `HEIGHT`, whose ranges end at round numbers."""

    def __init__(self, width: int, x_ticks: np.ndarray, y_ticks: np.ndarray) -> None:
        self.width = width
        self.x_ticks = x_ticks
        self.y_ticks = y_ticks

    def x(self, value: float) -> float:
        return round(float(np.interp(value, self.x_ticks[[0, -1]], [0, self.width])), 1)

    def y(self, value: float) -> float:
        return round(float(np.interp(value, self.y_ticks[[0, -1]], [HEIGHT, 0])), 1)

    def plot(self, description: str, x_title: str, y_title: str, shapes: Iterable[Html]) -> Html:
        """Return an SVG with a grid, titled axes and `shapes`."""
        parts = []
        for value in self.x_ticks:
            parts.append(tag("path", d=f"M{self.x(value)} 0V{HEIGHT}", class_="grid"))
            parts.append(tag("text", f"{value:g}", x=self.x(value), y=HEIGHT + 16))
        for value in self.y_ticks:
            parts.append(tag("path", d=f"M0 {self.y(value)}H{self.width}", class_="grid"))
            parts.append(tag("text", f"{value:g}", x=-6, y=self.y(value) + 4, text_anchor="end"))
        parts.append(tag("text", x_title, x=self.width / 2, y=HEIGHT + 34))
        parts.append(tag("text", y_title, transform=f"translate(-38 {HEIGHT / 2}) rotate(-90)"))
        view = f"-52 -10 {self.width + 68} {HEIGHT + 52}"
        return tag("svg", *parts, *shapes, viewBox=view, class_="chart", role="img", aria_label=description)


def round_ticks(low: float, high: float, least_step: float = 0) -> np.ndarray:
    """Return round numbers that span `low` to `high`."""
    rough_step = max((high - low) / MAX_TICKS, least_step)
    magnitude = 10.0 ** math.floor(math.log10(rough_step))
    step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= rough_step)
    return step * np.arange(math.floor(low / step), math.ceil(high / step) + 1)


def curves(thresholds: np.ndarray, values: dict[str, np.ndarray], chosen: float | None) -> Html:
    """Plot shares against the threshold, each with its CSS class, leaving out NaNs."""
    axes = Axes(300, round_ticks(thresholds[0], thresholds[-1]), round_ticks(0, 1))
    shapes = []
    for style, shares in values.items():
        points = (f"{axes.x(x)},{axes.y(y)}" for x, y in zip(thresholds, shares, strict=True) if not np.isnan(y))
        shapes.append(tag("polyline", points=" ".join(points), class_=style))
    if chosen is not None:
        shapes.append(tag("path", d=f"M{axes.x(chosen)} 0V{HEIGHT}", class_="guide"))
    return axes.plot("Precision, recall and F1 against the score threshold", "Score threshold", "", shapes)


def histogram(similarities: Sequence[float], good_from: float, x_title: str, y_title: str) -> Html:
    """Plot how values from 0 to 1 are distributed."""
    counts, edges = np.histogram(similarities, np.arange(BINS + 1) / BINS)
    axes = Axes(300, round_ticks(0, 1), round_ticks(0, max(counts.max(), 1), least_step=1))
    bars = []
    for count, start, end in zip(counts, edges[:-1], edges[1:], strict=True):
        outline = f"M{axes.x(start) + 1} {HEIGHT}V{axes.y(count)}H{axes.x(end) - 1}V{HEIGHT}"
        tooltip = tag("title", f"{count:,} from {start:g} to {end:g}")
        bars.append(tag("path", tooltip, d=outline, class_="good" if start >= good_from else "poor"))
    return axes.plot(f"{y_title} by {x_title}", x_title, y_title, bars)


def count_plot(pairs: Sequence[tuple[int, int]]) -> Html:
    """Plot each image's labelled and detected count. A dot grows with the number of images that it stands for."""
    ticks = round_ticks(0, max(1, int(np.max(pairs))), least_step=1)
    axes = Axes(HEIGHT, ticks, ticks)
    step = math.ceil(ticks[-1] / COUNT_STEPS)
    dots = Counter((round(labelled / step) * step, round(detected / step) * step) for labelled, detected in pairs)
    scale = 9 / math.sqrt(max(9, *dots.values()))
    shapes = [tag("path", d=f"M0 {HEIGHT}L{HEIGHT} 0", class_="guide")]
    for (labelled, detected), images in dots.items():
        radius = max(2, scale * math.sqrt(images))
        shapes.append(tag("circle", cx=axes.x(labelled), cy=axes.y(detected), r=f"{radius:.1f}"))
    return axes.plot("Detected against labelled counts", "Labelled", "Detected", shapes)


def stacked_bar(title: str, parts: Iterable[tuple[str, int, str]]) -> Html:
    """Return a bar with a key, given each part's name, count and colour."""
    present = [(name, count, colour) for name, count, colour in parts if count]
    segments = (tag("span", style=f"flex:{count};background:{colour}") for _, count, colour in present)
    entries = (
        tag("span", tag("i", style=f"background:{colour}"), f"{name}: {count:,}") for name, count, colour in present
    )
    return tag("figure", tag("b", title), tag("div", *segments, class_="stack"), tag("span", *entries, class_="key"))
