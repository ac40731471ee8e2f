"""The end of a run: exporting the best epoch, and measuring that file."""

import os
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..checkpoints.readers.checkpoint_files import read_checkpoint_file
from ..checkpoints.resolve import resolve
from ..checkpoints.saving import write_checkpoint
from ..data import Dataset, Record
from ..evaluation import format_scores
from ..evaluation.page import write_page
from ..evaluation.report import threshold_text
from ..evaluation.scoring import detections_of, score_detections
from ..export.export_model import export_model
from ..files import atomic
from ..graph.onnx_files import read_onnx, write_onnx
from ..inference.engine import Options
from ..inference.runtimes import open_file
from ..media.channels import read_channels
from ..registry.card import Card
from ..registry.own_modules import Modules
from .epochs import validation_records
from .reporting import draw_samples, write_progress
from .run_folder import BEST, EXPORT, REPORT, RunRecord

TILES_TO_VALIDATE = 8


def finish(run: RunRecord, dataset: Dataset, folder: Path, keeps_images: bool, modules: Modules) -> dict[str, Any]:
    """Exports the best epoch, and measures that file. A torch Dataset's images are not kept after the run."""
    print(f"Exporting and validating epoch {run.best['epoch']}.", flush=True)
    tile = run.recipe.tile or None
    shown = [record for record in dataset.splits["val"] if len(record.labels)]
    samples: list[Any] = [record.path for record in shown]
    if tile:
        channels = run.card.spec.transform.in_channels
        samples = [
            _tile_of_an_object(record, tile, channels) for record in validation_records(shown, TILES_TO_VALIDATE)
        ]
    report = export_model(resolve(folder / BEST, **modules), folder / EXPORT, samples=samples)
    engine = open_file(folder / EXPORT, Options())
    detections = {
        split: detections_of(engine, dataset.splits[split], dataset.labels, tile)
        for split in ("val", "test")
        if split in dataset.splits
    }
    # An epoch's threshold came from some of the images, perhaps in half precision. The run's is that of its file.
    best = score_detections(detections["val"]._replace(kinds=["bbox"]))["threshold"]["score"]
    card = replace(run.card, recommended_threshold=float(threshold_text(best or run.card.recommended_threshold)))
    _describe_files(folder, card)
    engine.contract = replace(engine.contract, card=card)

    scores = {split: score_detections(found, card.recommended_threshold) for split, found in detections.items()}
    for split, figures in scores.items():
        print(f"\n{folder / EXPORT} on the {split} split:\n{format_scores(figures)}")
    write_page(folder / REPORT, f"{run.card.name} on the validation images", detections["val"], scores["val"])
    draw_samples(engine, dataset.splits["val"], folder, tile)
    metrics = write_progress(run, folder, validation=report, **scores)

    example = str(shown[0].path) if keeps_images else "photo.jpg"
    words = ["rcnn-zoo", "predict", str(folder / EXPORT), example, "-o", "out"]
    quoted = subprocess.list2cmdline if os.name == "nt" else shlex.join
    command = quoted(words)
    print(f"\nThe run is in {folder}, and {REPORT} there shows its errors. Next:\n  {command}")
    return metrics


def _describe_files(folder: Path, card: Card) -> None:
    write_checkpoint(folder / BEST, read_checkpoint_file(folder / BEST).tensors, card)
    proto, contract = read_onnx(folder / EXPORT)
    with atomic(folder / EXPORT) as draft:
        write_onnx(proto, replace(contract, card=card), draft)


def _tile_of_an_object(record: Record, tile: int, channels: int) -> np.ndarray:
    centre = (record.boxes[0, :2] + record.boxes[0, 2:]) / 2
    last = np.maximum([record.width - tile, record.height - tile], 0)
    x, y = (centre - tile / 2).clip(0, last).astype(int)
    return read_channels(record.path, channels)[y : y + tile, x : x + tile].copy()
