"""`rcnn-zoo train`."""

import sys
from typing import Any

from ..errors import require
from .options import Config, Data, Images, LabelFile, Output, Settings, Val, Weights, overrides


def train(
    model: str,
    /,
    *,
    data: Data,
    output: Output,
    val: Val = None,
    images: Images = None,
    weights: Weights = "default",
    config: Config = None,
    labels: LabelFile = None,
    settings: Settings = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    seed: int | None = None,
    device: str = "auto",
    resume: bool = False,
) -> None:
    """Fine-tune a model on your own pictures, and export the best epoch.

    Parameters
    ----------
    output
        The run's folder.
    epochs
        By default from 7 to 60: more for a smaller data set.
    batch_size
        Pictures per step and process; by default 2.
    lr
        AdamW's highest rate. By default it follows the model's width and the batch size.
    device
        auto, cpu, cuda, cuda:N or mps.
    resume
        Go on exactly where the run in this folder stopped.
    """
    require("Training", "torch", "torch", "torchvision")
    from ..training.run import train

    recipe: dict[str, Any] = {"epochs": epochs, "batch_size": batch_size, "lr": lr, "seed": seed}
    recipe |= overrides(weights, settings, config, labels)
    try:
        train(model, data, output, val=val, images=images, device=device, resume=resume, **recipe)
    except KeyboardInterrupt:
        print("\nStopped. The same command with --resume goes on from the last saved step.", file=sys.stderr)
        raise
