"""Make the mini model's files: `python -m mini_model.make [weights] [oriented] [template]`, with tests/ on PYTHONPATH.

The template must follow what the detectors compute, so `make graphs` renews it. Tests hold the weights to figures, so
those stay as they are.
"""

import json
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
from support import ASTRONAUT, BOTH, CAMERA, GREY, LITE, MINI, ROOT, SMALL, command, photo, turned_photo

import zoo
from mini_model import ARCHITECTURE, CHECKPOINT, HEADS, HERE, ORIENTED_CHECKPOINT
from zoo.boxes.rotated import corners_of, from_upright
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


def turned_scenes():
    """Yield images with the corners [N, 4, 2] of their people: whole photos, and one or four turned ones."""
    random = np.random.default_rng(0)
    predictor = zoo.Predictor(LITE["faster"], **SMALL)
    shares = {path: predictor(photo(256, 256, path)).boxes[0] / 256 for path in (ASTRONAUT, CAMERA)}

    def one(side, is_turned=True):
        path = CAMERA if random.random() < 0.4 else ASTRONAUT
        height, width = 288, int(random.integers(110, 190)) if is_turned else 288
        degrees = random.uniform(-100, 100) if is_turned else 0
        image = turned_photo(degrees, height, width, path) if is_turned else photo(height, width, path)
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        corners = corners_of(from_upright((shares[path] - 0.5) * [width, height, width, height]))
        corners = corners @ [[cos, sin], [-sin, cos]] / len(image) + 0.5
        return np.array(Image.fromarray(image).resize((side, side))), corners * side

    for number in range(240):
        if number % 3:
            image, corners = one(224, is_turned=number % 6 != 1)
            yield image, corners[None]
            continue
        image, people = np.full((224, 224, 3), GREY, np.uint8), []
        for x, y in random.permutation([[0, 0], [112, 0], [0, 112], [112, 112]])[: random.integers(2, 5)]:
            image[y : y + 112, x : x + 112], corners = one(112)
            people.append(corners + [x, y])
        yield image, np.array(people)


def oriented():
    """Fine-tune the Faster R-CNN on turned photos, in which the lite model has labelled the person."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder), mock.patch("zoo.training.run.finish"):
        Path("in").mkdir()
        for number, (image, people) in enumerate(turned_scenes()):
            Image.fromarray(image).save(f"in/{number}.png")
            shapes = [{"label": "person", "shape_type": "polygon", "points": each.tolist()} for each in people]
            Path(f"in/{number}.json").write_text(json.dumps({"imagePath": f"{number}.png", "shapes": shapes}))
        recipe = RECIPE | {"epochs": 14, "crop": 0, "start_scale": 1, "backbone_norm": "frozen", "lr": 0.002}
        zoo.train(MINI["faster"], "in", "run", family="oriented", **recipe | {"zoom": 1.3, "val_pictures": 16})
        state = zoo.load_model("run/best.safetensors").state_dict()
    for name in ("weight", "bias"):
        state[f"roi_heads.box_predictor.cls_score.{name}"] *= SHARPNESS
    write_checkpoint(ORIENTED_CHECKPOINT, state, zoo.load_model(MINI["faster"], family="oriented")._metadata)


def template():
    with_heads = {family: zoo.load_model(CHECKPOINT, heads=heads) for family, heads in HEADS.items()}
    write_template("template", with_heads, "maskkeypoint")
    write_template("oriented", {"oriented": zoo.load_model(ORIENTED_CHECKPOINT)}, "oriented")


def write_template(name, models, captured):
    """Capture one of the models, which are listed by family, and validate the template with each."""
    content = capture_template(models[captured]).SerializeToString()
    validate = runpy.run_path(ROOT / "weights/graphs/build.py")["_validated"]
    validated = {family: validate(content, model) for family, model in models.items()}
    path = HERE / f"{name}.onnx.xz"
    write_bytes(path, lzma.compress(content))
    entry = {"sha256": sha256(path), "spec": validated[captured]["spec"], "validated": validated}
    write_json(HERE / f"{name}.json", entry, indent=None)


if __name__ == "__main__":
    for part in sys.argv[1:]:
        {"weights": weights, "oriented": oriented, "template": template}[part]()
