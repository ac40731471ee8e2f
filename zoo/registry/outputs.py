"""How a part declares an output. zoo/media/output_kinds.py has the kinds that move with the image."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import numpy as np

Arrays = dict[str, np.ndarray]
Size = tuple[int, int]  # height, width


class Gap(NamedTuple):
    """How far apart two detections are in one respect."""

    output: str
    size: float
    tolerance: float
    wording: str


@dataclass(frozen=True)
class Output:
    """Values for each detection that stay as they are wherever it lies. A subclass says how another kind moves.

    Args:
        name: Its name in the graph contract and in `Result`.
        shape: Its shape for one detection.
        dtype: NumPy's name for its type.
        tolerance: How far an fp32 file may differ from its model: the largest error of floats, or else the share of
            the values that differ.
        floors: For each lower precision, the least mean of `closeness` that passes. Without any, it is not judged.
    """

    name: str
    shape: tuple[int, ...]
    _: KW_ONLY
    dtype: str = "float32"
    tolerance: float = 1e-3
    floors: Mapping[str, float] = field(default_factory=lambda: {"fp16": 0.97, "bf16": 0.9, "int8": 0.8})

    @property
    def is_float(self) -> bool:
        return np.dtype(self.dtype).kind == "f"

    def moved(self, values: np.ndarray, scale: np.ndarray, corner: np.ndarray) -> np.ndarray:
        """Map values [N, ...] from a view's pixels to the image's. `scale` and the view's `corner` are x and y."""
        return values

    def cut(self, values: np.ndarray, boxes: np.ndarray, size: Size, size_on_canvas: Size) -> np.ndarray:
        """Cut off what lies in a letterbox's padding. The values are moved, and `boxes` still reach beyond `size`."""
        return values

    def unpasted(self, values: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """Return values [N, ...] in the declared shape, if a preset has laid them out over the whole image."""
        return values

    def joined(self, values: np.ndarray, boxes: np.ndarray, scores: np.ndarray, box: np.ndarray) -> np.ndarray:
        """Return the values of one object in `box`, from those [N, ...] that several tiles detected of it."""
        return values[scores.argmax()]

    def draw(self, image: Any, values: np.ndarray, boxes: np.ndarray) -> None:
        """Draw values [N, ...] on a Pillow image, beneath the boxes."""

    def gaps(self, found: Arrays, expected: Arrays) -> dict[str, Gap]:
        """Compare this output of two single detections, and return the gaps under the report's keys."""
        ours, theirs = found[self.name], expected[self.name]
        if self.is_float:
            size, wording = largest(ours - theirs), " is off by {:.3g}"
        else:
            size, wording = float(np.mean(ours != theirs)), " differs in {:.1%} of its values"
        return {self.name: Gap(self.name, size, self.tolerance, self.name + wording)}

    def closeness(self, found: Arrays, expected: Arrays) -> tuple[str, float]:
        """Return the report's key and a measure, from 0 to 1, of how well a lower precision keeps this output."""
        ours, theirs = found[self.name], expected[self.name]
        if self.is_float:
            error = np.linalg.norm(ours - theirs) / (np.linalg.norm(theirs) + self.tolerance)
        else:
            error = np.mean(ours != theirs)
        return f"{self.name}_closeness", 1 - min(float(error), 1)


Outputs = Mapping[str, Output]  # by name


def largest(errors: np.ndarray) -> float:
    return float(np.abs(errors).max())
