"""Optimiser steps, and the state that they leave."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

import numpy as np
import torch
from torch import Tensor, nn

from ..build.devices import mixed_precision
from ..errors import ZooError
from .new_labels import has_statistics
from .processes import Processes
from .recipe import GRADIENT_NORM, TRUNK_SHARE, WEIGHT_DECAY, Recipe
from .samples import Sample

MOST_SKIPPED = 25  # steps in a row with no finite gradient
BATCH_FOR_NORMS = 8  # below this, trained batch norms keep their statistics


class Trainer:
    """Trains any module that turns images and targets into a dict of losses."""

    def __init__(
        self, model: nn.Module, recipe: Recipe, processes: Processes, frozen: Sequence[str] | None = None
    ) -> None:
        """`frozen` names the parameters and batch norms that stay as they are. A resumed run passes its own."""
        self.frozen = _frozen_parts(model, recipe) if frozen is None else list(frozen)
        for key, value in model.named_parameters():
            value.requires_grad_(key not in self.frozen)
        self.recipe = recipe
        self.processes = processes
        self.step = 0
        self.skipped = 0  # steps in a row
        self.model = model.to(processes.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.average = copy.deepcopy(self.model).eval()
        self.half = mixed_precision(processes.device)
        self.scaler = torch.amp.GradScaler(processes.device.type, enabled=self.half == torch.float16)
        self.parallel = nn.parallel.DistributedDataParallel(self.model) if processes.count > 1 else self.model
        self.trained = {key: value for key, value in self.model.named_parameters() if value.requires_grad}
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for key, value in self.trained.items():
            share = TRUNK_SHARE if "backbone.body." in key else 1.0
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

    def losses(self, model: nn.Module, batch: Sequence[Sample]) -> dict[str, Tensor]:
        device = self.processes.device
        targets = [{key: value.to(device) for key, value in target.items()} for _, target in batch]
        with self.autocast():
            return model([image.to(device) for image, _ in batch], targets)

    def advance(self, batch: Sequence[Sample]) -> float | None:
        """One step, and its loss. One whose gradient is not finite changes no weight and gives None."""
        # With a seed for each step, a resumed run needs no generator's state.
        torch.manual_seed(
            np.random.SeedSequence([self.recipe.seed, self.step, self.processes.rank]).generate_state(1)[0]
        )
        for group in self.optimiser.param_groups:
            group["lr"] = self.recipe.rate(self.step) * group["share"]
        loss = torch.stack(list(self.losses(self.parallel, batch).values())).sum()
        self.optimiser.zero_grad()
        self.scaler.scale(loss).backward()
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
        if self.skipped >= MOST_SKIPPED:
            raise ZooError(f"The training diverged: {MOST_SKIPPED} steps in a row gave NaN. Try a lower --lr.")
        return loss.item() if finite else None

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


def _frozen_parts(model: nn.Module, recipe: Recipe) -> list[str]:
    norms = {key: module for key, module in model.named_modules() if isinstance(module, nn.BatchNorm2d)}
    trained = [key for key, norm in norms.items() if has_statistics(norm) and recipe.batch_size < BATCH_FOR_NORMS]
    return trained + [key for key, value in model.named_parameters() if not value.requires_grad]


def _floats(model: nn.Module) -> list[Tensor]:
    return [value for value in model.state_dict().values() if value.is_floating_point()]
