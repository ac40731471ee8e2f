"""`rcnn-zoo eval`."""

from pathlib import Path
from typing import Annotated, Literal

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
    models: list[str],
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
    """Measure COCO AP on a dataset, and recommend a score threshold, or compare models.

    Parameters
    ----------
    models
        Each a name, a run's folder, a checkpoint, an exported file, hf://owner/repo, or a COCO results file (.json).
    split
        The split to evaluate, if the dataset has several. By default val, or else test.
    json
        Write the scores to this JSON file.
    report
        Write report.html, which shows the model's mistakes, to this folder. Several models get numbered subfolders.
    """
    from ..evaluating import evaluate

    scores = evaluate(
        models if len(models) > 1 else models[0],
        data,
        split=split,
        images=images,
        data_format=data_format,
        tile=tile,
        json=json,
        report=report,
        overwrite=overwrite,
        **run_options.keywords(),
        **model_options.keywords(),
    )
    print(scores)
