"""Run each page's `sh` and `python` blocks in order, and compare what each prints with the `output` block after it."""

import json
import re
import runpy
import shlex
import shutil
from fnmatch import fnmatch

import pytest
import yaml
from claims import holds
from markdown.extensions.toc import slugify
from running import LARGE_FILE, Reader, steps_of
from support import ROOT

from zoo.boxes.upright import box_iou
from zoo.cli import app
from zoo.export.preset_choice import resolve_preset
from zoo.registry.catalogue import find_spec
from zoo.resolving.first_use import BOX as ASTRONAUT_BOX
from zoo.training.recipe_files import read_options

pytestmark = pytest.mark.xdist_group("docs")  # so that the pages share their steps

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OTHER_PAGES = ("CHANGELOG.md", "models/README.md", "weights/README.md")
# In the released manuals, the examples of custom-models are on the page architecture.
QUICK = ("architecture", "class-names", "custom-models", "detectron2", "images", "index", "ops")
RUN = ("sh", "python")
FILE_NAME = r"[\w*][\w./*-]*\.(?:jpg|png|tif|mp4|json|csv|html|txt|yaml|onnx|pt|pth|safetensors)\b"
NOTHING_FOUND = r"\[\]|\(0,|Size\(\[0|\bnan\b"


def blocks(text):
    return re.findall(r"^```(\w*)\n(.*?)^```$", text, re.M | re.S)


TODAY = {page.stem: blocks(page.read_text("utf-8")) for page in PAGES}
RELEASED = {
    (path.parent.name, page): found
    for path in sorted(ROOT.glob("tests/release/*/examples.json"))
    for page, found in json.loads(path.read_bytes()).items()
}


def blocks_of_every_manual(wanted):
    return {text for found in (*TODAY.values(), *RELEASED.values()) for kind, text in found if kind == wanted}


def examples(found):
    """Return the steps of each example, with the output that its page states."""
    listed = []
    for kind, text in found:
        if kind in RUN:
            listed.append([steps_of(kind, text), ""])
        elif kind == "output":
            listed[-1][1] += text
    return listed


def cases(manuals):
    return [
        pytest.param(page, found, marks=() if page in QUICK else pytest.mark.full, id=f"{release}-{page}")
        for (release, page), found in manuals.items()
        if examples(found)
    ]


@pytest.fixture(scope="module")
def shared_steps(tmp_path_factory):
    store = tmp_path_factory.mktemp("steps")
    yield {}, store
    shutil.rmtree(store)


def run_soundly(step, reader):
    """Run a step, and check what holds for every example, whether or not its page states an output."""
    printed, written, results, _ = reader.run(step)
    without_comments = re.sub("#.*", "", step.code)
    without_suggested_commands = re.sub(r"(?m)^ *rcnn-zoo .*", "", printed)
    for name in re.findall(FILE_NAME, f"{without_comments}\n{without_suggested_commands}"):
        assert any(fnmatch(f"/{path}", f"*/{name}") for path in reader.writers), f"there is no {name}"
    for target in re.findall(r" -o (\S+)", step.code):
        assert any(f"{path}/".startswith(f"{target}/") for path in written), f"nothing was written to {target}"
    if "print(" in step.code:
        assert re.search("[1-9]", printed) and not re.search(NOTHING_FOUND, printed), f"it prints nothing: {printed}"
    assert not results or any(map(len, results)), "it detects nothing"
    people = [each.boxes for each in results if each.path and each.path.name == "photo.jpg" and "person" in each.names]
    assert not people or any(box_iou(ASTRONAUT_BOX, boxes).max() > 0.5 for boxes in people), "it misses the astronaut"
    return printed


def check_page(found, reader):
    for steps, stated in examples(found):
        printed = "".join(run_soundly(step, reader) for step in steps)
        printed = printed.replace(" in 1 image agree", " in 1 images agree")  # only here is validation cut to one
        assert holds(stated, printed), f"{steps[-1].code}\nThe page states:\n{stated}\nIt prints:\n{printed}"


@pytest.mark.parametrize(("page", "found"), cases({("today", page): found for page, found in TODAY.items()}))
def test_each_example_gives_what_its_page_states(page, found, tmp_path, shared_steps):
    check_page(found, Reader(tmp_path, *shared_steps, page))


@pytest.mark.parametrize(("page", "found"), cases(RELEASED))
def test_the_examples_of_released_manuals_still_run_and_detect(page, found, tmp_path, shared_steps):
    """A step that today's manual still has is not run again, and is held to today's output by the test above."""
    reader = Reader(tmp_path, *shared_steps, page)
    for steps, _ in examples(found):
        for step in steps:
            run_soundly(step, reader)


