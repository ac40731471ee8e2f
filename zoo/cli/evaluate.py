"""`rcnn-zoo eval`."""

from pathlib import Path
from typing import Literal

from ..errors import ZooError
from .options import (
    AllowUntrained,
    Config,
    Data,
    Device,
    Images,
    LabelFile,
    Providers,
    Runtime,
    Settings,
    Threads,
    Tile,
    Trust,
    Weights,
    overrides,
)


def eval_(
    model: str,
    /,
    *,
    data: Data,
    split: Literal["train", "val", "test"] | None = None,
    images: Images = None,
    tile: Tile = None,
    json: Path | None = None,
    report: Path | None = None,
    weights: Weights = "default",
    config: Config = None,
    labels: LabelFile = None,
    settings: Settings = None,
    runtime: Runtime = None,
    device: Device = None,
    providers: Providers = None,
    threads: Threads = None,
    trust: Trust = False,
    allow_untrained: AllowUntrained = False,
) -> None:
    """Measure COCO AP, and recommend a score threshold.

    Parameters
    ----------
    model
        A model, or a .json file with a COCO results list.
    split
        For data that has several. By default val, or else test.
    json
        A file for the figures.
    report
        A folder for report.html, which shows where the model errs.
    """
    from ..api.opening import open_engine
    from ..data import load_dataset
    from ..evaluation import format_scores
    from ..evaluation.page import check_page_is_free, write_page
    from ..evaluation.results_files import read_results
    from ..evaluation.scoring import detections_of, score_detections
    from ..files import write_json
    from ..outputs.earlier import keeping_earlier
    from ..runtime.engines import Options

    dataset = load_dataset(data, images=images)
    if split and len(dataset.splits) == 1:
        raise ZooError(f"{data}: is not divided into splits. Leave out --split.")
    if split and split not in dataset.splits:
        raise ZooError(f"{data}: has no {split} split, only {', '.join(dataset.splits)}.")
    if json and json.exists() and json.stat().st_size and b'"unscored"' not in json.read_bytes():
        raise ZooError(f"{json}: holds something other than figures. --json names the file to write.")
    chosen = split or next(each for each in ("val", "test", "train") if each in dataset.splits)
    records = dataset.splits[chosen]
    if report:
        check_page_is_free(report / "report.html")
    keywords = overrides(weights, settings, config, labels)
    is_results_file = model.lower().endswith(".json")
    if is_results_file and (keywords or tile):
        raise ZooError(f"{model}: holds results, so options for a model do not apply.")
    options = Options(runtime, threads, device, providers, allow_untrained=allow_untrained)
    engine = None if is_results_file else open_engine(model, options, trust, keywords)
    which = f" of the {chosen} split" if len(dataset.splits) > 1 else ""
    print(f"{len(records)} images{which}.")
    if dataset.faults:
        print(f"The data has {len(dataset.faults)} faults, which `rcnn-zoo check` lists.")
    if engine is None:
        detections, notes = read_results(Path(model), records, dataset.labels)
        for note in notes:
            print(note)
    else:
        detections = detections_of(engine, records, dataset.labels, tile)
    scores = score_detections(detections)
    print(f"\n{format_scores(scores)}")
    if json:
        with keeping_earlier(json):
            write_json(json, scores)
    if report:
        title = f"{Path(model).name} on {data.absolute().name}" + (f", {chosen} split" if which else "")
        with keeping_earlier(report / "report.html"):
            write_page(report / "report.html", title, detections, scores)
        print(f"\nReport: {report / 'report.html'}")
