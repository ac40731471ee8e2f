"""Optimiser steps, and saving and restoring their state."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from ..checkpoints.rotated_start import RPN_REGRESSION
from ..errors import ZooError
from ..inference.devices import mixed_precision
from ..nn.loss_options import LossOptions
from ..nn.rcnn import RCNN
from ..registry.settings import TransformSettings
from ..registry.spec import Spec
from .autocasting import autocast
from .frozen_parts import frozen_parts
from .processes import Processes
from .recipe import Recipe
from .samples import Sample, Target

MAX_SKIPPED = 25  # steps in a row with no finite gradient
WEIGHT_DECAY = 0.05
MAX_GRADIENT_NORM = 5.0
USUAL_STD = 0.2  # or more, as image_std
PREDICTOR_LAYERS = ("cls_score", "mask_fcn_logits", "kps_score_lowres", "coarse_logits", "point_logits")
# Under `losses: fit`, boxes and scores count double, since all else is measured on what they detect.
FIT_WEIGHTS = {"loss_mask": 0.5, "loss_mask_point": 0.5, "loss_keypoint": 0.25}
# Jittered copies multiply the positives, and with them the box loss, which would then drown the others.
ROTATED_FIT_WEIGHTS = {"loss_box_reg": 0.4}


class Loss(nn.Module):
    """The weighted sum of a model's losses on a batch, as the recipe defines them."""

    def __init__(self, model: RCNN, recipe: Recipe) -> None:
        super().__init__()
        self.model = model
        is_fit = recipe.losses == "fit"
        is_rotated = model._metadata.spec.geometry.is_rotated
        self.weights = (ROTATED_FIT_WEIGHTS if is_rotated else FIT_WEIGHTS) if is_fit else {}
        self.loss_options = LossOptions(
            iou_aware_scores=is_fit,
            box_loss_beta=0 if is_fit else LossOptions.box_loss_beta,
            keypoint_sigma=1 if is_fit else 0,
            balance_classes=is_fit,
            jitters_rotated_boxes=is_fit and is_rotated,
            head_regions=recipe.head_regions or None,
            resizes=False,
        )

    def forward(self, images: list[Tensor], targets: list[Target]) -> Tensor:
        losses = self.model._losses(images, targets, self.loss_options)
        weights = [self.weights.get(name.rstrip("_0123456789"), 1) for name in losses]  # alike in a cascade's stages
        return torch.stack([weight * loss for weight, loss in zip(weights, losses.values(), strict=True)]).sum()


