"""Captions must not hide what they name."""

import numpy as np
from PIL import Image

from zoo.media.drawing import Instance, draw


def drawn(count, caption):
    corners = [(30 * (row % 8), 30 + 30 * (row // 8)) for row in range(count)]
    instances = [Instance(np.float32([x, y, x + 12, y + 12]), caption, 0) for x, y in corners]
    return np.array(draw(Image.new("RGB", (256, 256)), instances))


def test_in_a_crowded_image_the_first_objects_get_captions_which_cover_about_a_tenth():
    covered = (drawn(56, "nucleus 0.99") != drawn(56, "")).any(2)
    assert covered[:30].any() and not covered[128:].any()
    assert 0.02 < covered.mean() < 0.12
