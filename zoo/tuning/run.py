"""From a model and labelled images to the fastest file that keeps its accuracy."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..data import Record
from ..data.loading import data_name
from ..earlier import FileGuard
from ..errors import ZooError, installed
from ..evaluation.timing import interleaved
from ..export.export_model import check_writable, export_model
from ..files import PathLike
from ..inference.devices import processor_has_bf16
from ..registry.listing import KINDS
from ..registry.settings import HEADS
from ..resolving.resolve import ResolvedModel
from ..validation.accuracy import LabelledData, load_labelled
from ..validation.probes import photos
from ..validation.report import Disagreement
from .candidates import Candidates
from .plot import plot_trials
from .search import MAX_TIME_RATIO, Choice, Trial, search, within

MIN_IMAGES = 10
ENOUGH_IMAGES = 100
CALIBRATION_IMAGES = 16
TIMED_IMAGES = 4
MAX_CONFIRMATIONS = 4  # each further try makes it likelier that one passes by luck
STEPS: dict[str, tuple] = {
    "proposals": (0.5, 0.25, 0.1),
    "size": (0.87, 0.73, 0.6, 0.47),
    "skipped_levels": (1,),
    "precision": ("int8",),
}


def tune(
    model: ResolvedModel,
    data: Sequence[PathLike],
    output: Path,
    guard: FileGuard,
    images: PathLike | None,
    max_ap_loss: float,
    max_images: int,
    threads: int | None,
    data_format: str | None = None,
) -> dict[str, Any]:
    """Export the fastest settings that lose at most `max_ap_loss`, and return the file's validation report.

    One half of the images is for the search, and the other confirms its choice. A plot of AP against time is written
    beside the file.
    """
    if not check_writable(output).holds_onnx:
        raise ZooError(f"{output}: name a file that ends in .onnx.")
    bf16_file = output.with_suffix(".bf16.pt")
    plot = output.with_name(f"{output.name}.tuning.png")
    guard.check(output, bf16_file, plot)
    labelled = load_labelled(data, images, max_ap_loss, model.metadata, data_format)
    assert labelled is not None
    for_search, for_confirming = _split_in_halves(labelled.records, max_images, data_name(data))
    held_out = {record.source for record in for_confirming}
    calibration_paths = [path for path in labelled.samples if path not in held_out]
    calibration = photos(calibration_paths, CALIBRATION_IMAGES, model.metadata.spec.transform)

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, guard.staging() as staging_folder:
        staged = staging_folder / output.name
        candidates = Candidates(model, calibration, Path(folder), threads)
        trials = _search(candidates, for_search, labelled)
        print(f"\nConfirming on {len(for_confirming)} other images.")
        baseline = _print_trial(candidates, candidates.measure(Choice(), for_confirming, labelled.labels))
        for trial in within(trials, max_ap_loss)[:MAX_CONFIRMATIONS]:
            confirmation = _print_trial(candidates, candidates.measure(trial.choice, for_confirming, labelled.labels))
            if confirmation.loss(baseline) > max_ap_loss:
                continue
            report = _try_export(candidates, trial.choice, staged)
            if report:
                chosen = confirmation
                _print_gain(candidates, confirmation, baseline, for_confirming)
                break
        else:
            print("No faster choice was confirmed, so the model is exported as it is.")
            chosen = baseline
            report = _export(candidates, chosen.choice, staged)
        has_bf16_file = processor_has_bf16() and _try_bf16(
            candidates, chosen, baseline, for_confirming, labelled, staging_folder / bf16_file.name
        )
        plot_trials(trials, chosen.choice, max_ap_loss, staging_folder / plot.name)
    if has_bf16_file:
        print(f"If you can run torch, {bf16_file} is faster still on this processor.")
    else:
        guard.clear(bf16_file)  # an earlier run's must not pass for this one's
    print(f"{plot} shows AP against time.")
    return report


def _split_in_halves(records: Sequence[Record], max_count: int, name: str) -> tuple[list[Record], list[Record]]:
    """Split a seeded sample of up to `max_count` records in two. `name` is the data's, for the error."""
    count = min(len(records), max_count)
    if count < MIN_IMAGES:
        raise ZooError(f"{name}: tuning needs {MIN_IMAGES} images or more, and has {count}.")
    order = np.random.default_rng(0).permutation(len(records))
    shuffled = [records[index] for index in order[:max_count]]
    if len(shuffled) < ENOUGH_IMAGES:
        print(f"With only {len(shuffled)} images, chance variation in AP can hide a small loss.")
    return shuffled[::2], shuffled[1::2]


