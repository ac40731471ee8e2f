"""The loop over epochs, with validation and checkpoints."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.progress import MofNCompleteColumn, Progress

from ..checkpoints.saving import write_checkpoint
from ..data import Dataset, Record
from ..evaluation import evaluate
from ..evaluation.report import threshold_text
from ..evaluation.scoring import KINDS, main_kinds
from ..inference.torch_engines import Eager
from ..registry.run_files import BEST
from .recipe import Recipe
from .reporting import draw_augmented, epoch_line, write_progress
from .run_folder import RunRecord
from .samples import Key, Samples, epoch_batches
from .trainer import Loss, Trainer

SAVE_EVERY = 120  # seconds, and after each epoch
MAX_WORKERS = 8
VAL_LOSS_STRIDE = 4  # where the validation images are limited, the loss is computed on every fourth

Callback = Callable[[dict[str, Any]], object]


class Epochs:
    """The training loop, which runs until the recipe's epochs, time or patience run out."""

    def __init__(self, trainer: Trainer, run: RunRecord, dataset: Dataset, folder: Path) -> None:
        self.trainer = trainer
        self.run = run
        self.dataset = dataset
        self.folder = folder
        self.recipe = run.recipe
        self.processes = trainer.processes
        self.workers = _num_workers(self.recipe, self.processes.device)
        records = dataset.splits["train"]
        self.samples = Samples(records, run.metadata.spec, dataset.flip, self.recipe, cache_images=not self.workers)
        self.start_time = time.monotonic() - run.seconds

    def train(self, callbacks: Sequence[Callback] = ()) -> None:
        """Run the remaining epochs. After each, the first process saves the run and calls `callbacks`."""
        is_first = self.processes.is_first
        if is_first and not self.trainer.step:
            draw_augmented(self.samples, self.dataset.labels, self.folder)
        # A run may have stopped after saving its state and before writing its results.
        if is_first and self.run.epochs and not self.run.losses:
            self._write_results()
        while not self.processes.broadcast_number(self._is_over()):
            entry = self._train_epoch()
            if not is_first:
                continue
            self.run.epochs.append(entry)
            self.run.losses = []
            self._save()
            self._write_results()
            print(epoch_line(self.run), flush=True)
            for callback in callbacks:
                callback(dict(entry))

    def _is_over(self) -> bool:
        if not self.run.epochs or self.run.losses:  # no epoch is done, or one is under way
            return False
        stale_epochs = len(self.run.epochs) - self.run.best["epoch"]
        is_out_of_patience = 0 < self.recipe.patience <= stale_epochs
        return self.recipe.progress(self.trainer.step, self.run.seconds) >= 1 or is_out_of_patience

    def _train_epoch(self) -> dict[str, Any]:
        """Train and validate one epoch. Return its figures, which are empty in all but the first process."""
        start_time = time.monotonic()
        epoch = self.trainer.step // self.recipe.steps_per_epoch
        hidden = not (self.processes.is_first and sys.stdout.isatty())
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, transient=True, disable=hidden) as bar:
            task = bar.add_task(f"Epoch {epoch + 1}", total=self.recipe.steps_per_epoch)
            for steps_done in self._steps(epoch):
                bar.update(task, completed=steps_done)
            if not self.processes.is_first:
                return {}
            bar.update(task, description="Validating")
            return self._summary() | {"seconds": round(time.monotonic() - start_time, 1)}

    def _steps(self, epoch: int) -> Iterator[int]:
        """Run the remaining steps of the epoch, and yield how many of its steps are done."""
        batches = list(epoch_batches(self.samples.records, self.recipe, epoch, self.processes.rank))
        done = self.trainer.step % len(batches)
        last_save = time.monotonic()
        remaining = self._with_progress(batches[done:], self.trainer.step)
        for samples in self._loader(self.samples, remaining):
            self.run.losses.append(self.trainer.advance(samples, self.run.seconds))
            done += 1
            if self.recipe.time:
                self.run.seconds = self.processes.broadcast_number(time.monotonic() - self.start_time)
                if self.run.seconds >= self.recipe.time:
                    return
            is_mid_epoch = done < len(batches)  # `train` saves at the end of one
            if self.processes.is_first and is_mid_epoch and time.monotonic() - last_save >= SAVE_EVERY:
                self._save()
                last_save = time.monotonic()
            yield done

    def _with_progress(self, batches: list[list[Key]], first_step: int) -> Iterator[list[Key]]:
        """Yield the batches with the run's progress in their keys, lazily, since a time budget changes it."""
        for step, keys in enumerate(batches, first_step):
            yield [key._replace(progress=self.recipe.progress(step, self.run.seconds)) for key in keys]

    def _loader(self, samples: Samples, batches: Iterable[list[Key]]) -> torch.utils.data.DataLoader:
        start_method = "fork" if self.workers and sys.platform == "linux" else None
        return torch.utils.data.DataLoader(
            samples,
            batch_sampler=batches,
            collate_fn=list,
            num_workers=self.workers,
            multiprocessing_context=start_method,
        )

    def _save(self) -> None:
        self.run.save(self.folder, self.trainer.state())

    def _write_results(self) -> None:
        """Write the metrics and curves, and the checkpoint if the last epoch is the best."""
        run = self.run
        if run.best is run.epochs[-1]:
            threshold = run.best["threshold"] or run.metadata.recommended_threshold
            metadata = replace(run.best_metadata, recommended_threshold=float(threshold_text(threshold)))
            write_checkpoint(self.folder / BEST, self.trainer.average.state_dict(), metadata)
        write_progress(run, self.folder)

    def _summary(self) -> dict[str, Any]:
        """Return the epoch's losses, and the averaged weights' AP: the mean over the outputs that it is judged by."""
        records = validation_records(self.dataset.splits["val"], self.recipe.val_pictures)
        with self.trainer.autocast():
            engine = Eager(self.trainer.average, self.run.metadata)
            scores = evaluate(engine, records, self.dataset.labels, self.recipe.tile or None)
        ap_by_kind = {kind: scores[kind]["AP"] for kind in KINDS if kind in scores}
        stride = VAL_LOSS_STRIDE if self.recipe.val_pictures else 1
        return {
            "epoch": len(self.run.epochs) + 1,
            "lr": self.trainer.lr,
            "loss": _mean(self.run.losses),
            "skipped_steps": self.run.losses.count(None),
            "val_loss": self._validation_loss(records[::stride]),
            **ap_by_kind,
            "AP": _mean([ap_by_kind[kind] for kind in main_kinds(scores)]) or 0.0,
            "threshold": scores["threshold"]["score"],
        }

    @torch.no_grad()
    def _validation_loss(self, records: Sequence[Record]) -> float | None:
        """Return the loss on whole images or, in a tiled run, on one tile of each, which is the same every time."""
        batches = []
        for index in range(len(records)):
            seed = [index] if self.recipe.tile else None
            batches.append([Key(index, seed, progress=1)])
        samples = Samples(records, self.run.metadata.spec, self.dataset.flip, self.recipe)
        criterion = Loss(self.trainer.average, self.recipe)
        losses = [float(self.trainer.loss(criterion, batch)) for batch in self._loader(samples, batches)]
        return _mean(losses)


def validation_records(records: Sequence[Record], max_count: int) -> list[Record]:
    """Select evenly spread records, plus one for each class that those would miss. A limit of 0 keeps all."""
    count = min(max_count or len(records), len(records))
    indices = np.linspace(0, len(records) - 1, count).round().astype(int)
    chosen = [records[index] for index in indices]
    seen = {label for record in chosen for label in record.labels[~record.crowd].tolist()}
    for record in records:
        labels = set(record.labels[~record.crowd].tolist())
        if labels - seen:
            chosen.append(record)
            seen |= labels
    return chosen


def _mean(values: Sequence[float | None]) -> float | None:
    finite = [value for value in values if value is not None and np.isfinite(value)]
    return float(np.mean(finite)) if finite else None


def _num_workers(recipe: Recipe, device: torch.device) -> int:
    if recipe.workers >= 0:
        return recipe.workers
    # A CPU that trains has no cores to spare. Off Linux, workers would run the caller's script again.
    if device.type == "cpu" or sys.platform != "linux":
        return 0
    cores = len(os.sched_getaffinity(0))
    local_processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return min(MAX_WORKERS, cores // local_processes)
