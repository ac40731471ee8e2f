"""The numbers that decide a run."""

import math
from dataclasses import dataclass
from typing import Any, Self

from ..errors import ZooError
from ..registry.spec import Spec

BATCH_SIZE = 2
PICTURES_SEEN = 1400  # by default, so that a small set gets more epochs
FEWEST_EPOCHS = 7
MOST_EPOCHS = 60
WARM_UP_SHARE = 0.05  # of the steps
LONGEST_WARM_UP = 1000
FINAL_SHARE = 0.02  # of the highest rate
TRUNK_SHARE = 0.5  # of the rate
WEIGHT_DECAY = 0.05
GRADIENT_NORM = 5.0


@dataclass(frozen=True)
class Recipe:
    epochs: int
    batch_size: int  # per process
    lr: float
    seed: int
    processes: int
    pictures: int

    @classmethod
    def choose(cls, given: dict[str, Any], spec: Spec, pictures: int, processes: int) -> Self:
        """The defaults, with what is `given` in their place."""
        epochs = min(max(round(PICTURES_SEEN / pictures), FEWEST_EPOCHS), MOST_EPOCHS)
        settings = {"epochs": epochs, "batch_size": BATCH_SIZE, "seed": 0} | given
        for key, least in (("epochs", 1), ("batch_size", 1), ("seed", 0)):
            if type(settings[key]) is not int or settings[key] < least:
                raise ZooError(f"{key} must be a whole number from {least}, not {settings[key]!r}.")
        # Adam's best rate falls with the layers' width, and rises with the root of the batch.
        settings.setdefault("lr", 0.04 / spec.fpn_channels * math.sqrt(settings["batch_size"] * processes / BATCH_SIZE))
        if not 0 < settings["lr"] < 1:
            raise ZooError(f"lr must be between 0 and 1, not {settings['lr']}.")
        return cls(**settings, processes=processes, pictures=pictures)

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.pictures / (self.batch_size * self.processes))

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    def rate(self, step: int) -> float:
        """A linear warm-up, then half a cosine."""
        warm_up_steps = max(1, min(WARM_UP_SHARE * self.steps, LONGEST_WARM_UP))
        warm = min(1, (step + 1) / warm_up_steps)
        return self.lr * warm * (FINAL_SHARE + (1 - FINAL_SHARE) * (1 + math.cos(math.pi * step / self.steps)) / 2)

    def averaging(self, step: int) -> float:
        """This step's share in the averaged weights, which so remember about the last tenth of the steps taken."""
        return max(10 / (step + 10), 2e-4)
