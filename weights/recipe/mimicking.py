"""Teaching a backbone and its pyramid to produce a teacher's feature maps (Li et al., 2017)."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.files import atomic
from zoo.inference.devices import mixed_precision
from zoo.nn.folding import fold_norms
from zoo.nn.rcnn import RCNN
from zoo.training.autocasting import autocast
from zoo.training.samples import Key, Sample, Samples

CPU = torch.device("cpu")
BATCH_SIZE = 6
BODY_LR = 8e-4  # low, so that it keeps what it learnt on ImageNet
PYRAMID_LR = 2e-3
OBJECT_WEIGHT = 4  # of a cell in a box, against 1 for the background
SAVE_EVERY = 50  # steps


def mimic(student: RCNN, teacher: RCNN, samples: Samples, steps: int, state_file: Path) -> None:
    """Train the student's backbone and pyramid, or go on from `state_file`. The teacher must have the same levels."""
    network = student.backbone.train().to(memory_format=torch.channels_last)
    target_network = copy.deepcopy(teacher.backbone).to(memory_format=torch.channels_last)
    fold_norms(target_network)
    target_network.requires_grad_(False)
    optimiser = torch.optim.AdamW([{"params": part.parameters()} for part in (network.body, network.fpn)], fused=True)
    rates = [BODY_LR, PYRAMID_LR]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rates, steps, pct_start=0.1, final_div_factor=1)
    parts: dict[str, Any] = {"network": network, "optimiser": optimiser, "schedule": schedule}
    if state_file.exists():
        for name, state in torch.load(state_file, weights_only=True).items():
            parts[name].load_state_dict(state)

    for step in range(schedule.last_epoch, steps):
        indices = np.random.default_rng(step).integers(len(samples.records), size=BATCH_SIZE)
        batch = [samples[Key(index, (step, position))] for position, index in enumerate(indices.tolist())]
        _, images, _ = student._batch([image for image, _ in batch], resizes=False)
        with autocast(network, CPU, mixed_precision(CPU)):
            levels = zip(network(images).values(), target_network(images).values(), strict=True)
        errors = [_error(maps.float(), targets.float(), batch, images.size(-1)) for maps, targets in levels]
        loss = torch.stack(errors).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if (step + 1) % SAVE_EVERY == 0 or step + 1 == steps:
            with atomic(state_file) as draft:
                torch.save({name: part.state_dict() for name, part in parts.items()}, draft)
            print(f"Step {step + 1} of {steps}: {loss.item():.3f} of the teacher's variance is missed.", flush=True)
    network.eval()


def _error(maps: Tensor, targets: Tensor, batch: list[Sample], image_width: int) -> Tensor:
    """Return the mean squared error of one level [B, C, H, W], as a share of the targets' variance."""
    weights = torch.ones_like(maps[:, 0])
    stride = image_width / maps.size(-1)
    for image_weights, (_, target) in zip(weights, batch, strict=True):
        for x1, y1, x2, y2 in (target["boxes"] / stride).round().int().tolist():
            image_weights[y1 : y2 + 1, x1 : x2 + 1] = OBJECT_WEIGHT
    errors = (maps - targets).square().mean(1)
    return (errors * weights).sum() / weights.sum() / targets.var((0, 2, 3)).mean()
