"""A run's hyperparameters, and its schedule."""

import math
import re
from dataclasses import asdict, dataclass, fields
from typing import Annotated, Any, Literal

from ..data.band_ranges import MAX_BANDS
from ..errors import ZooError
from ..registry.checks import Between, Checked, CountOrZero, Share, checked
from ..registry.settings import Names

WARM_UP_SHARE = 0.05  # of the run
MAX_WARM_UP = 1000  # steps
FINAL_LR_FACTOR = 0.02  # of the highest rate
DERIVED_KEYS = ("processes", "pictures")  # the run sets these, not its user
SECONDS_PER_UNIT = {"h": 3600, "m": 60, "s": 1}
MIN_SIDE = 64  # pixels, of a tile or a crop

PerStep = Annotated[int, Between(1, 10**4)]
Factor = Annotated[float, Between(0, 100)]
Side = Annotated[int, Between(0, 4096)]


@dataclass(frozen=True)
class Recipe(Checked):
    """A run's hyperparameters. The manual explains each key, and defaults.py fits some to the data. 0 means off."""

    epochs: Annotated[int, Between(0, 10**6)] = 0
    batch_size: PerStep = 2  # for each process
    lr: Annotated[float, Between(1e-12, 0.999)] = 1e-4
    seed: Annotated[int, Between(0, 2**63 - 1)] = 0
    processes: Annotated[int, Between(1, 10**6)] = 1
    pictures: Annotated[int, Between(1, 10**12)] = 1  # samples in an epoch
    time: Annotated[float, Between(0, 10**9)] = 0  # seconds
    patience: Annotated[int, Between(0, 10**6)] = 0
    accumulate: PerStep = 1
    workers: Annotated[int, Between(-1, 1000)] = -1  # -1 follows the device
    trunk_lr: Factor = 0.5  # for the backbone
    predictor_lr: Factor = 10  # for the layers that learn the classes and keypoints
    freeze: Names = ()
    val_pictures: Annotated[int, Between(0, 10**9)] = 0
    losses: Literal["fit", "torchvision"] = "fit"
    head_regions: CountOrZero = 24
    bands: str = "all"  # or "rgb", or numbers from 1 with commas between
    tile: Side = 0
    crop: Side = 0
    start_scale: Annotated[float, Between(0.25, 1)] = 1
    plain_share: Share = 0.15
    flip: bool = True
    vertical_flip: bool = False
    quarter_turns: bool = False
    rotate: Annotated[float, Between(0, 180)] = 0
    zoom: Annotated[float, Between(1, 4)] = 1.35
    stretch: Annotated[float, Between(1, 2)] = 1.1
    colour: Share = 0.2
    mosaic: Share = 0
    cover: Share = 0
    ignore_cut: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.epochs and not self.time:
            raise ZooError("epochs must be a whole number from 1, unless a time is given.")

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"freeze": list(self.freeze)}

    @property
    def samples_per_step(self) -> int:
        """The samples that one process uses for one step of the optimiser."""
        return self.batch_size * self.accumulate

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.pictures / (self.samples_per_step * self.processes))

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    def length(self, step: int, seconds: float) -> float:
        """Return the run's total steps: those of its epochs or, if fewer, what its time allows at the pace so far."""
        by_time = step * self.time / seconds if self.time and step and seconds else math.inf
        return max(step, min(self.steps or math.inf, by_time))

    def progress(self, step: int, seconds: float = 0.0) -> float:
        """Return the share of the run that is done, from 0 to 1."""
        return step / self.length(step, seconds)

    def rate(self, step: int, seconds: float = 0.0) -> float:
        """Return the learning rate at a step: a linear warm-up, then cosine decay."""
        steps = self.length(step, seconds)
        warm_up_steps = max(1, min(WARM_UP_SHARE * steps, MAX_WARM_UP))
        warm_up = min(1, (step + 1) / warm_up_steps)
        cosine = 1 + math.cos(math.pi * step / steps)  # from 2 to 0
        decay = FINAL_LR_FACTOR + (1 - FINAL_LR_FACTOR) * cosine / 2
        return self.lr * warm_up * decay

    def ema_weight(self, step: int) -> float:
        """Return this step's weight in the moving average, which remembers about the last tenth of the steps."""
        return max(10 / (step + 10), 2e-4)


TYPES = {key.name: key.type for key in fields(Recipe)}
KEYS = tuple(key for key in TYPES if key not in DERIVED_KEYS)  # those that users set


def parse_value(key: str, value: Any) -> Any:
    """Check a user's value for a key, and convert it to the recipe's form, such as a time to seconds."""
    if key == "bands":
        return _parse_bands(value)
    if key == "time" and isinstance(value, str):
        value = _parse_seconds(value)
    value = checked(key, value, TYPES[key])
    if key in ("tile", "crop") and 0 < value < MIN_SIDE:
        raise ZooError(f"{key} is a side in pixels, and must be {MIN_SIDE} or more, not {value!r}.")
    if key == "freeze":
        return tuple(part.strip() for name in value for part in name.split(","))
    return value


def _parse_bands(value: Any) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple | range) else str(value)
    text = text.replace(" ", "").lower()
    numbers = text.split(",")
    are_numbers = re.fullmatch(r"[1-9]\d{0,3}(,[1-9]\d{0,3})*", text)
    is_band_list = are_numbers and len(set(numbers)) == len(numbers) <= MAX_BANDS
    if not is_band_list and text not in ("all", "rgb"):
        raise ZooError(f"bands must be all, rgb, or up to {MAX_BANDS} numbers from 1 such as 4,1,2, not {value!r}.")
    return text


def _parse_seconds(value: str) -> float:
    part = r"(\d+\.?\d*)(h|m|s)(?:in)?"
    text = value.replace(" ", "").lower()
    if not re.fullmatch(f"(?:{part})+", text):
        raise ZooError(f"time needs a unit, as in 90s, 10m or 1h30m, not {value!r}.")
    return sum(float(number) * SECONDS_PER_UNIT[unit] for number, unit in re.findall(part, text))
