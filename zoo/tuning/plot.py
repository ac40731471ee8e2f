"""AP against time, for every choice that was measured."""

from pathlib import Path

from matplotlib.figure import Figure

from ..registry.listing import KINDS
from .search import Choice, Trial


def plot_trials(trials: list[Trial], chosen: Choice, max_loss: float, path: Path) -> None:
    """Plot a panel for each kind of AP. The points are numbered as the printed rows are, the baseline first."""
    baseline = trials[0]
    figure = Figure(figsize=(2 + 4.5 * len(baseline.ap), 4.5), layout="constrained")
    panels = figure.subplots(1, len(baseline.ap), squeeze=False)[0]
    for axes, kind in zip(panels, baseline.ap, strict=True):
        axes.axhline(baseline.ap[kind] - max_loss, color="grey", linestyle="--", label="lowest AP allowed")
        for number, trial in enumerate(trials, 1):
            point = 1000 * trial.seconds, trial.ap[kind]
            if trial.choice == chosen:
                axes.plot(*point, "*", color="C1", markersize=16, label="chosen")
            elif trial is baseline:
                axes.plot(*point, "s", color="black", label="the model as it is")
            else:
                axes.plot(*point, "o", color="C0")
            axes.annotate(str(number), point, xytext=(5, 5), textcoords="offset points")
        axes.set(xlabel="milliseconds for an image", ylabel=f"{KINDS[kind]} AP", xlim=0)
        axes.grid(alpha=0.3)
        axes.legend()
    figure.savefig(path, dpi=90)
