"""Varied photos of people, made from the two that come with the package."""

import io

import numpy as np
from PIL import Image, ImageEnhance, ImageOps
from support import ASTRONAUT, CAMERA


def scenes(count, seed):
    """Return images of different sizes, each with one to four people who may overlap or be cut by its edge."""
    random = np.random.default_rng(seed)
    return [_scene(random) for _ in range(count)]


def _scene(random):
    size = random.integers(300, 640, 2)
    scene = _person(random).resize(size.tolist())
    for _ in range(random.integers(4)):
        side = int(size.min() * random.uniform(0.3, 0.7))
        corner = random.uniform(-0.2 * side, size - 0.8 * side).astype(int)
        scene.paste(_person(random).resize((side, side)), corner.tolist())
    file = io.BytesIO()
    scene.save(file, "JPEG", quality=int(random.integers(50, 95)))
    return np.array(Image.open(file))


def _person(random):
    image = Image.open((ASTRONAUT, CAMERA)[random.integers(2)]).convert("RGB")
    if random.random() < 0.5:
        image = ImageOps.mirror(image)
    image = image.rotate(random.uniform(-8, 8), Image.Resampling.BILINEAR)
    return ImageEnhance.Brightness(ImageOps.crop(image, 32)).enhance(random.uniform(0.7, 1.2))
