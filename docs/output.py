"""Draws the README's picture with the bundled models."""

from pathlib import Path

import numpy as np
from PIL import Image

import zoo
from zoo.validation.probes import PHOTOS

PANELS = [("mask", "astronaut"), ("keypoint", "astronaut"), ("mask", "camera")]
results = [zoo.Predictor(f"{family}rcnn_resnet18_fpn_lite")(PHOTOS / f"{photo}.jpg") for family, photo in PANELS]
Image.fromarray(np.hstack([result.draw() for result in results])).save(Path(__file__).with_suffix(".jpg"), quality=85)
