"""Images, models and comparisons that tests share."""

import json
import os
import subprocess
import sys
import textwrap
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import zoo
from zoo.cli import main
from zoo.export.filling import write_filled
from zoo.inference.engine import detections_in_row
from zoo.inference.torch_engines import Eager
from zoo.registry.catalogue import find_spec, manifests_of
from zoo.resolving.resolve import resolve
from zoo.validation import pairing

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
PHOTOS = ROOT / "zoo" / "validation" / "photos"
ASTRONAUT, CAMERA = PHOTOS / "astronaut.jpg", PHOTOS / "camera.jpg"
LITE = {family: f"{family}rcnn_resnet18_fpn_lite" for family in ("faster", "mask", "keypoint")}
BOTH = "maskkeypointrcnn_resnet18_fpn_lite"
OF_TORCHVISION = [name for name in zoo.list_models() if manifests_of(name)[0].source == "torchvision"]
OFFICIAL_IN_CI = "maskrcnn_resnet50_fpn"
SMALL = {"min_size": 224, "max_size": 320}  # quick, and the lite weights still find people
SMALL_OPTIONS = ["--set", "min_size=224", "--set", "max_size=320"]
OUTPUTS = find_spec(BOTH).head_outputs

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads memory use from /proc")


def photo(height=375, width=512, path=ASTRONAUT):
    return np.array(Image.open(path).convert("RGB").resize((width, height), Image.Resampling.BILINEAR))


def tensor(image):
    return torch.from_numpy(image.copy()).permute(2, 0, 1) / 255


@cache
def lite(family):
    """Shared between tests: copy it before changing it."""
    return zoo.create_model(f"{family}rcnn_resnet18_fpn_lite")


@cache
def small(family):
    """The same at a small size."""
    return zoo.create_model(f"{family}rcnn_resnet18_fpn_lite", **SMALL)


def run(engine, *images, **thresholds):
    """Each image's detections, from one batch."""
    outputs = engine({"images": np.stack(images)} | {k: np.array(v, np.float32) for k, v in thresholds.items()})
    return [detections_in_row(outputs, row) for row in range(len(images))]


def eager(model, image, **thresholds):
    return run(Eager(model, model._describe()), image, **thresholds)[0]


def differences(found, expected):
    return pairing.differences(found, expected, {name: OUTPUTS[name] for name in OUTPUTS if name in expected})


def assert_agree(found, expected, least=1):
    """Allows one keypoint to tie: neighbouring pixels of a broad peak differ by no more than a rounding error."""
    assert len(expected["scores"]) >= least
    faults = list(differences(found, expected))
    assert [each.text for each in faults if not each.points] == []
    assert sum(len(each.points) for each in faults) <= 1, faults


def arrays(result):
    return result._outputs()


@cache
def small_file(name=BOTH):
    """The path of an ONNX file at the small size, in the tests' own cache."""
    path = Path(os.environ["RCNN_ZOO_CACHE"], f"small_{name}.onnx")
    write_filled(resolve(name, **SMALL), path)
    return path


def command(*arguments):
    main([str(each) for each in arguments])


def held_out_scores(model, data):
    """Return what `eval` measures on the images that the model's run did not train on."""
    file = Path(model).with_name("scores.json")
    command("eval", model, "--data", data, "--json", file)
    return json.loads(file.read_text())


def refusal(*arguments):
    """The message of a command that must fail."""
    with pytest.raises(SystemExit) as stop:
        command(*arguments)
    assert isinstance(stop.value.code, str)
    return stop.value.code


def python(code, *arguments, cwd=None, env=None, without=(), check=True):
    """Runs code in a new process, where the modules in `without` cannot be found, and gives what it printed.

    The process has a user's allocator settings, not the Makefile's.
    """
    hiding = f"import sys; sys.modules.update(dict.fromkeys({list(without)!r}))\n"
    done = subprocess.run(
        [sys.executable, "-c", hiding + textwrap.dedent(code), *map(str, arguments)],
        cwd=cwd,
        env={key: value for key, value in os.environ.items() if not key.startswith("MALLOC_")}
        | {key: str(value) for key, value in (env or {}).items()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done.stdout if check else done
