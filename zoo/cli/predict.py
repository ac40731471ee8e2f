"""`rcnn-zoo predict`."""

import sys
from pathlib import Path

from ..errors import ZooError
from .options import Config, Device, LabelFile, Output, Providers, Runtime, Settings, Threads, Trust, Weights, overrides

RESULTS = "results.json"


def predict(
    model: str,
    images: list[Path],
    /,
    *,
    output: Output = Path("out"),
    threshold: float | None = None,
    weights: Weights = "default",
    config: Config = None,
    labels: LabelFile = None,
    settings: Settings = None,
    runtime: Runtime = None,
    device: Device = None,
    providers: Providers = None,
    threads: Threads = None,
    trust: Trust = False,
) -> None:
    """Draw a model's detections on pictures, and write them to results.json.

    Parameters
    ----------
    images
        Pictures, or folders of them.
    output
        The folder for the drawings and results.json.
    threshold
        The lowest score to keep. By default results.json has every detection, and the drawings the confident ones.
    """
    from collections import Counter

    from ..api.predictor import Predictor
    from ..files import write_json
    from ..runtime.images import find_pictures
    from ..runtime.output_folder import check_results_file, drawing_paths, save_drawing

    paths = []
    for path in images:
        paths += find_pictures(path, output) if path.is_dir() else [path]
    if not any(path.exists() for path in paths):
        raise ZooError(f"{paths[0]}: no such file or folder.")
    numbers = {path: number for number, path in enumerate(dict.fromkeys(paths), 1)}
    check_results_file(output / RESULTS)
    targets = drawing_paths(list(numbers), output)
    predictor = Predictor(
        model,
        score_threshold=threshold,
        runtime=runtime,
        device=device,
        providers=providers,
        threads=threads,
        trust=trust,
        **overrides(weights, settings, config, labels),
    )
    output.mkdir(parents=True, exist_ok=True)
    rows = []
    failures = []

    def report(error: ZooError) -> None:
        failures.append(error)
        print(f"error: {error}", file=sys.stderr)

    try:
        for result in predictor.stream(numbers, report):
            assert result.path is not None
            rows += result.to_coco(numbers[result.path])
            save_drawing(result.draw(), targets[result.path])
            shown = Counter(result.above(result._drawing_threshold).names).most_common()
            found = ", ".join(f"{count} {name}" for name, count in shown) or "nothing"
            print(f"{result.path}: {found} at a score of {result._drawing_threshold} or more -> {targets[result.path]}")
    finally:  # also after Ctrl-C
        if rows or len(failures) < len(numbers):
            write_json(output / RESULTS, rows, indent=None)
    if failures:
        raise ZooError(f"{len(failures)} of {len(numbers)} pictures could not be read.")
    print(f"{len(rows)} detections in all -> {output / RESULTS}")
