"""The pictures that a file is validated and calibrated on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..catalogue.contract import Preset
from ..errors import ZooError
from ..runtime.images import each_picture, read_image

PHOTOS = Path(__file__).with_name("photos")
LONGEST = 1600  # pixels; the models see no more, and pasted masks grow with the picture


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    image: np.ndarray
    is_photo: bool = True

    def __str__(self) -> str:
        return f"{self.name} at {self.image.shape[0]}x{self.image.shape[1]}"

    def at(self, height: int, width: int) -> "Case":
        resized = Image.fromarray(self.image).resize((width, height), Image.Resampling.BILINEAR)
        return Case(self.name, np.array(resized), self.is_photo)


def photos(samples: Any, most: int) -> list[Case]:
    """Up to `most` of the user's pictures, evenly spread, or else ours. Names stay out, as the report is shared."""
    if samples is None:
        return [Case(path.stem, read_image(path)) for path in sorted(PHOTOS.glob("*.jpg"))]
    if not (pictures := list(each_picture(samples))):
        raise ZooError("samples holds no pictures.")
    cases = []
    for index in np.linspace(0, len(pictures) - 1, min(most, len(pictures))).round().astype(int):
        case = Case(f"sample {index + 1}", read_image(pictures[index]))
        scale = min(1, LONGEST / max(case.image.shape))
        cases.append(case.at(*(max(1, round(side * scale)) for side in case.image.shape[:2])))
    return cases


def crops(pictures: list[Case], count: int) -> Iterator[Case]:
    """Further views of the pictures in turn, each with 1% more cut from every edge."""
    for cut, case in enumerate(islice(cycle(pictures), count), 1):
        rows, columns = (slice(side * cut // 100, side - side * cut // 100) for side in case.image.shape[:2])
        yield Case(f"{case.name}, cropped by {cut}%,", case.image[rows, columns])


def batches(pictures: list[Case], preset: Preset) -> Iterator[list[Case]]:
    """Photos at several sizes and batch sizes, a blank picture and tiny ones, as far as the preset allows."""
    mirrored = [Case(f"{each.name}, mirrored,", each.image[:, ::-1]) for each in pictures]
    first, second, third, fourth, fifth = islice(cycle(pictures + mirrored), 5)
    groups = [
        (first.image.shape[:2], [first]),
        ((333, 501), [second, third]),
        ((427, 300), [fourth, Case("a blank picture", np.zeros_like(first.image), False), fifth]),
    ]
    if preset.size is None:
        # The strip gives the smallest feature maps that there can be, and so the shortest input to each top-k.
        groups += [((9, 13), [Case("a tiny picture", first.image, False)])]
        groups += [((1, 2000), [Case("a strip", first.image, False)])]
    return fitted(([case.at(*preset.size or size) for case in cases] for size, cases in groups), preset)


def fitted(groups: Iterable[list[Case]], preset: Preset) -> Iterator[list[Case]]:
    """Groups of one size each, cut or filled up to the preset's batch."""
    for cases in groups:
        count = preset.batch or len(cases)
        for start in range(0, len(cases), count):
            yield list(islice(cycle(cases), start, start + count))


def one_by_one(pictures: list[Case], preset: Preset) -> Iterator[list[Case]]:
    return fitted(([case.at(*preset.size) if preset.size else case] for case in pictures), preset)
