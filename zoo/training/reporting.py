"""What a run shows of itself: lines, metrics, curves and sample predictions."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..data import Record
from ..evaluation.report import TITLES
from ..files import atomic, write_json
from ..runtime.batching import BatchRunner
from ..runtime.engines import Engine
from .run_folder import CURVES, METRICS, METRICS_VERSION, SAMPLES, RunRecord

MOST_SAMPLES = 8


def epoch_line(run: RunRecord) -> str:
    entry = run.epochs[-1]
    titles = {"loss": "loss", "val_loss": "validation loss"} | {key: f"AP {title}" for key, title in TITLES.items()}
    figures = [f"{title} {entry[key]:.3f}" for key, title in titles.items() if entry.get(key) is not None]
    if entry["skipped_steps"]:
        figures.append(f"{entry['skipped_steps']} steps skipped for NaN")
    mark = " (best)" if run.best is entry else ""
    return f"Epoch {entry['epoch']}/{run.recipe.epochs}: {', '.join(figures)}, {entry['seconds']:.0f} s{mark}"


def write_progress(run: RunRecord, folder: Path, **final: Any) -> dict[str, Any]:
    """Writes the metrics and the curves, and returns the former."""
    metrics = {"format_version": METRICS_VERSION, "model": run.card.name, "recipe": asdict(run.recipe)}
    metrics |= {"epochs": run.epochs, "best_epoch": run.best["epoch"], **final}
    write_json(folder / METRICS, metrics)

    figure = Figure(figsize=(10, 4), layout="constrained")
    epochs = [entry["epoch"] for entry in run.epochs]
    curves = {"Loss": {"loss": "training", "val_loss": "validation"}, "Validation AP": TITLES}
    for axes, (title, lines) in zip(figure.subplots(1, 2), curves.items(), strict=True):
        for key, label in lines.items():
            if key in run.best:
                axes.plot(epochs, [entry[key] for entry in run.epochs], ".-", label=label)
        axes.axvline(run.best["epoch"], color="grey", linestyle=":", label="best epoch")
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
        axes.legend()
    with atomic(folder / CURVES) as draft:
        figure.savefig(draft, dpi=100)
    return metrics


def draw_samples(engine: Engine, records: Sequence[Record], folder: Path) -> None:
    chosen = records[:: max(1, len(records) // MOST_SAMPLES)][:MOST_SAMPLES]
    results = BatchRunner(engine).stream(record.path for record in chosen)
    for number, (record, result) in enumerate(zip(chosen, results, strict=True), 1):
        with atomic(folder / SAMPLES / f"{number}_{record.path.stem[:100]}.jpg") as draft:
            result.draw().save(draft, quality=90)
