"""Running the project's scripts as they are called, on small stand-ins."""

import ast
import copy
import importlib
import json
import os
import runpy
import shutil
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

from made_files import text, voc, voc_object
from mini_model import CHECKPOINT
from PIL import Image
from pycocotools import mask as coco_masks
from shapes import write_shapes
from support import ASTRONAUT, BOTH, CAMERA, LITE, MINI, ROOT, mini, photo
from twins import torchvision_lite

import zoo
from zoo.evaluation.scoring import COCO_KEYPOINTS
from zoo.files import sha256
from zoo.registry import catalogue
from zoo.resolving.resolve import resolve

REFERENCE = """
from script_runs import reference_model as build

NAMES = ["fasterrcnn_resnet18_fpn_lite"]
"""


class Code(str):
    """A constant's value as an expression, for `copy_script`."""

    __repr__ = str.__str__


def copy_script(script, root, **constants):
    """Copy a script to the same place under another root, with other values for some of its constants."""
    tree = ast.parse((ROOT / script).read_text("utf-8"))
    for statement in tree.body:
        if isinstance(statement, ast.Assign) and (name := ast.unparse(statement.targets[0])) in constants:
            statement.value = ast.parse(repr(constants.pop(name)), mode="eval").body
    assert not constants, f"{script} has no such constants"
    (root / script).parent.mkdir(parents=True, exist_ok=True)
    (root / script).write_text(ast.unparse(tree), "utf-8")
    return root / script


def run_script(script, *arguments):
    """Do what `python SCRIPT ARGUMENTS` does, in this process, which has torch loaded. Return its exit status."""
    folder = str(Path(script).parent)
    known = set(sys.modules)
    importlib.invalidate_caches()  # a relative path may now lead to another folder
    with patch.object(sys, "argv", [str(script), *map(str, arguments)]), patch.object(sys, "path", [folder, *sys.path]):
        try:
            runpy.run_path(str(script), run_name="__main__")
        except SystemExit as stop:
            return stop.code or 0
        finally:
            for name in set(sys.modules) - known:
                if name == "reference" or str(getattr(sys.modules[name], "__dict__", {}).get("__file__")).startswith(
                    folder
                ):
                    del sys.modules[name]
    return 0


@contextmanager
def mini_as_lite():
    """Let the lite models' names stand for the mini model, in this process.

    Inside it, call nothing that caches a lite model, such as `support.lite` or `write_people`.
    """
    specs = {f"{family}rcnn_resnet18_fpn_lite": resolve(path).metadata.spec for family, path in MINI.items()}
    real_spec = catalogue._catalogue_spec
    weights = {"file": str(CHECKPOINT), "sha256": sha256(CHECKPOINT)}
    manifests = tuple(
        replace(each, **weights) if LITE["mask"] in each.models else each for each in catalogue.manifests()
    )
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as own_cache,
        patch.dict(os.environ, RCNN_ZOO_CACHE=own_cache),
        patch.object(catalogue, "_catalogue_spec", lambda name: specs.get(name) or real_spec(name)),
        patch.object(catalogue, "manifests", lambda: manifests),
    ):
        yield


@cache
def _person(number):
    """Return a photo, and the model-labelled person in it."""
    image = photo(240, 256 + 8 * number, (ASTRONAUT, CAMERA)[number % 2])
    result = _labeller()(image)
    x1, y1, x2, y2 = result.boxes[0].tolist()
    mask = coco_masks.encode(result.pasted_masks()[0].astype("uint8", order="F"))
    labels = {"category_id": 1, "bbox": [x1, y1, x2 - x1, y2 - y1], "iscrowd": 0}
    labels["segmentation"] = mask | {"counts": mask["counts"].decode()}
    labels["keypoints"] = [value for x, y, _ in result.keypoints[0].tolist() for value in (x, y, 2)]
    return image, labels


@cache
def _labeller():
    return zoo.Predictor(BOTH)


def write_people(folder, *files, count=4):
    """Write photos of people into a folder, and their COCO labels into each of the files."""
    folder.mkdir(parents=True)
    images, annotations = [], []
    for number in range(1, count + 1):
        image, labels = _person(number)
        Image.fromarray(image).save(folder / f"{number:012}.jpg", quality=95)
        images.append({"id": number, "file_name": f"{number:012}.jpg", "height": 240, "width": image.shape[1]})
        annotations.append({"id": number, "image_id": number} | labels)
    categories = [{"id": 1, "name": "person", "keypoints": list(COCO_KEYPOINTS)}]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))


def reference_model(name):
    """Return torchvision's twin of a lite model, at a small size. The mini model stands for any other."""
    family = name.partition("rcnn")[0]
    return copy.deepcopy(_small_twin(family) if name.endswith("lite") else mini(family))


@cache
def _small_twin(family):
    return torchvision_lite(family, min_size=128, max_size=160, rpn_post_nms_top_n_test=30)


def write_reference(shared):
    """Write a stand-in for the module of reference models."""
    text(shared / "reference/reference.py", REFERENCE)


def write_data_sets(data):
    """Write stand-ins for the datasets of the benchmarks and examples, each in its own layout."""
    coco = data / "coco"
    write_people(coco / "val", coco / "annotations/person_keypoints_val.json", coco / "annotations/boxes_val.json")
    shutil.copytree(coco / "val", coco / "train")
    for seed, (name, count) in enumerate({"facades": 10, "tubes/train": 6, "tubes/valid": 2}.items()):
        folder = write_shapes(data / name, count, seed=seed)
        (folder / "labels.json").rename(folder / "_annotations.coco.json")

    images = write_shapes(data / "bccd/JPEGImages", 6)
    labels = json.loads((images / "labels.json").read_text())
    (images / "labels.json").unlink()
    for number, image in enumerate(labels["images"]):
        boxes = [each["bbox"] for each in labels["annotations"] if each["image_id"] == image["id"]]
        objects = [voc_object("cell", (x, y, x + width, y + height)) for x, y, width, height in boxes]
        voc(data / f"bccd/Annotations/{number}.xml", *objects, filename=image["file_name"], size=(160, 128))
    for split, names in {"train": "0\n1\n2\n3\n", "val": "4\n", "test": "5\n"}.items():
        text(data / f"bccd/ImageSets/Main/{split}.txt", names)
