"""Times rcnn-zoo against torchvision on a CUDA device, and prints that table of docs/speed.md."""

import copy
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import torch
from printing import print_table

import zoo
from zoo.evaluation.timing import interleaved
from zoo.export.torch_graphs import scripted
from zoo.registry.presets import Preset

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import photo
from twins import conditioned, stock, torchvision_lite

DEVICE, ROUNDS, CALLS = "cuda", 5, 4
FAMILIES, BACKBONES = ("faster", "mask", "keypoint"), ("resnet18_fpn_lite", "resnet50_fpn")


def their_model(family: str, backbone: str) -> torch.nn.Module:
    if backbone.endswith("lite"):
        return torchvision_lite(family)
    model = stock(name := f"{family}rcnn_{backbone}")
    model.load_state_dict(conditioned(name).state_dict())
    return model


def repeated(call: Callable[[Any], Any]) -> Callable[[Any], None]:
    """Several calls in a row, since an idle GPU slows its clock."""

    def run(images: torch.Tensor) -> None:
        with torch.no_grad(), torch.jit.optimized_execution(False):
            for _ in range(CALLS):
                call(images)
                torch.cuda.synchronize()

    return run


def sides(theirs: torch.nn.Module) -> dict[str, Callable[[Any], None]]:
    """Each from uint8 images on the device to detections there, with masks pasted."""
    ours = zoo.from_torchvision(theirs)
    program = scripted(copy.deepcopy(ours), Preset(paste_masks=ours.roi_heads.mask_head is not None)).to(DEVICE)

    def listed(model: torch.nn.Module) -> Callable[[Any], None]:
        model.to(DEVICE)
        return repeated(lambda images: model(list(images.permute(0, 3, 1, 2).contiguous() / 255)))

    return {
        "tv-eager": listed(theirs),
        "eager": listed(ours),
        "tv-script": listed(torch.jit.script(theirs)),
        "script": repeated(program),
    }


if __name__ == "__main__":
    image, rows, ratios = torch.tensor(photo(480, 640), device=DEVICE), [], []
    for backbone in BACKBONES:
        for family in FAMILIES:
            calls, cells, gains = sides(their_model(family, backbone)), [], []
            for batch in (1, 8):
                times = list(interleaved(calls, [image.repeat(batch, 1, 1, 1)], ROUNDS).values())
                each = [f"{t.milliseconds / CALLS / batch:.1f} ±{t.spread / 2:.0%}" for t in times]
                cells += [" → ".join(each[:2]), " → ".join(each[2:])]
                gains += [times[i].milliseconds / times[i + 1].milliseconds for i in (0, 2)]
            rows.append([f"{family}rcnn_{backbone}", *cells])
            ratios.append(gains)
    rows.append(["Times faster", *(f"{geometric_mean(column):.2f}" for column in zip(*ratios, strict=True))])
    header = ["", *(f"{variant}, batch {batch}" for batch in (1, 8) for variant in ("Eager", "TorchScript"))]
    print_table(f"{torch.cuda.get_device_name()}, torch {torch.__version__}: ms an image, theirs → ours", header, rows)
