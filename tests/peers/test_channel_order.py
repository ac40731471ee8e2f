"""What each catalogue model's first layer gets, against its owner's configuration, read without our importers."""

import ast
import re

import pytest
import torch
import yaml
from recordings import official_entries
from torchvision.models import detection

import zoo
from zoo.nn.transform import Transform
from zoo.registry.catalogue import find_spec, manifests_of

COLOUR = {"R": 250.0, "G": 120.0, "B": 10.0}


def of_detectron2(name):
    config = yaml.load(official_entries("detectron2")[name]["config"], yaml.BaseLoader)
    if "MODEL" in config:
        return config["INPUT"]["FORMAT"], config["MODEL"]["PIXEL_MEAN"], config["MODEL"]["PIXEL_STD"]
    # The mapper decides what the model gets. The test mapper refers to this value.
    order = config["dataloader"]["train"]["mapper"]["image_format"]
    return order, config["model"]["pixel_mean"], config["model"]["pixel_std"]


def of_mmdetection(name):
    """It loads images as BGR, and normalises them after any swap."""
    config = official_entries(manifests_of(name)[0].source)[name]["config"]
    call = ast.parse(re.search(r"data_preprocessor=(dict\(.*?\))", config, re.S)[1], mode="eval").body
    values = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    return "RGB" if values["bgr_to_rgb"] else "BGR", values["mean"], values["std"]


def of_torchvision(name):
    """The lite weights were trained in torchvision's classes too, and the nano ones learnt from them."""
    with torch.device("meta"):
        name = name.replace("maskkeypoint", "mask").replace("oriented", "faster")
        builder = getattr(detection, re.sub("resnet18_fpn_lite|mobilenet_v4_fpn_nano", "resnet50_fpn", name))
        transform = builder(weights=None, weights_backbone=None).transform
    return "RGB", [255 * each for each in transform.image_mean], [255 * each for each in transform.image_std]


OWNERS = {"detectron2": of_detectron2, "mmdetection": of_mmdetection, "mmrotate": of_mmdetection}


@pytest.mark.parametrize("name", [name for name in zoo.list_models() if manifests_of(name)[0].is_official])
def test_a_colour_reaches_the_first_layer_as_in_the_owners_project(name):
    order, means, deviations = OWNERS.get(manifests_of(name)[0].source, of_torchvision)(name)
    theirs = [(COLOUR[c] - float(mean)) / float(std) for c, mean, std in zip(order, means, deviations, strict=True)]
    image = torch.tensor(list(COLOUR.values()))[:, None, None].expand(3, 32, 32) / 255
    batch, _ = Transform(find_spec(name).transform).eval()([image])
    assert batch.tensors[0, :, 5, 5].tolist() == pytest.approx(theirs, rel=1e-4)
