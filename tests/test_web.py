"""Drives examples/web in headless Chromium."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from support import LITE, ROOT, arrays, assert_agree, photo

import zoo
from zoo.api.model_files import catalogue_file
from zoo.formats.onnx_files import read_onnx, write_onnx

pytestmark = pytest.mark.xdist_group("web")
FOLDER = ROOT / "examples" / "web"
READ = """async () => (await import("./page.js")).detections.map(
    (each) => ({...each, mask: each.mask && Array.from(each.mask.values)}))"""


@pytest.fixture(scope="module")
def page():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not (chromium and (FOLDER / "node_modules").is_dir()) and not os.environ.get("CI"):
        pytest.skip("needs Chromium, and `npm ci` in examples/web")
    with subprocess.Popen([sys.executable, FOLDER / "serve.py", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            with sync_playwright() as driver:
                page = driver.chromium.launch(executable_path=chromium).new_page(
                    viewport={"width": 1100, "height": 800}
                )
                page.goto(server.stdout.readline().split()[-1])
                settled(page, f"{LITE['mask']} took")
                yield page
        finally:
            server.kill()


def settled(page, text):
    expect(page.locator("#status")).to_contain_text(text, timeout=120_000)


def give(page, path, outcome):
    page.evaluate("document.getElementById('status').textContent = ''")
    page.set_input_files("#files", path)
    settled(page, outcome)


@pytest.mark.parametrize(
    "family", ["maskkeypoint", "faster", *(pytest.param(each, marks=pytest.mark.full) for each in ("mask", "keypoint"))]
)
def test_the_page_finds_what_python_does(page, tmp_path, family):
    name = f"{family}rcnn_resnet18_fpn_lite"
    page.select_option("#model", name)
    settled(page, f"{name} took")
    Image.fromarray(photo(420, 480)).save(tmp_path / f"{family}.png")
    give(page, tmp_path / f"{family}.png", " took")
    rows, expected = page.evaluate(READ), arrays(zoo.Predictor(name)(photo(420, 480)))
    keys = {"boxes": "box", "scores": "score", "labels": "label", "masks": "mask", "keypoints": "keypoints"}
    found = {
        name: np.reshape([row[keys[name]] for row in rows], (-1, *like.shape[1:])) for name, like in expected.items()
    }
    assert_agree(found, expected, least=5)

    drawings = []
    for threshold in ("0.3", "1", "0.8"):
        page.fill("#threshold", threshold)
        assert page.locator("#found li").count() == (expected["scores"] >= float(threshold)).sum()
        drawings.append(page.locator("#canvas").screenshot())
    assert drawings[0] != drawings[1]
    page.screenshot(path=tmp_path / "page.png")


def test_a_users_own_file_whose_labels_stay_text(page, tmp_path):
    name, (proto, contract) = "<img src=x onerror=alert(1)>ü", read_onnx(catalogue_file(LITE["faster"], "onnx"))
    card = replace(
        contract.card, name="mine", labels=replace(contract.card.labels, names=("", name)), recommended_threshold=0.3
    )
    write_onnx(proto, replace(contract, card=card), tmp_path / "mine.onnx")
    give(page, tmp_path / "mine.onnx", "mine took")
    assert page.locator("#found li").first.text_content().startswith(name) and page.locator("img").count() == 0

    (tmp_path / "cut.onnx").write_bytes((tmp_path / "mine.onnx").read_bytes()[:9999])
    give(page, tmp_path / "cut.onnx", "cut.onnx: it is not a whole ONNX file")
    (tmp_path / "a.jpg").write_text("no picture")
    give(page, tmp_path / "a.jpg", "a.jpg: ")
