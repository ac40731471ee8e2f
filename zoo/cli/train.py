"""`rcnn-zoo train`."""

import sys
from pathlib import Path
from typing import Any, Literal

from ..errors import require
from .options import AS_IT_IS, Data, DataFormat, Images, Model, ModelOptions, Output, Overwrite, Val


def train(
    model: Model,
    /,
    *,
    data: Data,
    output: Output,
    val: Val = None,
    images: Images = None,
    data_format: DataFormat = None,
    model_options: ModelOptions = AS_IT_IS,
    epochs: int | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    seed: int | None = None,
    device: str = "auto",
    resume: bool = False,
    overwrite: Overwrite = False,
    recipe: Path | None = None,
    time: str | None = None,
    patience: int | None = None,
    augment: Literal["photos", "aerial", "none"] | None = None,
    freeze: list[str] | None = None,
    bands: str | None = None,
    tile: int | None = None,
    accumulate: int | None = None,
    workers: int | None = None,
    tensorboard: bool = False,
) -> None:
    """Fine-tune a model on your own images, and export the best epoch.

    Parameters
    ----------
    output
        The run's folder.
    epochs
        By default from 7 to 60: more for a smaller data set.
    batch_size
        Images per step and process; by default 2, or 1 for a small data set.
    lr
        AdamW's highest rate. By default it follows the model's width and the batch size.
    seed
        For the order of the images and their augmentation; by default 0.
    device
        auto, cpu, cuda, cuda:N or mps.
    resume
        Go on exactly where the run in this folder stopped.
    recipe
        A YAML file with any keys of the recipe. The other options take precedence.
    time
        Fit the schedule to this time, such as 10m or 1h30m. The export at the end comes on top.
    patience
        Stop after this many epochs without a better AP.
    augment
        aerial adds vertical flips and quarter turns, which also suit microscope images.
    freeze
        Parts that stay as they are: trunk (the backbone), pyramid, rpn, box, mask, keypoint, or a module's key.
    bands
        The bands to learn from, such as 4,1,2; by default all. rgb reads each image as a viewer shows it.
    tile
        Train on crops of this many pixels at full resolution. The model then predicts in such tiles.
    accumulate
        Batches for each step of the optimiser.
    workers
        Processes that prepare the samples. By default none on a CPU, and up to 8 for a GPU.
    tensorboard
        Log each epoch's figures to the run's folder.
    """
    require("Training", "torch", "torch", "torchvision")
    from ..training.run import train

    keywords: dict[str, Any] = {"epochs": epochs, "batch_size": batch_size, "lr": lr, "seed": seed, "recipe": recipe}
    keywords |= {"time": time, "patience": patience, "augment": augment, "freeze": freeze, "tile": tile}
    keywords |= {"bands": bands, "accumulate": accumulate, "workers": workers, "tensorboard": tensorboard}
    keywords |= model_options.keywords()
    try:
        train(
            model,
            data,
            output,
            val=val,
            images=images,
            data_format=data_format,
            device=device,
            resume=resume,
            overwrite=overwrite,
            **keywords,
        )
    except KeyboardInterrupt:
        print("\nStopped. The same command with --resume goes on from the last saved step.", file=sys.stderr)
        raise
