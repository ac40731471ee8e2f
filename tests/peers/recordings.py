"""Checkpoints of detectron2, mmdetection and mmrotate, made again from what `compare.py --record` kept."""

import json
import lzma
from functools import cache
from pathlib import Path

import numpy as np
import torch
from cases import LITE_CLASSES, load_results
from own_networks import GatedNet, GatedPyramid, Widening
from recipes import tensors_of
from safetensors.numpy import load_file

RECORDED = Path(__file__).with_name("recorded")
LITE_WEIGHTS = Path(__file__).parents[2] / "weights/resnet18_fpn_lite.safetensors"


def images():
    return np.load(RECORDED / "pictures.npz")["pictures"]


def own_modules(case):
    """The keywords with which a user would load a case whose backbone we do not implement."""
    backbones = {
        "detectron2/own_backbone": lambda: GatedNet("abcd"),
        "detectron2/own_pyramid": GatedPyramid,
        "mmdetection/own_backbone": GatedNet,
        "mmdetection/own_pyramid": lambda: torch.nn.Sequential(GatedNet(), Widening()),
    }
    return {"backbone": backbones[case]()} if case in backbones else {}


def their_results(case):
    return load_results(RECORDED / case / "results.npz")


def config_text(case):
    (path,) = (RECORDED / case).glob("config.*.xz")
    return lzma.decompress(path.read_bytes()).decode()


def recipe_of(case):
    return json.loads(lzma.decompress((RECORDED / case / "recipe.json.xz").read_bytes()))


@cache
def _trained():
    return load_file(LITE_WEIGHTS)


def their_tensors(case):
    return {key: torch.from_numpy(values) for key, values in tensors_of(recipe_of(case), _trained()).items()}


def write_checkpoint(case, folder, config=None):
    """As the project's trainer leaves it."""
    folder.mkdir(exist_ok=True)
    config = config or config_text(case)
    if case.startswith("detectron2"):
        (folder / "config.yaml").write_text(config)
        torch.save({"model": their_tensors(case), "iteration": 1}, folder / "model_final.pth")
        return folder / "model_final.pth"
    meta = {"cfg": config, "dataset_meta": {"classes": tuple(LITE_CLASSES)}}
    if case.startswith("mmrotate0"):
        meta = {"config": config, "CLASSES": tuple(LITE_CLASSES)}
    torch.save({"meta": meta, "state_dict": their_tensors(case)}, folder / "epoch_12.pth")
    return folder / "epoch_12.pth"


def entry_key(manifest):
    """The key of a set of weights in `official_entries`."""
    (name,) = manifest.models
    return name if manifest.default else f"{name}.{manifest.tag}"


@cache
def official_entries(project):
    """For each of its models in our catalogue, the project's own configuration, tensor shapes and address."""
    return json.loads(lzma.decompress((RECORDED / project / "catalogue/entries.json.xz").read_bytes()))
