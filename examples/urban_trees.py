"""Makes a dataset of trees in aerial images of four bands: python urban_trees.py CLONE OUT [COUNT]

CLONE is a clone of github.com/jonathanventura/urban-tree-detection-data, by J. Ventura and others (CC BY 4.0). They
marked each tree with a point. An R-CNN needs boxes, so each point becomes a square of one size.
"""

import json
import shutil
import sys
from pathlib import Path

HALF_SIDE = 4  # metres


def square(point: dict) -> dict:
    x, y = point["geometry"]["coordinates"][:2]
    ring = [[x + dx * HALF_SIDE, y + dy * HALF_SIDE] for dx, dy in ((-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1))]
    return {"type": "Feature", "properties": {"class": "tree"}, "geometry": {"type": "Polygon", "coordinates": [ring]}}


def main(clone: Path, out: Path, count: int) -> None:
    """Takes up to `count` evenly spread images for training, and a fifth as many for each other split."""
    for split, most in (("train", count), ("val", count // 5), ("test", count // 5)):
        names = (clone / f"{split}.txt").read_text().split()
        (out / split).mkdir(parents=True)
        for name in names[:: max(1, len(names) // most)][:most]:
            file = clone / "json" / f"{name}.json"  # an image without trees has none
            labels = json.loads(file.read_bytes()) if file.exists() else {"type": "FeatureCollection", "features": []}
            labels["features"] = [square(point) for point in labels["features"]]
            (out / split / f"{name}.geojson").write_text(json.dumps(labels))
            shutil.copy(clone / "images" / f"{name}.tif", out / split)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 200)
