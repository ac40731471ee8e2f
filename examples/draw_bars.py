"""Draw a dataset of bars that lie at any angle, labelled in DOTA's format: python draw_bars.py FOLDER"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

HEIGHT, WIDTH = 192, 256
SPLITS = {"train": 24, "val": 6}
PLACES = [(60, 52), (196, 60), (124, 140)]
random = np.random.default_rng(0)


def corners_of_bar(place: tuple[int, int]) -> np.ndarray:
    angle = random.uniform(0, np.pi)
    along = random.uniform(30, 44) * np.array([np.cos(angle), np.sin(angle)])
    across = random.uniform(10, 15) * np.array([-np.sin(angle), np.cos(angle)])
    centre = place + random.uniform(-8, 8, 2)
    return centre + np.array([-along - across, along - across, along + across, across - along])


def write_split(folder: Path, count: int) -> None:
    for name in ("images", "labelTxt"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for number in range(count):
        image = Image.fromarray(random.integers(190, 230, (HEIGHT, WIDTH, 3), np.uint8))
        lines = []
        for place in PLACES:
            corners = corners_of_bar(place).round(1).ravel().tolist()
            ImageDraw.Draw(image).polygon(corners, tuple(random.integers(0, 150, 3).tolist()))
            lines.append(f"{' '.join(map(str, corners))} bar 0\n")
        image.save(folder / "images" / f"{number}.jpg", quality=90)
        (folder / "labelTxt" / f"{number}.txt").write_text("".join(lines))


for split, count in SPLITS.items():
    write_split(Path(sys.argv[1], split), count)