@pytest.mark.parametrize(
    ("stated", "printed", "is_true"),
    [
        ("[0.94 0.47]", "[0.9428925  0.47178692]\n", True),
        ("[0.94 0.47]", "[0.9428925  0.49]", False),
        ("[0.94]", "[0.9428925  0.47178692]", False),
        ("[[9.9 377.1]]", "[[ 9.924e+00  3.80e+02]]", True),
        ("(100, 28, 28)", "(101, 28, 28)", False),
        ("Found 3.", "Found 4.", False),
        ("0.5", "-0.5", False),
        ("1 person", "1 decoy", False),
        ("AP ~0.9, ~30 in all", "AP 0.75, 28 in all", True),
        ("AP ~0.9", "AP 0.7", False),
        ("Epoch 1...\nAP 0.90 ...", "Epoch 1: AP 0.10, 3 s\nEpoch 2: AP 0.91, 4 s", True),
        ("N detections", "82 detections", True),
        ("N detections", "0 detections", False),
        ("... a ... b", "b a", False),
        ("", "0.5", False),
    ],
)
def test_a_stated_output_allows_only_elisions_and_close_figures(stated, printed, is_true):
    assert holds(stated, printed) is is_true


DETECT = """import zoo
model = zoo.create_model("fasterrcnn_resnet18_fpn_lite", min_size=224)
result = zoo.Predictor(model, score_threshold={})("photo.jpg")
"""


@pytest.mark.parametrize(
    ("code", "stated", "fault"),
    [
        ("print(0.5)\n", "0.7\n", "The page states"),
        ("print(0.5)\n", "", "The page states"),
        ("print(0.5)\n", "...\n", "states nothing"),
        ("print('Wrote 1 model.onnx')\n", "Wrote 1 model.onnx\n", "there is no model.onnx"),
        ("print(1, [])\n", "1 []\n", "it prints nothing"),
        (DETECT.format(1.0), "", "it detects nothing"),
        (DETECT.format(0) + "result.boxes[:] /= 4\n", "", "it misses the astronaut"),
    ],
    ids=["wrong", "unstated", "all left out", "no file", "empty", "no detections", "wrong detections"],
)
def test_a_page_fails_if_its_example_does_not_give_what_it_should(tmp_path, shared_steps, code, stated, fault):
    reader = Reader(tmp_path, *shared_steps)
    with pytest.raises(AssertionError, match=fault):
        check_page(blocks(f"```python\n{code}```\n\n```output\n{stated}```\n"), reader)


def test_a_step_is_run_again_only_if_a_file_that_it_names_came_from_another_step(tmp_path, shared_steps):
    def read_after_writing(number, folder):
        folder.mkdir()
        reader = Reader(folder, *shared_steps)
        reader.run(*steps_of("python", f"import pathlib; pathlib.Path('a.txt').write_text('{number}')"))
        assert (folder / "a.txt").read_text() == str(number)
        return reader.run(*steps_of("python", "import pathlib; print(pathlib.Path('a.txt').read_text())"))

    first = read_after_writing(1, tmp_path / "first")
    assert read_after_writing(1, tmp_path / "same") is first
    assert read_after_writing(2, tmp_path / "other").printed == "2\n"


def test_a_step_that_changes_a_large_file_in_place_does_not_change_it_for_other_pages(tmp_path, shared_steps):
    (write,) = steps_of("python", f"import pathlib; pathlib.Path('large.txt').write_bytes(bytes({LARGE_FILE}))")
    (empty,) = steps_of("python", "import os; os.truncate('large.txt', 0); os.utime('large.txt', (1, 1))")
    for page, steps in {"first": [write, empty], "second": [write]}.items():
        (tmp_path / page).mkdir()
        reader = Reader(tmp_path / page, *shared_steps)
        for step in steps:
            reader.run(step)
    assert (tmp_path / "second/large.txt").stat().st_size == LARGE_FILE


def test_the_yaml_examples_are_a_valid_model_recipe_or_preset(tmp_path):
    texts = blocks_of_every_manual("yaml")
    assert len(texts) >= 3
    for text in texts:
        (file := tmp_path / "a.yaml").write_text(text)
        if "base:" in text:
            assert find_spec(file)
        elif "augment:" in text:
            assert read_options(file, {}).recipe
        else:
            assert resolve_preset(file, find_spec("maskrcnn_resnet50_fpn"), "onnx")


def test_commands_that_need_an_account_a_download_or_real_data_have_valid_options():
    lines = [line for text in blocks_of_every_manual("") for line in text.splitlines() if line.startswith("rcnn-zoo ")]
    assert lines
    for line in lines:
        app.parse_args(shlex.split(line)[1:], exit_on_error=False)


def test_the_generated_pages_are_up_to_date():
    for path, text in runpy.run_path(ROOT / "docs/reference.py")["pages"]().items():
        assert path.read_text("utf-8") == text, f"{path.name} needs `make docs`"


def test_the_menu_lists_every_page_once():
    sections = yaml.safe_load((ROOT / "mkdocs.yml").read_text("utf-8"))["nav"]
    assert sorted(re.findall(r"[\w-]+\.md", str(sections))) == sorted(path.name for path in ROOT.glob("docs/*.md"))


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
