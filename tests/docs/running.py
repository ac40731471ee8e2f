"""Run the steps of the manuals' examples, each distinct one only once.

A step is a `python` block or one line of an `sh` block. Two steps are the same if they have the same code, and the
files that they name were written by the same steps. The second then gets a copy of what the first printed and wrote.
"""

import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable
from contextlib import ExitStack, chdir, contextmanager, redirect_stdout
from fnmatch import fnmatch
from functools import partial
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
import torch
from clips import write_clip
from drawn_bands import disc_feature, drawn_image, save_bands, write_features
from lite_graphs import from_any_template
from PIL import Image
from recordings import write_checkpoint
from served import in_process
from shapes import write_shapes
from sharing import briefly_validated
from support import ASTRONAUT, LITE, ROOT, command, photo
from walks import write_walk

import zoo

LARGE_FILE = 10**6  # bytes, from which the steps share a file by a link
SERVER = "http://127.0.0.1:8000"  # in the pages. The tests' own server has a free port.
CLASSES = ["person", "bicycle", "car"]
EIGHTY_CLASSES = [f"class {number}" for number in range(80)]
CLASS_BIASES = ("roi_heads.box_predictor.cls_score.bias", "roi_head.bbox_head.fc_cls.bias")


def write_their_run(case, classes, folder):
    """Write a checkpoint of detectron2 or mmdetection, whose second and third class take no score from the first."""
    path = write_checkpoint(case, folder)
    checkpoint = torch.load(path)
    tensors = checkpoint.get("model") or checkpoint["state_dict"]
    for key in tensors.keys() & CLASS_BIASES:
        tensors[key][1:3] = -30
    if "meta" in checkpoint:
        checkpoint["meta"]["dataset_meta"]["classes"] = tuple(classes)
    torch.save(checkpoint, path)


def write_cells(folder):
    """Write five images whose cells show in all of their four bands, so that a few steps learn them."""
    folder.mkdir()
    random = np.random.default_rng(0)
    for number in range(5):
        pixels, discs = drawn_image(random)
        save_bands(folder / f"{number}.tif", pixels[..., [4] * 4], no_data=None)
        write_features(folder / f"{number}.geojson", [disc_feature(*disc) for disc in discs])


def write_people(folder):
    command("predict", LITE["mask"], ASTRONAUT, "--format", "coco-dataset", "-o", "model_labelled")
    shutil.move("model_labelled/coco-dataset", folder)


# The files that a reader brings. Each is made when a step first names it.
INPUTS = {
    "photo.jpg": lambda path: shutil.copy(ASTRONAUT, path),
    "large.jpg": lambda path: Image.fromarray(np.tile(photo(500, 500), (1, 2, 1))).save(path),
    "clip.mp4": lambda path: write_clip(path, [0, 0.04, 0.08]),
    "classes.txt": lambda path: path.write_text("\n".join(CLASSES)),
    "my_images": lambda path: write_shapes(path, 5),
    "my_cells": write_cells,
    "walk.mp4": write_walk,
    "my_people": write_people,
    "output": partial(write_their_run, "detectron2/anchors", CLASSES),
    "work_dirs": partial(write_their_run, "mmdetection/mask", CLASSES),
}
# The page that only exports them gets architectures that have a graph template, which spares two slow captures.
INPUTS_BY_PAGE = {
    "own-checkpoint": {
        "classes.txt": lambda path: path.write_text("\n".join(EIGHTY_CLASSES)),
        "output": partial(write_their_run, "detectron2/lazy_lsj", EIGHTY_CLASSES),
        "work_dirs": partial(write_their_run, "mmdetection/first_convnext", EIGHTY_CLASSES),
    }
}


@contextmanager
def shortened():
    """Cut the repetitions that no page states. tests/validation, tests/training and tests/export run them in full.

    An export is not validated a second time, as optimised for the CPU.
    A run keeps no state to resume from, and draws its curves only at the end.
    Training's clock goes on by a second at each reading, so `--time 10s` is the same few steps on any machine.
    """
    with (
        briefly_validated(),
        mock.patch("zoo.graph.contract.Contract.benefits_from_cpu_graph", False),
        mock.patch("zoo.export.onnx_presets._from_template", from_any_template),
        mock.patch("zoo.training.epochs.Epochs._save"),
        mock.patch("zoo.training.epochs.write_progress"),
        mock.patch("zoo.training.epochs.time", SimpleNamespace(monotonic=count().__next__)),
    ):
        yield


