"""Drawn images of five bands in 16 bits, whose discs show in the fifth band alone."""

import json

import numpy as np
import tifffile

NO_DATA = 65535
RADII = (14, 24)


def drawn_image(random, height=128, width=160):
    """Gives the pixels, and each disc's x, y and radius."""
    pixels = random.integers(300, 500, (height, width, 5)).astype(np.uint16)
    y, x = np.mgrid[:height, :width] + 0.5
    discs = []
    for left in range(0, width, 80):
        radius = random.uniform(*RADII)
        centre = left + random.uniform(radius + 2, 78 - radius), random.uniform(radius + 2, height - radius - 2)
        pixels[np.hypot(x - centre[0], y - centre[1]) < radius, 4] += 2500
        discs.append((*centre, radius))
    return pixels, discs


def save_bands(path, pixels, no_data=NO_DATA, **options):
    tags = [] if no_data is None else [(42113, "s", 0, str(no_data))]
    tifffile.imwrite(path, pixels, photometric="minisblack", planarconfig="contig", extratags=tags, **options)
    return path


def disc_feature(x, y, radius, name="cell"):
    angles = np.linspace(0, 2 * np.pi, 25)
    ring = np.column_stack([x + radius * np.cos(angles), y + radius * np.sin(angles)])
    geometry = {"type": "Polygon", "coordinates": [ring.tolist()]}
    return {"type": "Feature", "geometry": geometry, "properties": {"classification": {"name": name}}}


def write_features(path, features, **members):
    path.write_text(json.dumps({"type": "FeatureCollection", **members, "features": features}))
    return path


def write_bands_data(folder, count=20, seed=0):
    """Writes the images, each with its labels as QuPath exports them."""
    folder.mkdir(parents=True)
    random = np.random.default_rng(seed)
    for number in range(count):
        pixels, discs = drawn_image(random)
        pixels[:2, :30] = NO_DATA
        save_bands(folder / f"{number}.tif", pixels)
        write_features(folder / f"{number}.geojson", [disc_feature(*disc) for disc in discs])
    return folder
