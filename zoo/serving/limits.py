"""The limits that bound a server's memory, disk and waits, however many clients it has."""

from dataclasses import Field, dataclass
from typing import Annotated

from ..registry.checks import Between, Checked, Count

MAX_MEGAPIXELS = 175  # the most that the image readers decode at once
BYTES_PER_PIXEL = 8  # of decoded values, as in four bands of 16 bits


@dataclass(frozen=True)
class Limits(Checked):
    """What one request may hold, and how many requests may wait. `rcnn-zoo serve` has an option for each field."""

    max_megabytes: Annotated[float, Between(0.001)] = 200
    max_megapixels: Annotated[float, Between(0.001, MAX_MEGAPIXELS)] = 120  # of all pages together
    max_bands: Count = 64
    max_pages: Count = 200
    max_requests: Count = 32
    timeout: Annotated[float, Between(0.01)] = 60

    @classmethod
    def keyword_of(cls, field: Field) -> str:
        return f"--{field.name.replace('_', '-')}"

    @property
    def max_bytes(self) -> int:
        return round(self.max_megabytes * 10**6)

    @property
    def max_pixels(self) -> int:
        return round(self.max_megapixels * 10**6)

    @property
    def max_decoded_bytes(self) -> int:
        return BYTES_PER_PIXEL * self.max_pixels
