"""Optimiser steps, and the state that they leave."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import ZooError
from ..inference.devices import mixed_precision
from ..nn.loss_options import LossOptions
from ..nn.rcnn import RCNN
from ..registry.settings import TransformSettings
from .frozen_parts import frozen_parts
from .processes import Processes
from .recipe import Recipe
from .samples import Sample, Target

MAX_SKIPPED = 25  # steps in a row with no finite gradient
WEIGHT_DECAY = 0.05
GRADIENT_NORM = 5.0
USUAL_STD = 0.2  # or more, as image_std
CLASS_LAYERS = ("cls_score", "mask_fcn_logits", "kps_score_lowres")
# Under `losses: fit`, boxes and scores count double, since all else is measured on what they find.
FIT_WEIGHTS = {"loss_mask": 0.5, "loss_keypoint": 0.25}


class Loss(nn.Module):
    """From a batch to the one number that a recipe minimises."""

    def __init__(self, model: RCNN, recipe: Recipe) -> None:
        super().__init__()
        self.model = model
        fits = recipe.losses == "fit"
        self.weights = FIT_WEIGHTS if fits else {}
        self.loss_options = LossOptions(
            scores_fit=fits,
            box_smoothing=0 if fits else LossOptions.box_smoothing,
            keypoint_sigma=1 if fits else 0,
            favours_rare=fits,
            head_regions=recipe.head_regions or None,
            resizes=False,
        )

    def forward(self, images: list[Tensor], targets: list[Target]) -> Tensor:
        losses = self.model._losses(images, targets, self.loss_options)
        return torch.stack([self.weights.get(name, 1) * loss for name, loss in losses.items()]).sum()


class Trainer:
    def __init__(self, model: RCNN, recipe: Recipe, processes: Processes, frozen: Sequence[str] | None = None) -> None:
        """Prepares a model. `frozen` names the parameters and norms that stay as they are, in a resumed run."""
        first_layer = _first_layers_weight(model)
        transform = model._card.spec.transform
        if frozen is None:  # the filters for further bands start at zero, and must learn whatever else is frozen
            frozen = [key for key in frozen_parts(model, recipe) if key != first_layer or not _is_widened(transform)]
        self.frozen = list(frozen)
        for key, value in model.named_parameters():
            value.requires_grad_(key not in self.frozen)
        self.recipe = recipe
        self.processes = processes
        self.step = 0
        self.skipped = 0  # steps in a row
        self.rate = 0.0  # of the last step
        self.model = model.to(processes.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.average = copy.deepcopy(self.model).eval()
        self.half = mixed_precision(processes.device)
        self.scaler = torch.amp.GradScaler(processes.device.type, enabled=self.half == torch.float16)
        self.learner: nn.Module = Loss(self.model, recipe)
        if processes.count > 1:
            self.learner = nn.parallel.DistributedDataParallel(self.learner)
        self.trained = {key: value for key, value in self.model.named_parameters() if value.requires_grad}
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for key, value in self.trained.items():
            share = _first_layers_share(transform, recipe) if key == first_layer else _share_of_rate(key, recipe)
            groups.setdefault((share, WEIGHT_DECAY if value.ndim > 1 else 0.0), []).append(value)
        self.optimiser = torch.optim.AdamW(
            [{"params": values, "share": share, "weight_decay": decay} for (share, decay), values in groups.items()],
            fused=True,
        )
        for key, module in self.model.named_modules():
            if key in self.frozen:
                module.eval()

    def autocast(self) -> AbstractContextManager:
        return torch.autocast(self.processes.device.type, self.half, enabled=self.half is not None)

    def loss(self, learner: nn.Module, batch: Sequence[Sample]) -> Tensor:
        device = self.processes.device
        targets = [{key: value.to(device) for key, value in target.items()} for _, target in batch]
        with self.autocast():
            return learner([image.to(device) for image, _ in batch], targets)

    def advance(self, samples: Sequence[Sample], seconds: float = 0.0) -> float | None:
        """Takes one step and gives its loss. If the gradient is not finite, it changes no weight and gives None.

        `seconds` is how long the run has taken so far.
        """
        # With a seed for each step, a resumed run needs no generator's state.
        torch.manual_seed(
            np.random.SeedSequence([self.recipe.seed, self.step, self.processes.rank]).generate_state(1)[0]
        )
        self.rate = self.recipe.rate(self.step, seconds)
        for group in self.optimiser.param_groups:
            group["lr"] = self.rate * group["share"]
        self.optimiser.zero_grad()
        loss = self._add_gradients(samples)
        self.scaler.unscale_(self.optimiser)
        finite = bool(nn.utils.clip_grad_norm_(self.trained.values(), GRADIENT_NORM).isfinite())
        if finite:
            self.scaler.step(self.optimiser)
            torch._foreach_lerp_(_floats(self.average), _floats(self.model), self.recipe.averaging(self.step))
        else:  # the forward pass may have left NaN in a batch norm's statistics
            for own, averaged in zip(self.model.buffers(), self.average.buffers(), strict=True):
                own.copy_(averaged)
        self.scaler.update()
        self.step += 1
        self.skipped = 0 if finite else self.skipped + 1
        if self.skipped >= MAX_SKIPPED:
            raise ZooError(f"The training diverged: {MAX_SKIPPED} steps in a row gave NaN. Try a lower --lr.")
        return loss.item() if finite else None

    def _add_gradients(self, samples: Sequence[Sample]) -> Tensor:
        """Adds up the gradients batch by batch. Processes exchange them only after the last."""
        starts = range(0, len(samples), self.recipe.batch_size)
        losses = []
        for start in starts:
            waiting: AbstractContextManager = nullcontext()
            if isinstance(self.learner, nn.parallel.DistributedDataParallel) and start != starts[-1]:
                waiting = self.learner.no_sync()
            with waiting:
                loss = self.loss(self.learner, samples[start : start + self.recipe.batch_size]) / len(starts)
                self.scaler.scale(loss).backward()
            losses.append(loss.detach())
        return torch.stack(losses).sum()

    def state(self) -> dict[str, Tensor]:
        state = {f"model/{key}": value for key, value in self.model.state_dict().items()}
        state |= {f"average/{key}": value for key, value in self.average.state_dict().items()}
        for key, value in self.trained.items():
            state |= {f"{name}/{key}": moment for name, moment in self.optimiser.state.get(value, {}).items()}
        state |= {f"scaler/{key}": torch.tensor(value) for key, value in self.scaler.state_dict().items()}
        return state | {"steps": torch.tensor(self.step)}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        def part(name: str) -> dict[str, Tensor]:
            return {key.partition("/")[2]: value for key, value in state.items() if key.startswith(f"{name}/")}

        self.model.load_state_dict(part("model"))
        self.average.load_state_dict(part("average"))
        for key, step in part("step").items():
            value = self.trained[key]  # the fused optimiser needs moments in their weight's memory layout
            moments = {
                name: torch.empty_like(value).copy_(state[f"{name}/{key}"]) for name in ("exp_avg", "exp_avg_sq")
            }
            self.optimiser.state[value] = moments | {"step": step.to(value.device, copy=True)}
        if scaler := part("scaler"):
            self.scaler.load_state_dict({key: value.item() for key, value in scaler.items()})
        self.step = int(state["steps"])


def _share_of_rate(key: str, recipe: Recipe) -> float:
    if "backbone.body." in key:
        return recipe.trunk_lr
    return recipe.predictor_lr if key.split(".")[-2] in CLASS_LAYERS else 1.0


def _first_layers_weight(model: RCNN) -> str | None:
    return next((key for key, value in model.named_parameters() if value.ndim == 4 and "backbone.body." in key), None)


def _is_widened(transform: TransformSettings) -> bool:
    return len(transform.band_ranges) > 3


def _first_layers_share(transform: TransformSettings, recipe: Recipe) -> float:
    """Adam's steps do not shrink with the weights, which are tiny for an unscaled input, such as detectron2's."""
    scale = min(1, max(transform.image_std) / USUAL_STD)
    return scale * (recipe.predictor_lr if _is_widened(transform) else recipe.trunk_lr)


def _floats(model: nn.Module) -> list[Tensor]:
    return [value for value in model.state_dict().values() if value.is_floating_point()]
