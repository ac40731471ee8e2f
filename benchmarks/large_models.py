"""The default recipe against torchvision's tutorial, from one start and for one time: python large_models.py SHARED

Runs are kept in out/bench-large-models, so a benchmark that is stopped goes on. Remove them after changing the code.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import torch
from files import their_model
from printing import print_table
from torchvision.ops import FrozenBatchNorm2d

import zoo
from zoo.data import load_dataset
from zoo.evaluation import evaluate
from zoo.files import write_bytes, write_json
from zoo.inference.torch_engines import Eager

OUT = Path("out/bench-large-models")
SECONDS = 480
SIZE = {"min_size": 224, "max_size": 320}
SCRIPTS = {"ours": "training_run.py", "tutorial": "tutorial_loop.py"}


def resnet50(shared: Path) -> torch.nn.Module:
    zoo.save_model(their_model(shared, "fasterrcnn_resnet50_fpn"), OUT / "reference.safetensors")
    return zoo.load_model(OUT / "reference.safetensors", **SIZE)


@torch.no_grad()
def resnet50_as_in_detectron2(shared: Path) -> torch.nn.Module:
    """The same function, for BGR with a standard deviation of 1 grey level, and with norms that hold no statistics."""
    std = torch.tensor(resnet50(shared).transform.image_std)
    model = zoo.load_model(OUT / "reference.safetensors", channel_order="bgr", image_std=[1 / 255] * 3, **SIZE)
    first = model.backbone.body.conv1.weight
    first.copy_((first / (255 * std[:, None, None])).flip(1))
    for norm in model.modules():
        if isinstance(norm, FrozenBatchNorm2d):
            norm.weight *= (norm.running_var + norm.eps).rsqrt()
            norm.bias -= norm.running_mean * norm.weight
            norm.running_mean.zero_()
            norm.running_var.fill_(1 - norm.eps)
    return model


def convnext(shared: Path) -> torch.nn.Module:
    write_bytes(OUT / "convnext.yaml", b"family: faster\nbackbone: timm/convnext_tiny.fb_in1k\n")
    return zoo.create_model(OUT / "convnext.yaml", **SIZE)


STARTS = [resnet50, resnet50_as_in_detectron2, convnext]  # each one's place is its seed


def test_ap(data: Path, seed: int, loop: str) -> float:
    name = STARTS[seed].__name__
    folder = OUT / f"{name}-{loop}"
    if not (folder / "test.json").exists():
        script = Path(__file__).with_name(SCRIPTS[loop])
        keywords = json.dumps({"seed": seed, "time": SECONDS})
        subprocess.run([sys.executable, script, OUT / f"{name}.safetensors", data, folder, keywords], check=True)
        dataset = load_dataset(data)
        engine = Eager(zoo.load_model(folder / "best.safetensors"))
        write_json(folder / "test.json", evaluate(engine, dataset.splits["test"], dataset.labels))
    return json.loads((folder / "test.json").read_bytes())["bbox"]["AP"]


def main(shared: Path) -> None:
    torch.set_num_threads(1)
    for seed, start in enumerate(STARTS):
        torch.manual_seed(seed)
        if not (path := OUT / f"{start.__name__}.safetensors").exists():
            zoo.save_model(start(shared), path)
    runs = list(product(range(len(STARTS)), SCRIPTS))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        figures = dict(zip(runs, pool.map(lambda run: test_ap(shared / "data/bccd", *run), runs), strict=True))
    rows = [[start.__name__, *(f"{figures[seed, loop]:.3f}" for loop in SCRIPTS)] for seed, start in enumerate(STARTS)]
    print_table(f"Test AP on BCCD after {SECONDS // 60} minutes", ["Start", *SCRIPTS], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
