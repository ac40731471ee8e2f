"""`rcnn-zoo train`."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from ..errors import require
from .options import (
    DATA,
    DEFAULT_MODEL_OPTIONS,
    LEARNING,
    RUNTIME,
    SCHEDULE,
    Data,
    DataFormat,
    Images,
    ModelOptions,
    Output,
    Overwrite,
    Val,
)


def train(
    model: str,
    /,
    *,
    data: Annotated[Data, DATA],
    output: Output,
    name: str | None = None,
    recipe: Path | None = None,
    resume: bool = False,
    overwrite: Overwrite = False,
    tensorboard: bool = False,
    val: Annotated[Val, DATA] = None,
    images: Annotated[Images, DATA] = None,
    data_format: Annotated[DataFormat, DATA] = None,
    epochs: Annotated[int | None, SCHEDULE] = None,
    time: Annotated[str | None, SCHEDULE] = None,
    patience: Annotated[int | None, SCHEDULE] = None,
    batch_size: Annotated[int | None, SCHEDULE] = None,
    accumulate: Annotated[int | None, SCHEDULE] = None,
    lr: Annotated[float | None, SCHEDULE] = None,
    seed: Annotated[int | None, SCHEDULE] = None,
    augment: Annotated[Literal["photos", "aerial", "none"] | None, LEARNING] = None,
    freeze: Annotated[list[str] | None, LEARNING] = None,
    bands: Annotated[str | None, LEARNING] = None,
    tile: Annotated[int | None, LEARNING] = None,
    model_options: ModelOptions = DEFAULT_MODEL_OPTIONS,
    device: Annotated[str, RUNTIME] = "auto",
    workers: Annotated[int | None, RUNTIME] = None,
) -> None:
    """Fine-tune a model on your own dataset, and export the best epoch.

    Parameters
    ----------
    model
        The model to start from: a name from `rcnn-zoo list`, a run's folder, a checkpoint, a YAML file or hf://owner/repo.
    output
        The folder for the run's checkpoints, exports and report. It then works as a MODEL.
    name
        The model's name, which its files store and `publish` names them by. By default the output folder's.
    recipe
        A YAML file of training options. Those on the command line take precedence.
    resume
        Continue an interrupted run in the output folder, exactly where it stopped.
    tensorboard
        Write each epoch's metrics to the output folder, for TensorBoard.
    epochs
        The number of epochs. By default from 7 to 60: the smaller the dataset, the more.
    time
        Fit the schedule into this time, such as 10m or 1h30m. The final export takes extra time.
    patience
        Stop early after this many epochs without a better AP.
    batch_size
        Images per batch, in each process. By default 2, or 1 for a small dataset.
    accumulate
        Accumulate gradients over this many batches for each optimiser step.
    lr
        AdamW's peak learning rate. By default it depends on the model's width and the batch size.
    seed
        The random seed for shuffling and augmentation. By default 0.
    augment
        The set of augmentations. aerial adds vertical flips and quarter turns, which also suit microscope images.
    freeze
        A part not to train: trunk (the backbone), pyramid, rpn, box, mask, keypoint, or a module's key. Repeatable.
    bands
        The image bands to use, such as 4,1,2. By default all. rgb reads each image as an image viewer shows it.
    tile
        Train on full-resolution crops of this size in pixels. The model then predicts in tiles of that size.
    device
        The device to train on: auto, cpu, cuda, cuda:N or mps.
    workers
        The number of data-loading processes. By default none on a CPU, and up to 8 with a GPU.
    """
    require("Training", "torch", "torch", "torchvision")
    from ..training.run import train

    keywords: dict[str, Any] = {
        "epochs": epochs,
        "batch_size": batch_size,
        "lr": lr,
        "seed": seed,
        "recipe": recipe,
        "time": time,
        "patience": patience,
        "augment": augment,
        "freeze": freeze,
        "tile": tile,
        "bands": bands,
        "accumulate": accumulate,
        "workers": workers,
        "tensorboard": tensorboard,
    }
    keywords |= model_options.keywords()
    try:
        train(
            model,
            data,
            output,
            name=name,
            val=val,
            images=images,
            data_format=data_format,
            device=device,
            resume=resume,
            overwrite=overwrite,
            **keywords,
        )
    except KeyboardInterrupt:
        print("\nStopped. Add --resume to the command to continue from the last saved step.", file=sys.stderr)
        raise