class Step(NamedTuple):
    kind: str  # "sh", "python", or "input" for a key of INPUTS
    code: str
    write: Callable | None = None  # makes the input

    @property
    def words(self):
        """The parts of the code that may be paths or patterns."""
        return re.findall(r"[\w*][\w./*-]*", self.code)


class Outcome(NamedTuple):
    printed: str
    written: list[str]  # the files, relative to the folder
    results: list  # each `zoo.Result` that was made
    copies: Path  # a folder with the written files


def steps_of(kind, text):
    return [Step(kind, code) for code in (text.splitlines() if kind == "sh" else [text])]


class Reader:
    """Follows one page in an empty folder. `done` and the folder `store` are shared with the other readers."""

    def __init__(self, folder, done, store, page=None):
        self.folder, self.done, self.store = folder, done, store
        self.inputs = INPUTS | INPUTS_BY_PAGE.get(page, {})
        self.writers = {}  # for each file, the identity of the step that wrote it
        self.server = None  # the address of the one that the page has started
        self.closing = ExitStack()
        weakref.finalize(self, self.closing.close)

    def run(self, step):
        """Return the step's outcome, and leave its files in the folder."""
        if step.code.startswith("rcnn-zoo serve "):
            return self._start_server(step)
        if step.kind != "input":
            for name in self.inputs.keys() & {word.partition("/")[0] for word in step.words}:
                if not (self.folder / name).exists():
                    self.run(Step("input", name, self.inputs[name]))
        named = [path for path in self.writers if any(_is_named(path, word) for word in step.words)]
        identity = step, frozenset(self.writers[path] for path in named)
        if identity in self.done:
            _share(self.done[identity].written, self.done[identity].copies, self.folder)
        else:
            self.done[identity] = self._really_run(step)
        self.writers |= dict.fromkeys(self.done[identity].written, identity)
        return self.done[identity]

    def _start_server(self, step):
        """Leave a server running for the page's later steps, as a reader does in another terminal."""
        _, _, *arguments = shlex.split(step.code.replace("--port 8000", ""))
        with chdir(self.folder):
            _, client, printed = self.closing.enter_context(in_process(*arguments))
        self.server = client.url
        return Outcome(printed.replace(self.server, SERVER), [], [], self.folder)

    def _really_run(self, step):
        if SERVER in step.code:
            assert self.server, "the page has started no server"
            step = step._replace(code=step.code.replace(SERVER, self.server))
        before = _write_times(self.folder)
        torch.manual_seed(0)
        with (
            chdir(self.folder),
            redirect_stdout(io.StringIO()) as printed,
            shortened(),
            mock.patch.dict(os.environ, no_proxy="127.0.0.1"),
            mock.patch.object(zoo.Result, "__init__", autospec=True, side_effect=zoo.Result.__init__) as made,
        ):
            _execute(step)
        written = [path for path, time in _write_times(self.folder).items() if time != before.get(path)]
        for path in before.keys() & written:
            if (self.folder / path).stat().st_nlink > 1:  # it was changed in place, and with it an earlier step's copy
                self.done.pop(self.writers[path], None)
        copies = Path(tempfile.mkdtemp(dir=self.store))
        _share(written, self.folder, copies)
        return Outcome(printed.getvalue(), written, [call.args[0] for call in made.call_args_list], copies)


def _execute(step):
    if step.kind == "input":
        step.write(Path(step.code))
    elif step.kind == "python":
        exec(step.code.replace('torch.hub.load("."', f"torch.hub.load({str(ROOT)!r}"), {})
    else:
        match shlex.split(step.code):
            case ["rcnn-zoo", *arguments]:
                command(*arguments)
            case ["python", script, *arguments]:
                print(subprocess.check_output([sys.executable, ROOT / script, *arguments], text=True), end="")
            case ["curl", *arguments]:
                if not shutil.which("curl") and not os.environ.get("CI"):
                    pytest.skip("needs curl")
                print(subprocess.check_output(["curl", "--fail", *arguments], text=True))
            case ["ls", folder]:
                print(*sorted(path.name for path in Path(folder).iterdir() if not path.name.startswith(".")))
            case _:
                raise AssertionError(f"the tests cannot run {step.code}")


def _share(paths, source, target):
    """Put files of one folder in the same places in another."""
    for path in paths:
        (target / path).parent.mkdir(parents=True, exist_ok=True)
        (target / path).unlink(missing_ok=True)
        if (source / path).stat().st_size >= LARGE_FILE:
            (target / path).hardlink_to(source / path)
        else:
            shutil.copy2(source / path, target / path)


def _is_named(path, word):
    return fnmatch(path, word) or path.startswith(f"{word}/")


def _write_times(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.stat().st_mtime_ns for path in files}
