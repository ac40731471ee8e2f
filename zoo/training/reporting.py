"""A run's progress lines, metrics, curves and sample drawings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from ..boxes.rotated import corners_of
from ..data import Record
from ..data.check import MAX_CAPTIONS, TILE_SIZE, image_grid
from ..earlier import FileGuard
from ..evaluation.report import TITLES
from ..files import atomic, write_json
from ..inference.batch_runner import BatchRunner
from ..inference.engine import Engine
from ..media.bands import false_colours
from ..media.drawing import Instance, draw
from ..registry.labels import Labels
from ..registry.run_files import AUGMENTED, CURVES, METRICS, SAMPLES, TENSORBOARD
from ..text import plural
from .run_folder import METRICS_VERSION, RunRecord
from .samples import Key, Sample, Samples

MAX_SAMPLES = 8
AUGMENTED_SAMPLES = 12


def epoch_line(run: RunRecord) -> str:
    """Format the last epoch's figures as one line."""
    entry = run.epochs[-1]
    titles = {"loss": "loss", "val_loss": "validation loss"} | {key: f"AP {title}" for key, title in TITLES.items()}
    figures = [f"{title} {entry[key]:.3f}" for key, title in titles.items() if entry.get(key) is not None]
    if entry["skipped_steps"]:
        figures.append(f"{plural(entry['skipped_steps'], 'step')} skipped for NaN")
    mark = " (best)" if run.best is entry else ""
    total = f"/{run.recipe.epochs}" if run.recipe.epochs else ""
    return f"Epoch {entry['epoch']}{total}: {', '.join(figures)}, {entry['seconds']:.0f} s{mark}"


def write_progress(run: RunRecord, folder: Path, **final: Any) -> dict[str, Any]:
    """Write `metrics.json` and the curves, and return the metrics. `final` adds the keys of a finished run."""
    metrics: dict[str, Any] = {"format_version": METRICS_VERSION}
    metrics |= {"name": run.metadata.display_name, "model": run.metadata.name, "recipe": run.recipe.to_dict()}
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


def draw_samples(engine: Engine, records: Sequence[Record], guard: FileGuard, tile: int | None) -> None:
    """Draw the engine's predictions on a few evenly spread records."""
    stride = max(1, len(records) // MAX_SAMPLES)
    chosen = records[::stride][:MAX_SAMPLES]
    results = BatchRunner(engine, tile=tile).stream(record.source for record in chosen)
    for number, (record, result) in enumerate(zip(chosen, results, strict=True), 1):
        name = f"{number}_{record.path.stem[:100]}.jpg"
        with guard.writing(guard.folder / SAMPLES / name) as draft:
            result.draw().save(draft, quality=90)


def draw_augmented(samples: Samples, labels: Labels, folder: Path) -> None:
    """Draw augmented samples like those of the run, from its start to its end."""
    drawings = []
    for number in range(AUGMENTED_SAMPLES):
        progress = number / AUGMENTED_SAMPLES
        index = int(progress * len(samples.records))
        drawing = _draw_sample(samples[Key(index, [number], progress)], labels)
        drawing.thumbnail((TILE_SIZE, TILE_SIZE))
        drawings.append(drawing)
    with FileGuard(folder, overwrite=True).writing(folder / AUGMENTED) as draft:
        image_grid(drawings).save(draft, quality=90)


def _draw_sample(sample: Sample, labels: Labels) -> Image.Image:
    image, target = sample
    arrays = {name: values.numpy() for name, values in target.items()}
    full_window = np.s_[0 : image.size(1), 0 : image.size(2)]

    def instance(row: int) -> Instance:
        label = int(arrays["labels"][row])
        caption = labels.names[label] if len(arrays["labels"]) <= MAX_CAPTIONS else ""
        mask = (full_window, arrays["masks"][row] > 0) if "masks" in arrays else None
        keypoints = arrays["keypoints"][row] if "keypoints" in arrays else None
        corners = corners_of(arrays["rotated_boxes"][row]) if "rotated_boxes" in arrays else None
        return Instance(arrays["boxes"][row], caption, label, mask, keypoints, corners)

    channels = image.permute(1, 2, 0).numpy()
    medians = np.median(channels.clip(0, 0.9), (0, 1))  # [C], the background levels, which must stay below 1
    canvas = Image.fromarray(false_colours(channels, medians))
    rows = np.flatnonzero(~arrays["iscrowd"]).tolist()
    return draw(canvas, map(instance, rows), labels.skeleton)


def log_to_tensorboard(folder: Path, entry: dict[str, Any]) -> None:
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(folder / TENSORBOARD) as writer:
        for key, value in entry.items():
            if key != "epoch" and value is not None:
                writer.add_scalar(f"AP/{TITLES[key]}" if key in TITLES else key, value, entry["epoch"])
