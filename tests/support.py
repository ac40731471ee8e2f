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
from mini_model import checkpoint
from PIL import Image

import zoo
from zoo.cli import main
from zoo.export.from_template import build_onnx_from_template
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
ORIENTED = "orientedrcnn_resnet18_fpn_lite"
NANO = {family: f"{family}rcnn_mobilenet_v4_fpn_nano" for family in (*LITE, "maskkeypoint", "oriented")}
GREY = (114, 114, 114)
SMALL = {"min_size": 224, "max_size": 320}  # quick, and the lite weights still find people
SMALL_OPTIONS = ["--set", "min_size=224", "--set", "max_size=320"]
MINI = {family: checkpoint(family) for family in (*LITE, "maskkeypoint", "oriented")}  # wherever a model is named
MINI_BOTH = MINI["maskkeypoint"]
WITH_MINI = f"import sys; sys.path.append({str(ROOT / 'tests')!r}); import mini_model\n"
FEW_LEVELS = {"skipped_levels": 2}  # a capture's time follows the graph's length
# Those of detectron2 and mmdetection.
CONVENTIONS = {"roi_aligned": True, "roi_sampling_ratio": 0, "mask_aligned": True, "resize_antialias": True}
OUTPUTS = find_spec(BOTH).head_outputs
# docs/edge.md has the same list. A backbone may add its own layers.
_EDGE = """Abs Add Cast Ceil Clip Concat Conv ConvTranspose Div Exp Expand Floor Gather Gemm MatMul Max MaxPool Min
    Mul Pad ReduceMax ReduceMean ReduceSum Relu Reshape Resize Sigmoid Slice Softmax Sub TopK Transpose"""
EDGE_OPERATORS = set(_EDGE.split())

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads memory use from /proc")


def photo(height=375, width=512, path=ASTRONAUT):
    return np.array(Image.open(path).convert("RGB").resize((width, height), Image.Resampling.BILINEAR))


def turned_photo(degrees, height=288, width=160, path=ASTRONAUT):
    """A narrow photo, turned clockwise in the middle of a grey square."""
    side = round(1.1 * np.hypot(height, width))
    square = Image.new("RGB", (side, side), GREY)
    square.paste(Image.fromarray(photo(height, width, path)), ((side - width) // 2, (side - height) // 2))
    return np.array(square.rotate(-degrees, Image.Resampling.BILINEAR, fillcolor=GREY))


def tensor(image):
    return torch.from_numpy(image.copy()).permute(2, 0, 1) / 255


@cache
def bundled(name):
    """Shared between tests: copy it before changing it."""
    return zoo.create_model(name)


def lite(family):
    return bundled(f"{family}rcnn_resnet18_fpn_lite")


@cache
def small(family):
    """The same at a small size."""
    return zoo.create_model(f"{family}rcnn_resnet18_fpn_lite", **SMALL)


@cache
def mini(family):
    """Shared between tests: copy it before changing it."""
    return zoo.load_model(MINI[family])


def run(engine, *images, **thresholds):
    """Each image's detections, from one batch."""
    outputs = engine({"images": np.stack(images)} | {k: np.array(v, np.float32) for k, v in thresholds.items()})
    return [detections_in_row(outputs, row) for row in range(len(images))]


def eager(model, image, **thresholds):
    return run(Eager(model, model._describe()), image, **thresholds)[0]


def differences(found, expected, outputs=None):
    outputs = outputs or {**OUTPUTS, **find_spec(ORIENTED).head_outputs}
    return pairing.differences(found, expected, {name: outputs[name] for name in outputs if name in expected})


def assert_agree(found, expected, least=1, outputs=None):
    """Allows one keypoint to tie: neighbouring pixels of a broad peak differ by no more than a rounding error."""
    assert len(expected["scores"]) >= least
    faults = list(differences(found, expected, outputs))
    assert [each.text for each in faults if not each.points] == []
    assert sum(len(each.points) for each in faults) <= 1, faults


def assert_holds_no_path(content):
    for path in (ROOT, Path(torch.__file__).parent, Path(sys.base_prefix)):
        assert str(path).encode() not in content


def unfiltered(model, **keywords):
    """Return a Predictor at the model's own threshold, so that it keeps the weak detections as the eager model does."""
    predictor = zoo.Predictor(model, **keywords)
    runner = predictor._runner
    predictor._runner = runner.with_threshold(runner.contract.thresholds["score_threshold"])
    return predictor


def arrays(result):
    return result._outputs()


@cache
def small_file(name=BOTH):
    """The path of an ONNX file at the small size, in the tests' own cache."""
    path = Path(os.environ["RCNN_ZOO_CACHE"], f"small_{name}.onnx")
    build_onnx_from_template(resolve(name, **SMALL), path)
    return path


@cache
def mini_file(family="maskkeypoint"):
    """The path of the mini model's ONNX file, in the tests' own cache."""
    path = Path(os.environ["RCNN_ZOO_CACHE"], f"mini_{family}.onnx")
    build_onnx_from_template(resolve(MINI[family]), path)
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

    The process has a user's allocator settings, not the Makefile's. It knows the mini model if an argument names that.
    """
    hiding = f"import sys; sys.modules.update(dict.fromkeys({list(without)!r}))\n"
    if set(arguments) & set(MINI.values()):
        hiding += WITH_MINI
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
