"""The numbers that decide a run, and its schedule."""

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
FINAL_SHARE = 0.02  # of the highest rate
OF_THE_RUN = ("processes", "pictures")
UNITS = {"h": 3600, "m": 60, "s": 1}
MIN_SIDE = 64  # pixels, of a tile or a crop

PerStep = Annotated[int, Between(1, 10**4)]
Factor = Annotated[float, Between(0, 100)]
Side = Annotated[int, Between(0, 4096)]


@dataclass(frozen=True)
class Recipe(Checked):
    """docs/training.md explains each key, and defaults.py fits some of them to the data. 0 switches a key off."""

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
    def step_size(self) -> int:
        """Gives the samples that one process takes for one step of the optimiser."""
        return self.batch_size * self.accumulate

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.pictures / (self.step_size * self.processes))

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    def length(self, step: int, seconds: float) -> float:
        """Gives the steps of the whole run: those of its epochs or, if fewer, what its time allows at this pace."""
        by_time = step * self.time / seconds if self.time and step and seconds else math.inf
        return max(step, min(self.steps or math.inf, by_time))

    def progress(self, step: int, seconds: float = 0.0) -> float:
        """Gives the share of the run that is done, from 0 to 1."""
        return step / self.length(step, seconds)

    def rate(self, step: int, seconds: float = 0.0) -> float:
        """Gives the learning rate, which follows a linear warm-up and then half a cosine."""
        steps = self.length(step, seconds)
        warm_up_steps = max(1, min(WARM_UP_SHARE * steps, MAX_WARM_UP))
        warm = min(1, (step + 1) / warm_up_steps)
        return self.lr * warm * (FINAL_SHARE + (1 - FINAL_SHARE) * (1 + math.cos(math.pi * step / steps)) / 2)

    def averaging(self, step: int) -> float:
        """Gives this step's share in the averaged weights, which remember about the last tenth of the steps."""
        return max(10 / (step + 10), 2e-4)


TYPES = {key.name: key.type for key in fields(Recipe)}
KEYS = tuple(key for key in TYPES if key not in OF_THE_RUN)  # those that users set


def parsed_value(key: str, value: Any) -> Any:
    """Gives what a user wrote for a key as the recipe holds it: a time in seconds, and parts to freeze one by one."""
    if key == "bands":
        return _bands(value)
    value = checked(key, _seconds(value) if key == "time" and isinstance(value, str) else value, TYPES[key])
    if key in ("tile", "crop") and 0 < value < MIN_SIDE:
        raise ZooError(f"{key} is a side in pixels, and must be {MIN_SIDE} or more, not {value!r}.")
    return tuple(part.strip() for name in value for part in name.split(",")) if key == "freeze" else value


def _bands(value: Any) -> str:
    text = (
        (",".join(map(str, value)) if isinstance(value, list | tuple | range) else str(value)).replace(" ", "").lower()
    )
    numbers = text.split(",")
    are_numbers = re.fullmatch(r"[1-9]\d{0,3}(,[1-9]\d{0,3})*", text) and len(set(numbers)) == len(numbers) <= MAX_BANDS
    if not are_numbers and text not in ("all", "rgb"):
        raise ZooError(f"bands must be all, rgb, or up to {MAX_BANDS} numbers from 1 such as 4,1,2, not {value!r}.")
    return text


def _seconds(value: str) -> float:
    part = r"(\d+\.?\d*)(h|m|s)(?:in)?"
    text = value.replace(" ", "").lower()
    if not re.fullmatch(f"(?:{part})+", text):
        raise ZooError(f"time needs a unit, as in 90s, 10m or 1h30m, unlike {value!r}.")
    return sum(float(number) * UNITS[unit] for number, unit in re.findall(part, text))
