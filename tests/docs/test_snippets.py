"""Runs each page's `sh` and `python` blocks, in order, in a folder that holds photo.jpg and labelled images."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
from cases import LITE_CLASSES
from clips import write_clip
from drawn_bands import write_bands_data
from markdown.extensions.toc import slugify
from PIL import Image
from recordings import write_checkpoint
from shapes import write_shapes
from support import ASTRONAUT, LITE, ROOT, command, photo

from zoo.cli import app
from zoo.export.preset_choice import resolve_preset
from zoo.registry.catalogue import find_spec
from zoo.training.recipe_files import read_options

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SLOW = dict.fromkeys(
    [
        "README",
        "export",
        "faster",
        "microscopy",
        "own-checkpoint",
        "publishing",
        "runtimes",
        "torchvision",
        "training",
        "tutorial",
        "validation",
    ],
    pytest.mark.full,
)
OTHER_PAGES = ("CHANGELOG.md", "models/README.md", "weights/README.md")
RUN = ("sh", "python", "yaml")

THEIR_RUNS = {"detectron2": ("detectron2/anchors", "output"), "mmdetection": ("mmdetection/mask", "work_dirs")}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S)


def manuals():
    """Each page's blocks: today's, and then each release's where they are no longer the same."""
    today = {page.stem: [list(block) for block in blocks(page) if block[0] != "text"] for page in PAGES}
    found = {("today", page): each for page, each in today.items()}
    for path in sorted(ROOT.glob("tests/release/*/examples.json")):
        released = json.loads(path.read_bytes())
        found |= {(path.parent.name, page): each for page, each in released.items() if each != today.get(page)}
    return found


@pytest.mark.parametrize(
    ("page", "examples"),
    [
        pytest.param(page, examples, marks=SLOW.get(page, ()), id=f"{release}-{page}")
        for (release, page), examples in manuals().items()
        if any(kind in RUN for kind, _ in examples)
    ],
)
def test_snippets_run(page, examples, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ASTRONAUT, "photo.jpg")
    write_shapes(tmp_path / "my_images", 10)
    if page == "cookbook":
        write_clip(tmp_path / "clip.mp4", [0, 0.04, 0.08])
        Image.fromarray(np.tile(photo(500, 500), (1, 2, 1))).save("large.jpg")
    if page == "microscopy":
        write_bands_data(tmp_path / "my_cells", 10)
    if page == "data":
        command("predict", LITE["mask"], "photo.jpg", "--format", "coco-dataset", "-o", "model_labelled")
        shutil.move("model_labelled/coco-dataset", "my_people")
    for project, (case, folder) in THEIR_RUNS.items():
        if page in (project, "own-checkpoint"):
            write_checkpoint(case, tmp_path / folder)
            (tmp_path / "classes.txt").write_text("\n".join(LITE_CLASSES))
    for kind, text in examples:
        if kind == "sh":
            for line in text.splitlines():
                program, *arguments = shlex.split(line)
                if program == "python":
                    subprocess.run([sys.executable, ROOT / arguments[0], *arguments[1:]], check=True)
                else:
                    command(*arguments)
        elif kind == "python":
            capsys.readouterr()
            exec(text.replace('torch.hub.load("."', f"torch.hub.load({str(ROOT)!r}"), {})
            assert "print(" not in text or re.search(r"\d\.\d", capsys.readouterr().out)
        elif kind == "yaml":
            (file := tmp_path / "a.yaml").write_text(text)
            if "base:" in text:
                assert find_spec(file)
            elif page == "training":
                assert read_options(file, {}).recipe
            else:
                assert resolve_preset(file, find_spec("maskrcnn_resnet50_fpn"), "onnx")


def test_commands_that_need_an_account_a_download_or_real_data_have_valid_options():
    texts = [text for examples in manuals().values() for kind, text in examples if not kind]
    lines = [line for text in texts for line in text.splitlines() if line.startswith("rcnn-zoo ")]
    assert lines
    for line in lines:
        app.parse_args(shlex.split(line)[1:], exit_on_error=False)


def test_the_generated_pages_are_up_to_date():
    for path, text in runpy.run_path(ROOT / "docs/reference.py")["pages"]().items():
        assert path.read_text("utf-8") == text, f"{path.name} needs `make docs`"


def test_the_site_builds_strictly(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--quiet", "--site-dir", tmp_path], cwd=ROOT, check=True)
    assert "draw_shapes.py" in (tmp_path / "tutorial.html").read_text("utf-8")


def test_each_message_that_is_explained_is_one_that_the_code_gives():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "zoo").rglob("*.py"))
    messages = re.findall(r"^\| `(.+?)`", (ROOT / "docs/troubleshooting.md").read_text("utf-8"), re.M)
    assert len(messages) > 20 and [message for message in messages if message not in source] == []


@pytest.mark.parametrize("page", [*PAGES, *(ROOT / name for name in OTHER_PAGES)], ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [slugify(heading, "-") for heading in headings]
