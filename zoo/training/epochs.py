"""The loop over epochs, with validation and checkpoints."""

import os
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.progress import MofNCompleteColumn, Progress

from ..data import Dataset
from ..evaluation import evaluate
from ..evaluation.scoring import KINDS
from ..registry.checkpoints import write_checkpoint
from ..registry.conversion import as_rcnn
from ..runtime.predictor import Predictor
from .folder import BEST, Journal
from .reporting import epoch_line, write_progress
from .samples import Samples, plan
from .trainer import Trainer

SAVE_EVERY = 120  # seconds, and after each epoch
MOST_WORKERS = 8


def run_epochs(trainer: Trainer, journal: Journal, dataset: Dataset, folder: Path) -> None:
    recipe, team = trainer.recipe, trainer.team
    samples = Samples(dataset.splits["train"], journal.card.spec, dataset.flip)
    saved = time.monotonic()
    if team.leads and journal.epochs and not journal.losses:  # it may have stopped between the state and these
        _write_results(trainer, journal, folder)
    for epoch in range(trainer.step // recipe.steps_per_epoch, recipe.epochs):
        began, done = time.monotonic(), trainer.step % recipe.steps_per_epoch
        batches = list(plan(samples.records, recipe, epoch, team.rank))[done:]
        shown = team.leads and sys.stdout.isatty()
        with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), transient=True, disable=not shown) as bar:
            task = bar.add_task(f"Epoch {epoch + 1}/{recipe.epochs}", total=recipe.steps_per_epoch, completed=done)
            for batch in _loader(samples, batches, team.device):
                journal.losses.append(trainer.advance(batch))
                bar.advance(task)
                if team.leads and trainer.step % recipe.steps_per_epoch and time.monotonic() - saved >= SAVE_EVERY:
                    journal.save(folder, trainer.state())
                    saved = time.monotonic()
            if not team.leads:
                continue
            bar.update(task, description="Validating")
            entry = _summary(trainer, journal, dataset) | {"seconds": round(time.monotonic() - began, 1)}
        journal.epochs, journal.losses = [*journal.epochs, entry], []
        journal.save(folder, trainer.state())
        saved = time.monotonic()
        _write_results(trainer, journal, folder)
        print(epoch_line(journal), flush=True)


def _write_results(trainer: Trainer, journal: Journal, folder: Path) -> None:
    if journal.best is journal.epochs[-1]:
        threshold = journal.best["threshold"] or journal.card.recommended_threshold
        card = replace(journal.card, recommended_threshold=int(threshold * 1000) / 1000)
        write_checkpoint(folder / BEST, trainer.average.state_dict(), card)
    write_progress(journal, folder)


def _summary(trainer: Trainer, journal: Journal, dataset: Dataset) -> dict[str, Any]:
    """The epoch's losses, and the averaged weights' AP: the mean over boxes and the family's masks or keypoints."""
    model, records = as_rcnn(trainer.average), dataset.splits["val"]
    model._card = journal.card
    plain = _loader(
        Samples(records, journal.card.spec, None), [[(i, None)] for i in range(len(records))], trainer.team.device
    )
    with torch.no_grad():
        losses = [float(sum(trainer.losses(model, batch).values())) for batch in plain]
    with trainer.autocast():
        scores = evaluate(Predictor(model), records, dataset.labels)
    figures = {kind: scores[kind]["AP"] for kind in KINDS if kind in scores}
    return {
        "epoch": len(journal.epochs) + 1,
        "lr": trainer.recipe.rate(trainer.step - 1),
        "loss": _mean(journal.losses),
        "skipped_steps": journal.losses.count(None),
        "val_loss": _mean(losses),
        **figures,
        "AP": _mean(list(figures.values())) or 0.0,
        "threshold": scores["threshold"]["score"],
    }


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None and np.isfinite(value)]
    return float(np.mean(known)) if known else None


def _loader(samples: Samples, batches: list, device: torch.device) -> torch.utils.data.DataLoader:
    # A processor that trains has no cores to spare. Off Linux, workers would run the caller's script again.
    workers = 0
    if device.type != "cpu" and sys.platform == "linux":
        workers = min(MOST_WORKERS, len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    start = "fork" if workers else None
    return torch.utils.data.DataLoader(
        samples, batch_sampler=batches, collate_fn=list, num_workers=workers, multiprocessing_context=start
    )
