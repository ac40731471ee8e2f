"""What a run shows of itself: lines, metrics, curves and sample predictions."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..catalogue.card import FORMAT_VERSION
from ..data import Record
from ..evaluation.report import TITLES
from ..files import atomic, write_json
from ..runtime.predictor import Predictor
from .folder import CURVES, METRICS, SAMPLES, Journal

MOST_SAMPLES = 8


def epoch_line(journal: Journal) -> str:
    entry = journal.epochs[-1]
    titles = {"loss": "loss", "val_loss": "validation loss"} | {key: f"AP {title}" for key, title in TITLES.items()}
    figures = [f"{title} {entry[key]:.3f}" for key, title in titles.items() if entry.get(key) is not None]
    figures += [f"{entry['skipped_steps']} steps skipped for NaN"] * bool(entry["skipped_steps"])
    mark = " (best)" * (journal.best is entry)
    return f"Epoch {entry['epoch']}/{journal.recipe.epochs}: {', '.join(figures)}, {entry['seconds']:.0f} s{mark}"


def write_progress(journal: Journal, folder: Path, **final: Any) -> dict[str, Any]:
    """Writes the metrics and the curves, and returns the former."""
    metrics = {"format_version": FORMAT_VERSION, "model": journal.card.name, "recipe": asdict(journal.recipe)}
    metrics |= {"epochs": journal.epochs, "best_epoch": journal.best["epoch"], **final}
    write_json(folder / METRICS, metrics)

    figure = Figure(figsize=(10, 4), layout="constrained")
    curves = {"Loss": {"loss": "training", "val_loss": "validation"}, "Validation AP": TITLES}
    for axes, (title, lines) in zip(figure.subplots(1, 2), curves.items(), strict=True):
        for key in (key for key in lines if key in journal.best):
            axes.plot(*([entry[name] for entry in journal.epochs] for name in ("epoch", key)), ".-", label=lines[key])
        axes.axvline(journal.best["epoch"], color="grey", linestyle=":", label="best epoch")
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
        axes.legend()
    with atomic(folder / CURVES) as draft:
        figure.savefig(draft, dpi=100)
    return metrics


def draw_samples(predictor: Predictor, records: Sequence[Record], folder: Path) -> None:
    chosen = records[:: max(1, len(records) // MOST_SAMPLES)][:MOST_SAMPLES]
    for number, record in enumerate(chosen, 1):
        with atomic(folder / SAMPLES / f"{number}_{record.path.stem[:100]}.jpg") as draft:
            predictor(record.path).draw().save(draft, quality=90)
