"""A trained model with both heads, a hundredth of the lite one's size, for tests that need any real detections.

It knows only the people in the two photos that come with the package. make.py trains it and captures its template.
Its oriented form, with weights of its own, finds them at any angle.
"""

import json
from pathlib import Path

from torch import nn
from torchvision.models.resnet import BasicBlock

import zoo
from zoo.checkpoints.saving import write_checkpoint
from zoo.files import sha256
from zoo.graph.template_index import Template, templates
from zoo.nn.layers import Stages
from zoo.registry.spec import Spec

HERE = Path(__file__).parent
ARCHITECTURE = HERE / "mini.yaml"
CHECKPOINT = HERE / "mini.safetensors"
ORIENTED_CHECKPOINT = HERE / "oriented.safetensors"
HEADS = {"faster": [], "mask": ["mask"], "keypoint": ["keypoint"], "maskkeypoint": ["mask", "keypoint"]}


def narrow_resnet(pretrained):
    layers = {
        "conv1": nn.Conv2d(3, 16, 5, 2, 2, bias=False),
        "bn1": nn.BatchNorm2d(16),
        "relu": nn.ReLU(),
        "maxpool": nn.MaxPool2d(3, 2, 1),
        "layer1": nn.Sequential(BasicBlock(16, 16)),
    }
    for number, (inputs, outputs) in enumerate([(16, 24), (24, 32), (32, 32)], 2):
        shortcut = nn.Sequential(nn.Conv2d(inputs, outputs, 1, 2, bias=False), nn.BatchNorm2d(outputs))
        layers[f"layer{number}"] = nn.Sequential(BasicBlock(inputs, outputs, 2, shortcut))
    return Stages(layers, ["layer1", "layer2", "layer3", "layer4"])


class MiniTemplate(Template):
    @property
    def path(self):
        return HERE / f"{self.name}.onnx.xz"


def _template(name):
    entry = json.loads((HERE / f"{name}.json").read_bytes())
    return MiniTemplate(name, Spec.from_dict(entry["spec"]), entry["sha256"], entry["validated"])


def checkpoint(family):
    """Return the path of a checkpoint with a family's heads. It is the same in each process."""
    if family == "oriented":
        return str(ORIENTED_CHECKPOINT)
    path = HERE.parents[1] / ".pytest_cache" / f"mini-{sha256(CHECKPOINT)[:8]}" / f"{family}.safetensors"
    if not path.exists():
        model = zoo.load_model(CHECKPOINT, heads=HEADS[family])
        write_checkpoint(path, model.state_dict(), model._metadata)
    return str(path)


zoo.register_backbone("narrow_resnet", narrow_resnet)
BUNDLED_TEMPLATES = list(templates())
templates().extend(_template(path.stem) for path in sorted(HERE.glob("*.json")))
