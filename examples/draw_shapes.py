"""Draws the tutorial's dataset of coins and cards, labelled as COCO JSON: python draw_shapes.py FOLDER"""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

HEIGHT, WIDTH = 192, 256
CORNERS = {"coin": 24, "card": 4}
SPLITS = {"train": 16, "valid": 6}
PLACES = [(64, 50), (190, 60), (120, 140)]
random = np.random.default_rng(0)


def outline(corners: int, place: tuple[int, int]) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + random.uniform(0, np.pi)
    centre = place + random.uniform(-10, 10, 2)
    return (centre + random.uniform(22, 38) * np.column_stack([np.cos(angles), np.sin(angles)])).round(1)


def write_split(folder: Path, count: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    categories = [{"id": number, "name": name} for number, name in enumerate(CORNERS, 1)]
    images = []
    annotations: list[dict] = []
    for number in range(count):
        image = Image.fromarray(random.integers(190, 230, (HEIGHT, WIDTH, 3), np.uint8))
        for place in PLACES:
            category = categories[random.integers(len(categories))]
            points = outline(CORNERS[category["name"]], place)
            ImageDraw.Draw(image).polygon(points.ravel().tolist(), tuple(random.integers(0, 150, 3).tolist()))
            annotation = {"id": len(annotations) + 1, "image_id": number, "category_id": category["id"]}
            annotation["bbox"] = [*points.min(0).tolist(), *np.ptp(points, 0).tolist()]
            annotation["segmentation"] = [points.ravel().tolist()]
            annotations.append(annotation)
        image.save(folder / f"{number}.jpg", quality=90)
        images.append({"id": number, "file_name": f"{number}.jpg", "height": HEIGHT, "width": WIDTH})
    labels = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "_annotations.coco.json").write_text(json.dumps(labels))


for split, count in SPLITS.items():
    write_split(Path(sys.argv[1], split), count)
