"""`rcnn-zoo eval`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from ..errors import ZooError
from ..text import plural, printable
from .options import (
    DATA,
    DEFAULT_MODEL_OPTIONS,
    DEFAULT_RUN_OPTIONS,
    Data,
    DataFormat,
    Images,
    ModelOptions,
    Overwrite,
    RunOptions,
    Tile,
)


def eval_(
    model: str,
    /,
    *,
    data: Annotated[Data, DATA],
    split: Annotated[Literal["train", "val", "test"] | None, DATA] = None,
    images: Annotated[Images, DATA] = None,
    data_format: Annotated[DataFormat, DATA] = None,
    tile: Tile = None,
    json: Path | None = None,
    report: Path | None = None,
    overwrite: Overwrite = False,
    model_options: ModelOptions = DEFAULT_MODEL_OPTIONS,
    run_options: RunOptions = DEFAULT_RUN_OPTIONS,
) -> None:
    """Measure COCO AP on a dataset, and recommend a score threshold.

    Parameters
    ----------
    model
        A name, a checkpoint, an exported file or hf://owner/repo. Or a .json file of detections in COCO's format.
    split
        The split to evaluate, if the dataset has several. By default val, or else test.
    json
        Write the scores to this JSON file.
    report
        Write report.html, which shows the model's mistakes, to this folder.
    """
    from ..data.loading import data_name, load_dataset
    from ..data.seen_images import splits_to_score
    from ..earlier import FileGuard
    from ..evaluation import format_scores
    from ..evaluation.page import write_page
    from ..evaluation.results_files import read_results
    from ..evaluation.scoring import detections_of, score_detections
    from ..files import write_json
    from ..predictor import Predictor

    labelled = load_dataset(data, None, images, data_format)
    page = report / "report.html" if report else None
    inputs = [*model_options.files(model), *labelled.files]
    guards = {}
    for path in filter(None, (json, page)):
        guards[path.parent] = FileGuard(path.parent, overwrite, inputs)
        guards[path.parent].check(path)

    keywords = model_options.keywords()
    if model.lower().endswith(".json"):
        if keywords or tile:
            raise ZooError(f"{model}: holds results, so options for a model do not apply.")
        engine = None
    else:
        predictor = Predictor(model, **vars(run_options), **keywords)
        engine = predictor._runner.engine

    dataset = splits_to_score(labelled, engine.contract.metadata) if engine else labelled
    split_name = _choose_split(split, labelled, dataset, data_name(data))
    records = dataset.splits[split_name]
    trained_on = engine.contract.metadata.trained_on if engine else frozenset()
    _print_scope(labelled, dataset, split_name, trained_on)

    if engine is None:
        detections, notes = read_results(Path(model), records, dataset.labels)
        for note in notes:
            print(note)
    else:
        detections = detections_of(engine, records, dataset.labels, tile)
    scores = score_detections(detections)
    print(f"\n{format_scores(scores)}")

    if json:
        with guards[json.parent].writing(json) as draft:
            write_json(draft, scores)
    if page:
        dataset_names = [path.absolute().name for path in data]
        title = f"{Path(model).name} on {data_name(dataset_names)}"
        if len(dataset.splits) > 1:
            title += f", {split_name} split"
        with guards[page.parent].writing(page) as draft:
            write_page(draft, title, detections, scores)
        print(f"\nReport: {page}")


def _choose_split(requested: str | None, labelled: Any, unseen: Any, data: str) -> str:
    """Return the name of the split to score. `labelled` is the data as read, and `unseen` the part fit to score on."""
    available = unseen.splits | labelled.splits
    default = next((name for name in ("val", "test") if name in available), "train")
    split = requested or default
    if split in labelled.splits and split not in unseen.splits:
        raise ZooError(f"{data}: the model was trained on every image of the {split} split, so its AP would mislead.")
    if requested and len(unseen.splits) == len(labelled.splits) == 1:
        raise ZooError(f"{data}: is not divided into splits. Leave out --split.")
    if split not in unseen.splits:
        raise ZooError(f"{data}: has no {requested} split, only {', '.join(unseen.splits)}.")
    return split


def _print_scope(labelled: Any, unseen: Any, split: str, trained_on: frozenset[str]) -> None:
    """Print which images are scored, and any caveats. `trained_on` holds the hashes of the model's training images."""
    from ..data.check import describe_reading
    from ..data.image_hashes import image_hashes

    records = unseen.splits[split]
    scope = plural(len(records), "image")
    if len(unseen.splits) > 1:
        scope += f" of the {split} split"
    print(printable("\n".join([*describe_reading(labelled), f"{scope}."])))

    cropped = next((record for record in records if record.region), None)
    if cropped is not None:
        print(printable(f"Only the region {cropped.region} of {cropped.path.name} is scored."))
    all_records = labelled.splits.get(split, labelled.records)
    if split != "train" and len(all_records) > len(records):
        print("The images that the model was trained on are left out.")
    elif trained_on and image_hashes(records) & trained_on:
        print("The model was trained on these images, so expect lower figures on others.")
    if unseen.faults:
        print(f"The data has {plural(len(unseen.faults), 'fault')}, which `rcnn-zoo check` lists.")