def _search(candidates: Candidates, records: list[Record], labelled: LabelledData) -> list[Trial]:
    """Search the axes that this model and machine allow, printing each trial. The baseline comes first."""
    print(f"Searching on {len(records)} images.")
    measured: list[Trial] = []

    def measure(choice: Choice) -> Trial:
        measured.append(candidates.measure(choice, records, labelled.labels))
        if not any(measured[0].ap.values()):
            raise ZooError("The model's AP on these images is 0, so no loss could show. Fine-tune it on them first.")
        return _print_trial(candidates, measured[-1], str(len(measured)))

    steps = dict(STEPS)
    spec = candidates.model.metadata.spec
    pooled_levels = spec.anchors.levels - spec.neck.extra_levels
    reads_every_level = spec.neck.name == "pafpn" or any(HEADS[head].reads_every_level for head in spec.heads)
    if pooled_levels <= 1 or not spec.neck.is_pyramid or reads_every_level:  # none can be left out
        del steps["skipped_levels"]
    if spec.transform.fixed_size or not spec.transform.resize:
        del steps["size"]
    if installed("openvino"):
        steps["runtime"] = ("openvino",)
    return search(measure, steps, labelled.max_ap_loss)


def _try_bf16(
    candidates: Candidates, chosen: Trial, baseline: Trial, records: list[Record], labelled: LabelledData, output: Path
) -> bool:
    """Export the chosen settings in bf16, as TorchScript, if that is faster. Return whether it was written."""
    choice = chosen.choice._replace(precision="bf16", runtime="torch")
    trial = _print_trial(candidates, candidates.measure(choice, records, labelled.labels))
    if trial.loss(baseline) <= labelled.max_ap_loss and trial.seconds < MAX_TIME_RATIO * chosen.seconds:
        return _try_export(candidates, choice, output) is not None
    return False


def _print_trial(candidates: Candidates, trial: Trial, number: str = "") -> Trial:
    """Print a trial's row, and return the trial."""
    figures = ", ".join(f"{KINDS[kind]} AP {value:.3f}" for kind, value in trial.ap.items())
    description = _describe(candidates, trial.choice)
    print(f"{number:>3} {1000 * trial.seconds:6.0f} ms, {figures}: {description}", flush=True)
    return trial


def _describe(candidates: Candidates, choice: Choice) -> str:
    settings = [f"{key}={value}" for key, value in candidates.settings(choice).items()]
    return " ".join([choice.precision, "in", choice.runtime, *settings])


def _try_export(candidates: Candidates, choice: Choice, output: Path) -> dict[str, Any] | None:
    """Export a choice and return its report, or None if it fails validation, as int8 can while it keeps its AP."""
    try:
        return _export(candidates, choice, output)
    except Disagreement as error:
        print(error)
        return None


def _export(candidates: Candidates, choice: Choice, output: Path) -> dict[str, Any]:
    print(f"\nExporting {_describe(candidates, choice)}.", flush=True)
    samples = [probe.image for probe in candidates.calibration]
    return export_model(candidates.model_for(choice), output, precision=choice.precision, samples=samples)


def _print_gain(candidates: Candidates, trial: Trial, baseline: Trial, records: list[Record]) -> None:
    # The two take turns, since the trials were timed minutes apart.
    engines = {"before": candidates.engine(baseline.choice), "after": candidates.engine(trial.choice)}
    paths = [record.source for record in records[:TIMED_IMAGES]]
    probes = photos(paths, TIMED_IMAGES, candidates.model.metadata.spec.transform)
    inputs = [{"images": probe.image[None]} for probe in probes]
    before, after = interleaved(engines, inputs, rounds=3).values()
    print(
        f"It is {before.milliseconds / after.milliseconds:.1f} times as fast: {after} against {before}. "
        f"On the images that the search did not use, AP changes by {-trial.loss(baseline):+.3f} at worst."
    )
    if trial.choice.runtime != baseline.choice.runtime:
        print(f"Run it with --runtime {trial.choice.runtime}.")
