"""The inference time and download size of each catalogue model. benchmarks/costs.py measures both."""

import json
from functools import cache
from typing import NamedTuple

from .catalogue import WEIGHTS

COSTS = WEIGHTS / "costs.json"
UNIT = "fasterrcnn_resnet18_fpn_lite"


class Cost(NamedTuple):
    time: float  # for an image on a CPU, as a multiple of UNIT's
    megabytes: int  # of its tensors, which is about the download; 0 if they are bundled

    @property
    def download(self) -> str:
        return f"{self.megabytes} MB" if self.megabytes else "none"


def cost_of(name: str) -> Cost:
    return Cost(**_costs()[name])


@cache
def _costs() -> dict[str, dict]:
    return json.loads(COSTS.read_bytes())