class Trainer:
    """A model, the moving average of its weights, and its optimiser."""

    def __init__(self, model: RCNN, recipe: Recipe, processes: Processes, frozen: Sequence[str] | None = None) -> None:
        """Prepare a model for training. A resumed run passes the keys of its `frozen` parameters and norms."""
        first_conv = _first_conv_key(model)
        spec = model._metadata.spec
        transform = spec.transform
        if frozen is None:
            frozen = frozen_parts(model, recipe)
            if _has_extra_bands(transform):  # their filters start at zero, and must learn whatever else is frozen
                frozen = [key for key in frozen if key != first_conv]
        self.frozen = list(frozen)
        for key, parameter in model.named_parameters():
            parameter.requires_grad_(key not in self.frozen)
        self.recipe = recipe
        self.processes = processes
        self.step = 0
        self.skipped = 0  # steps in a row
        self.lr = 0.0  # of the last step
        self.model = model.to(processes.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.average = copy.deepcopy(self.model).eval()
        self.half_dtype = mixed_precision(processes.device)
        self.scaler = torch.amp.GradScaler(processes.device.type, enabled=self.half_dtype == torch.float16)
        self.loss_module: nn.Module = Loss(self.model, recipe)
        if processes.count > 1:
            self.loss_module = nn.parallel.DistributedDataParallel(self.loss_module)
        self.trainable = {key: parameter for key, parameter in self.model.named_parameters() if parameter.requires_grad}
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for key, parameter in self.trainable.items():
            lr_factor = _first_conv_lr_factor(transform, recipe) if key == first_conv else _lr_factor(key, spec, recipe)
            weight_decay = WEIGHT_DECAY if parameter.ndim > 1 else 0.0
            groups.setdefault((lr_factor, weight_decay), []).append(parameter)
        # "share" is our own key: `advance` multiplies the scheduled learning rate by it.
        param_groups = [
            {"params": parameters, "share": lr_factor, "weight_decay": weight_decay}
            for (lr_factor, weight_decay), parameters in groups.items()
        ]
        self.optimiser = torch.optim.AdamW(param_groups, fused=True)
        for key, module in self.model.named_modules():
            if key in self.frozen:
                module.eval()

    def autocast(self) -> AbstractContextManager:
        return autocast(self.model, self.processes.device, self.half_dtype)

    def loss(self, loss_module: nn.Module, batch: Sequence[Sample]) -> Tensor:
        device = self.processes.device
        targets = [{key: value.to(device) for key, value in target.items()} for _, target in batch]
        with self.autocast():
            return loss_module([image.to(device) for image, _ in batch], targets)

    def advance(self, samples: Sequence[Sample], seconds: float = 0.0) -> float | None:
        """Take one optimiser step and return its loss. If the gradient is not finite, skip it and return None.

        `seconds` is how long the run has taken so far.
        """
        # With a seed for each step, a resumed run needs no generator's state.
        seeds = np.random.SeedSequence([self.recipe.seed, self.step, self.processes.rank])
        torch.manual_seed(seeds.generate_state(1)[0])
        self.lr = self.recipe.rate(self.step, seconds)
        for group in self.optimiser.param_groups:
            group["lr"] = self.lr * group["share"]
        self.optimiser.zero_grad()
        loss = self._add_gradients(samples)
        self.scaler.unscale_(self.optimiser)
        gradient_norm = nn.utils.clip_grad_norm_(self.trainable.values(), MAX_GRADIENT_NORM)
        is_finite = bool(gradient_norm.isfinite())
        if is_finite:
            self.scaler.step(self.optimiser)
            ema_weight = self.recipe.ema_weight(self.step)
            torch._foreach_lerp_(_float_state(self.average), _float_state(self.model), ema_weight)
        else:  # the forward pass may have left NaN in a batch norm's statistics
            for buffer, averaged in zip(self.model.buffers(), self.average.buffers(), strict=True):
                buffer.copy_(averaged)
        self.scaler.update()
        self.step += 1
        self.skipped = 0 if is_finite else self.skipped + 1
        if self.skipped >= MAX_SKIPPED:
            raise ZooError(
                f"The training diverged: {MAX_SKIPPED} steps in a row gave NaN. Try a lower --lr (lr= in Python)."
            )
        return loss.item() if is_finite else None

    def _add_gradients(self, samples: Sequence[Sample]) -> Tensor:
        """Accumulate gradients batch by batch, and return the mean loss. Processes synchronise only after the last."""
        starts = range(0, len(samples), self.recipe.batch_size)
        losses = []
        for start in starts:
            sync_context: AbstractContextManager = nullcontext()
            if isinstance(self.loss_module, nn.parallel.DistributedDataParallel) and start != starts[-1]:
                sync_context = self.loss_module.no_sync()
            batch = samples[start : start + self.recipe.batch_size]
            with sync_context:
                loss = self.loss(self.loss_module, batch) / len(starts)
                self.scaler.scale(loss).backward()
            losses.append(loss.detach())
        return torch.stack(losses).sum()

    def state(self) -> dict[str, Tensor]:
        """Return the tensors that `restore` needs, as one flat dict."""
        state = {f"model/{key}": value for key, value in self.model.state_dict().items()}
        state |= {f"average/{key}": value for key, value in self.average.state_dict().items()}
        for key, value in self.trainable.items():
            moments = self.optimiser.state.get(value, {})
            state |= {f"{name}/{key}": moment for name, moment in moments.items()}
        state |= {f"scaler/{key}": torch.tensor(value) for key, value in self.scaler.state_dict().items()}
        return state | {"steps": torch.tensor(self.step)}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        def part(name: str) -> dict[str, Tensor]:
            prefix = f"{name}/"
            return {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}

        self.model.load_state_dict(part("model"))
        self.average.load_state_dict(part("average"))
        for key, step in part("step").items():  # AdamW's count for each parameter, unlike the run's "steps"
            value = self.trainable[key]  # the fused optimiser needs moments in their weight's memory layout
            moments = {
                name: torch.empty_like(value).copy_(state[f"{name}/{key}"]) for name in ("exp_avg", "exp_avg_sq")
            }
            self.optimiser.state[value] = moments | {"step": step.to(value.device, copy=True)}
        if scaler := part("scaler"):
            self.scaler.load_state_dict({key: value.item() for key, value in scaler.items()})
        self.step = int(state["steps"])


def _lr_factor(key: str, spec: Spec, recipe: Recipe) -> float:
    if "backbone.body." in key:
        return recipe.trunk_lr
    if spec.geometry.has_rotated_proposals and key.startswith(RPN_REGRESSION):  # its angles start from nothing
        return recipe.predictor_lr
    return recipe.predictor_lr if key.split(".")[-2] in PREDICTOR_LAYERS else 1.0


def _first_conv_key(model: RCNN) -> str | None:
    for key, parameter in model.named_parameters():
        if parameter.ndim == 4 and "backbone.body." in key:
            return key
    return None


def _has_extra_bands(transform: TransformSettings) -> bool:
    return len(transform.band_ranges) > 3


def _first_conv_lr_factor(transform: TransformSettings, recipe: Recipe) -> float:
    """Return the first convolution's factor on the learning rate.

    Adam's steps do not shrink with the weights, which are tiny for an unscaled input, such as detectron2's.
    """
    scale = min(1, max(transform.image_std) / USUAL_STD)
    return scale * (recipe.predictor_lr if _has_extra_bands(transform) else recipe.trunk_lr)


def _float_state(model: nn.Module) -> list[Tensor]:
    return [value for value in model.state_dict().values() if value.is_floating_point()]
