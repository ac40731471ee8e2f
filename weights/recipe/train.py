"""Trains the bundled weights: one trunk and all three heads together. weights/README.md tells how to run it."""

import math
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import cyclopts
import objective
import safetensors.torch
import torch
from bank import Bank
from mosaics import Batch, Mosaics
from torch import Tensor, nn

import zoo
from zoo.build.devices import choose_device
from zoo.build.loading import as_tensors, load_tensors
from zoo.data import Record, load_dataset
from zoo.errors import ZooError
from zoo.files import write_bytes
from zoo.formats.checkpoint_files import read_checkpoint_file
from zoo.training.processes import Processes
from zoo.training.recipe import TRUNK_SHARE, Recipe
from zoo.training.trainer import Trainer

RESULT, STATE = "resnet18_fpn_lite.safetensors", "resume.safetensors"
PICTURES = Path(__file__).with_name("pictures.txt")
BATCH_SIZE, RATE = 6, 3.54e-4  # the rate follows the root of the batch
TRUNK_FACTOR = 3.0  # its weights are several times as large as the heads'
GENTLE_FROM = 0.85  # of the run
REPORT_EVERY, SAVES = 100, 6
SETTINGS = {
    "backbone_norm": "batch",
    "trainable_backbone_layers": 6,
    "rpn_pre_nms_top_n_train": 400,
    "rpn_post_nms_top_n_train": 400,
}


class AllHeads(nn.Module):
    """The lite model with both heads, from a batch to its losses."""

    def __init__(self, start: Path) -> None:
        super().__init__()
        self.model = zoo.create_model("maskkeypointrcnn_resnet18_fpn_lite", None, **SETTINGS)
        load_tensors(self.model, read_checkpoint_file(start).tensors, start)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        images = self.model.transform(batch.images, batch.images.size(3)).contiguous(memory_format=torch.channels_last)
        return objective.losses(self.model, self.model.backbone(images), batch)

    def file(self) -> bytes:
        state = {key: value.cpu().contiguous() for key, value in self.model.state_dict().items()}
        return safetensors.torch.save({k: v.half() if v.ndim > 1 else v for k, v in state.items() if v.ndim})


class MosaicTrainer(Trainer):
    """Draws each batch inside the step, whose seed makes a resumed run see the same ones."""

    def __init__(self, model: AllHeads, mosaics: Mosaics, steps: int) -> None:
        rate = RATE * (mosaics.size / BATCH_SIZE) ** 0.5
        super().__init__(model, Recipe(1, mosaics.size, rate, 0, 1, steps * mosaics.size), Processes(mosaics.device))
        self.mosaics, self.latest = mosaics, dict[str, Tensor]()
        for group in self.optimiser.param_groups:
            if group["share"] == TRUNK_SHARE:
                group["share"] = TRUNK_FACTOR

    def losses(self, model: nn.Module, batch: object) -> dict[str, Tensor]:
        drawn = self.mosaics.draw(gentle=self.step >= GENTLE_FROM * self.recipe.steps)
        with self.autocast():
            self.latest = model(drawn)
        return self.latest


def main(
    *labels: Path,
    start: Path,
    output: Path,
    pictures: Path = PICTURES,
    steps: int = 2400,
    batch_size: int = BATCH_SIZE,
    side: int = 448,
    device: str = "auto",
) -> None:
    """Train on COCO person keypoint files. The same command resumes a run that was stopped.

    Parameters
    ----------
    start
        The weights to go on from, with all three heads.
    pictures
        The ids of the pictures to use, one to a line.
    side
        Of a canvas, in pixels: a multiple of 32.
    """
    records, flip = _listed(labels, pictures)
    print(f"{len(records)} pictures, {sum(len(record.boxes) for record in records)} people.", flush=True)
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    model = AllHeads(start)
    trainer = MosaicTrainer(model, Mosaics(Bank(records, choose_device(device)), flip, batch_size, side), steps)
    if (output / STATE).exists():
        trainer.restore(as_tensors(read_checkpoint_file(output / STATE).tensors))
    began = time.monotonic()
    while trainer.step < steps:
        trainer.advance([])
        if trainer.step % REPORT_EVERY == 0 or trainer.step == steps:
            losses = ", ".join(f"{name} {loss.item():.3f}" for name, loss in trainer.latest.items())
            print(f"Step {trainer.step}, {time.monotonic() - began:.0f} s: {losses}", flush=True)
        if trainer.step % math.ceil(steps / SAVES) == 0 or trainer.step == steps:
            state = {key: value.cpu().contiguous() for key, value in trainer.state().items()}
            assert isinstance(trainer.average, AllHeads)
            write_bytes(output / RESULT, trainer.average.file())
            write_bytes(output / STATE, safetensors.torch.save(state))


def _listed(labels: Sequence[Path], pictures: Path) -> tuple[list[Record], tuple[int, ...]]:
    """The listed pictures' records, and the joints' order in a mirror."""
    wanted, found, flip = pictures.read_text().split(), dict[str, Record](), None
    for path in labels:
        dataset = load_dataset(path)
        if dataset.labels.names[1:] != ("person",) or dataset.num_keypoints != 17 or not dataset.flip:
            raise ZooError(f"{path}: holds other labels than people with COCO's 17 joints.")
        found |= {str(record.image_id): record for record in dataset.records}
        flip = dataset.flip
    if missing := [each for each in wanted if each not in found]:
        raise ZooError(f"{pictures}: the labels lack {len(missing)} of these pictures, such as {missing[0]}.")
    if not wanted or flip is None:
        raise ZooError(f"{pictures}: lists no picture.")
    return [found[each] for each in wanted], flip


if __name__ == "__main__":
    try:
        cyclopts.run(main)
    except (ZooError, OSError) as error:
        sys.exit(str(error))
