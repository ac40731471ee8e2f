"""The numbers that decide a run, and its schedule."""

import math
import re
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any, Literal

from ..errors import ZooError, unknown

WARM_UP_SHARE = 0.05  # of the run
MAX_WARM_UP = 1000  # steps
FINAL_SHARE = 0.02  # of the highest rate
FIRST_KEYS = ("epochs", "batch_size", "lr", "seed", "processes", "pictures")  # all that format version 1 stores
OF_THE_RUN = ("processes", "pictures")
UNITS = {"h": 3600, "m": 60, "s": 1}


def between(lowest: float, highest: float, default: Any = 0) -> Any:
    return field(default=default, metadata={"range": (lowest, highest)})


@dataclass(frozen=True)
class Recipe:
    """docs/training.md explains each key, and choices.py has the defaults of a new run.

    The defaults here are what runs of format version 1 did, so they must never change. 0 switches a key off.
    """

    epochs: int = between(0, 10**6)
    batch_size: int = between(1, 10**4, 2)  # for each process
    lr: float = between(1e-12, 0.999, 1e-4)
    seed: int = between(0, 2**63 - 1)
    processes: int = between(1, 10**6, 1)
    pictures: int = between(1, 10**12, 1)  # samples in an epoch

    time: float = between(0, 10**9)  # seconds
    patience: int = between(0, 10**6)
    accumulate: int = between(1, 10**4, 1)
    workers: int = between(-1, 1000, -1)  # -1 follows the device
    trunk_lr: float = between(0, 100, 0.5)  # a factor
    predictor_lr: float = between(0, 100, 1.0)  # a factor, for the layers that learn the classes and keypoints
    freeze: tuple[str, ...] = ()
    val_pictures: int = between(0, 10**9)
    losses: Literal["fit", "torchvision"] = "torchvision"
    head_regions: int = between(0, 10**5)

    tile: int = between(0, 4096)
    crop: int = between(0, 4096)
    start_scale: float = between(0.25, 1, 1.0)
    plain_share: float = between(0, 1)
    flip: bool = True
    vertical_flip: bool = False
    quarter_turns: bool = False
    rotate: float = between(0, 180)
    zoom: float = between(1, 4, 1.35)
    stretch: float = between(1, 2, 1.1)
    colour: float = between(0, 1, 0.2)
    mosaic: float = between(0, 1)
    cover: float = between(0, 1)
    ignore_cut: bool = False

    def __post_init__(self) -> None:
        for key in fields(self):
            object.__setattr__(self, key.name, checked(key.name, getattr(self, key.name)))
        if not self.epochs and not self.time:
            raise ZooError("epochs must be a whole number from 1, unless a time is given.")

    def to_dict(self) -> dict[str, Any]:
        stored = asdict(self) | {"freeze": list(self.freeze)}
        return {key: stored[key] for key in FIRST_KEYS} if self.format_version == 1 else stored

    @cached_property
    def format_version(self) -> int:
        later = [key for key in fields(self) if key.name not in (*FIRST_KEYS, "workers")]
        return 1 if all(getattr(self, key.name) == key.default for key in later) else 2

    @property
    def step_size(self) -> int:
        """The samples that one process takes for one step of the optimiser."""
        return self.batch_size * self.accumulate

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.pictures / (self.step_size * self.processes))

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    def length(self, step: int, seconds: float) -> float:
        """The steps of the whole run: those of its epochs or, if fewer, those that its time allows at this pace."""
        by_time = step * self.time / seconds if self.time and step and seconds else math.inf
        return max(step, min(self.steps or math.inf, by_time))

    def progress(self, step: int, seconds: float = 0.0) -> float:
        """From 0 to 1."""
        return step / self.length(step, seconds)

    def rate(self, step: int, seconds: float = 0.0) -> float:
        """A linear warm-up, then half a cosine."""
        steps = self.length(step, seconds)
        warm_up_steps = max(1, min(WARM_UP_SHARE * steps, MAX_WARM_UP))
        warm = min(1, (step + 1) / warm_up_steps)
        return self.lr * warm * (FINAL_SHARE + (1 - FINAL_SHARE) * (1 + math.cos(math.pi * step / steps)) / 2)

    def averaging(self, step: int) -> float:
        """This step's share in the averaged weights, which so remember about the last tenth of the steps taken."""
        return max(10 / (step + 10), 2e-4)


FIELDS = {key.name: key for key in fields(Recipe)}
KEYS = tuple(key for key in FIELDS if key not in OF_THE_RUN)  # those that users set


def checked(key: str, value: Any) -> Any:
    """The value in the recipe's own form."""
    kind = FIELDS[key].type
    if key == "freeze":
        return _checked_names(value)
    if key == "losses":
        if value not in ("fit", "torchvision"):
            raise unknown("kind of losses", value, ("fit", "torchvision"))
        return value
    if kind is bool:
        if not isinstance(value, bool):
            raise ZooError(f"{key} must be true or false, not {value!r}.")
        return value

    number = _seconds(value) if key == "time" else _number(value)
    lowest, highest = FIELDS[key].metadata["range"]
    if not lowest <= number <= highest or (kind is int and number % 1):
        wanted = "a whole number" if kind is int else "a number"
        raise ZooError(f"{key} must be {wanted} from {lowest:g} to {highest:g}, not {value!r}.")
    if key in ("tile", "crop") and 0 < number < 64:
        raise ZooError(f"{key} is a side in pixels, and must be 64 or more, not {value!r}.")
    return int(number) if kind is int else float(number)


def _checked_names(value: Any) -> tuple[str, ...]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise ZooError(f"freeze must be a list of the model's parts, not {value!r}.")
    return tuple(part.strip() for name in names for part in name.split(","))


def _number(value: Any) -> Any:
    """NaN for anything else. YAML reads 1e-4 as text."""
    if type(value) is int:
        return value
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        return math.nan


def _seconds(value: Any) -> float:
    if not isinstance(value, str):
        return _number(value)
    part = r"(\d+\.?\d*)(h|m|s)(?:in)?"
    text = value.replace(" ", "").lower()
    if not re.fullmatch(f"(?:{part})+", text):
        raise ZooError(f"time needs a unit, as in 90s, 10m or 1h30m, unlike {value!r}.")
    return sum(float(number) * UNITS[unit] for number, unit in re.findall(part, text))
