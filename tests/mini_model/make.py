"""Make the mini model's files: `python -m mini_model.make [weights] [template]`, with tests/ on PYTHONPATH.

The template must follow what the detectors compute, so `make graphs` renews it. Tests hold the weights to figures, so
those stay as they are.
"""

import lzma
import runpy
import sys
import tempfile
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image
from scenes import scenes
from support import ASTRONAUT, BOTH, CAMERA, ROOT, command, photo

import zoo
from mini_model import ARCHITECTURE, CHECKPOINT, HEADS, HERE, MiniTemplate
from zoo.checkpoints.saving import write_checkpoint
from zoo.export.templates import capture_template
from zoo.files import sha256, write_bytes, write_json
from zoo.registry.metadata import Metadata

SHARPNESS = 0.6  # of the scores, so that a photo has a dozen detections to compare, as with the lite model
RECIPE = {"epochs": 40, "batch_size": 4, "lr": 0.004, "trunk_lr": 1, "predictor_lr": 1, "head_regions": 6}
RECIPE |= {"zoom": 1.6, "stretch": 1.3, "val_pictures": 4, "backbone_norm": "batch", "box_batch_size_per_image": 64}
RECIPE |= {"rpn_pre_nms_top_n_train": 150, "rpn_post_nms_top_n_train": 150}


def training_images():
    """Yield scenes of several people, whole photos, rows of small ones, and one person on a flat ground."""
    yield from scenes(70, seed=1000)
    random = np.random.default_rng(0)
    for number in range(120):
        path = CAMERA if number % 5 < 2 else ASTRONAUT
        height, width = random.integers(280, 560, 2).tolist()
        if number % 4 < 2:
            yield photo(height, width, path)
        elif number % 4 == 2:
            count = int(random.integers(2, 5))
            yield np.tile(photo(height // count, width // count, path), (count, count, 1))
        else:
            image = np.full((height, width, 3), random.choice([0, 114, random.integers(256)]), np.uint8)
            side = int(random.integers(90, 260))
            top, left = random.integers([height - side, width - side])
            image[top : top + side, left : left + side] = photo(side, side, path)
            yield image


def weights():
    """Train on images that the lite model has labelled."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder), mock.patch("zoo.training.run.finish"):
        Path("in").mkdir()
        for number, image in enumerate(training_images()):
            Image.fromarray(image).save(f"in/{number}.png")
        options = ["--set", "min_size=320", "--set", "box_score_thresh=0.6", "--no-pictures"]
        command("predict", BOTH, "in", "--format", "coco-dataset", *options)
        zoo.train(ARCHITECTURE, "out/coco-dataset", "run", weights=None, **RECIPE)
        state = zoo.load_model("run/best.safetensors", backbone_norm="frozen").state_dict()
    for name in ("weight", "bias"):
        state[f"roi_heads.box_predictor.cls_score.{name}"] *= SHARPNESS
    lite = zoo.create_model(BOTH)._metadata
    spec = zoo.create_model(ARCHITECTURE, None)._metadata.spec
    write_checkpoint(CHECKPOINT, state, replace(Metadata("mini", spec, lite.labels), recommended_threshold=0.6))


def template():
    content = capture_template(zoo.load_model(CHECKPOINT)).SerializeToString()
    write_bytes(MiniTemplate.path, lzma.compress(content))
    validate = runpy.run_path(ROOT / "weights/graphs/build.py")["_validated"]
    validated = {family: validate(content, zoo.load_model(CHECKPOINT, heads=HEADS[family])) for family in HEADS}
    entry = {"sha256": sha256(MiniTemplate.path), "spec": validated["maskkeypoint"]["spec"], "validated": validated}
    write_json(HERE / "template.json", entry, indent=None)


if __name__ == "__main__":
    for part in sys.argv[1:]:
        {"weights": weights, "template": template}[part]()
