"""`rcnn-zoo eval`."""

from pathlib import Path
from typing import Any, Literal

from ..errors import ZooError
from ..text import printable
from .options import AS_IT_IS, BY_DEFAULT, Data, DataFormat, Images, ModelOptions, Overwrite, RunOptions, Tile


def eval_(
    model: str,
    /,
    *,
    data: Data,
    split: Literal["train", "val", "test"] | None = None,
    images: Images = None,
    data_format: DataFormat = None,
    tile: Tile = None,
    json: Path | None = None,
    report: Path | None = None,
    overwrite: Overwrite = False,
    model_options: ModelOptions = AS_IT_IS,
    run_options: RunOptions = BY_DEFAULT,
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
    from ..data.check import describe_reading
    from ..data.image_hashes import image_hashes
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
    is_results_file = model.lower().endswith(".json")
    if is_results_file and (keywords or tile):
        raise ZooError(f"{model}: holds results, so options for a model do not apply.")
    engine = None if is_results_file else Predictor(model, **vars(run_options), **keywords)._runner.engine
    dataset = splits_to_score(labelled, engine.contract.card) if engine else labelled
    chosen = _chosen_split(split, labelled, dataset, data_name(data))
    records = dataset.splits[chosen]
    which = f" of the {chosen} split" if len(dataset.splits) > 1 else ""
    print(printable("\n".join([*describe_reading(labelled), f"{len(records)} images{which}."])))
    if parts := [record for record in records if record.region]:
        print(printable(f"Of {parts[0].path.name}, only the part {parts[0].region} is scored."))
    if chosen != "train" and len(labelled.splits.get(chosen, labelled.records)) > len(records):
        print("The images that the model was trained on are left out.")
    elif engine and engine.contract.card.trained_on and image_hashes(records) & engine.contract.card.trained_on:
        print("The model was trained on these images, so expect lower figures on others.")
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
        with guards[json.parent].writing(json) as draft:
            write_json(draft, scores)
    if page:
        title = f"{Path(model).name} on {data_name([path.absolute().name for path in data])}" + (
            f", {chosen} split" if which else ""
        )
        with guards[page.parent].writing(page) as draft:
            write_page(draft, title, detections, scores)
        print(f"\nReport: {page}")


def _chosen_split(split: str | None, labelled: Any, unseen: Any, data: str) -> str:
    """Gives the split to score. `labelled` is the data as it was read, and `unseen` what is fit to score on."""
    chosen = split or next((each for each in ("val", "test") if each in unseen.splits | labelled.splits), "train")
    if chosen in labelled.splits and chosen not in unseen.splits:
        raise ZooError(f"{data}: the model was trained on every image of the {chosen} split, so its AP would mislead.")
    if split and len(unseen.splits) == len(labelled.splits) == 1:
        raise ZooError(f"{data}: is not divided into splits. Leave out --split.")
    if chosen not in unseen.splits:
        raise ZooError(f"{data}: has no {split} split, only {', '.join(unseen.splits)}.")
    return chosen
