"""The loop over epochs, with validation and checkpoints."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.progress import MofNCompleteColumn, Progress

from ..build.checkpoints import write_checkpoint
from ..build.engines import Eager
from ..build.user_modules import as_rcnn
from ..data import Dataset
from ..evaluation import evaluate
from ..evaluation.scoring import KINDS
from .reporting import epoch_line, write_progress
from .run_folder import BEST, RunRecord
from .samples import Samples, epoch_batches
from .trainer import Trainer

SAVE_EVERY = 120  # seconds, and after each epoch
MOST_WORKERS = 8


def run_epochs(trainer: Trainer, run: RunRecord, dataset: Dataset, folder: Path) -> None:
    is_first = trainer.processes.is_first
    samples = Samples(dataset.splits["train"], run.card.spec, dataset.flip)
    if is_first and run.epochs and not run.losses:  # it may have stopped between the state and these
        _write_results(trainer, run, folder)
    for epoch in range(trainer.step // run.recipe.steps_per_epoch, run.recipe.epochs):
        began = time.monotonic()
        hidden = not (is_first and sys.stdout.isatty())
        with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), transient=True, disable=hidden) as bar:
            task = bar.add_task(f"Epoch {epoch + 1}/{run.recipe.epochs}", total=run.recipe.steps_per_epoch)
            for steps_done in _train_epoch(trainer, run, samples, epoch, folder):
                bar.update(task, completed=steps_done)
            if not is_first:
                continue
            bar.update(task, description="Validating")
            entry = _summary(trainer, run, dataset)
        run.epochs.append(entry | {"seconds": round(time.monotonic() - began, 1)})
        run.losses = []
        run.save(folder, trainer.state())
        _write_results(trainer, run, folder)
        print(epoch_line(run), flush=True)


def _train_epoch(trainer: Trainer, run: RunRecord, samples: Samples, epoch: int, folder: Path) -> Iterator[int]:
    """Takes the steps that are left of the epoch, and yields how many of its steps are done."""
    processes = trainer.processes
    batches = list(epoch_batches(samples.records, run.recipe, epoch, processes.rank))
    done = trainer.step % len(batches)
    saved = time.monotonic()
    for batch in _loader(samples, batches[done:], processes.device):
        run.losses.append(trainer.advance(batch))
        done += 1
        if processes.is_first and done < len(batches) and time.monotonic() - saved >= SAVE_EVERY:
            run.save(folder, trainer.state())
            saved = time.monotonic()
        yield done


def _write_results(trainer: Trainer, run: RunRecord, folder: Path) -> None:
    if run.best is run.epochs[-1]:
        threshold = run.best["threshold"] or run.card.recommended_threshold
        card = replace(run.card, recommended_threshold=int(threshold * 1000) / 1000)
        write_checkpoint(folder / BEST, trainer.average.state_dict(), card)
    write_progress(run, folder)


def _summary(trainer: Trainer, run: RunRecord, dataset: Dataset) -> dict[str, Any]:
    """The epoch's losses, and the averaged weights' AP: the mean over boxes and the heads' outputs."""
    model = as_rcnn(trainer.average)
    records = dataset.splits["val"]
    one_by_one = [[(index, None)] for index in range(len(records))]
    plain = _loader(Samples(records, run.card.spec, None), one_by_one, trainer.processes.device)
    with torch.no_grad():
        losses = [float(sum(trainer.losses(model, batch).values())) for batch in plain]
    with trainer.autocast():
        scores = evaluate(Eager(model, run.card), records, dataset.labels)
    figures = {kind: scores[kind]["AP"] for kind in KINDS if kind in scores}
    return {
        "epoch": len(run.epochs) + 1,
        "lr": trainer.recipe.rate(trainer.step - 1),
        "loss": _mean(run.losses),
        "skipped_steps": run.losses.count(None),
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
