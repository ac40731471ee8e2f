"""Drives examples/web in headless Chromium."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from small_graphs import saved, small_graph
from support import ASTRONAUT, BOTH, LITE, NANO, ROOT, arrays, assert_agree, mini_file, photo, turned_photo, unfiltered

from zoo.boxes.rotated import corner_distance
from zoo.export.model_files import catalogue_file
from zoo.graph.onnx_files import read_onnx, write_onnx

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


SLOWER_CASES = [LITE["mask"], LITE["keypoint"], NANO["faster"]]


@pytest.mark.parametrize(
    "name",
    [
        BOTH,
        LITE["faster"],
        NANO["maskkeypoint"],
        *(pytest.param(each, marks=pytest.mark.full) for each in SLOWER_CASES),
    ],
)
def test_the_page_finds_what_python_does(page, tmp_path, name):
    page.select_option("#model", name)
    settled(page, f"{name} took")
    Image.fromarray(photo(420, 480)).save(tmp_path / f"{name}.png")
    give(page, tmp_path / f"{name}.png", " took")
    rows, expected = page.evaluate(READ), arrays(unfiltered(name)(photo(420, 480)))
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
    metadata = replace(
        contract.metadata,
        name="mine",
        labels=replace(contract.metadata.labels, names=("", name)),
        recommended_threshold=0.3,
    )
    write_onnx(proto, replace(contract, metadata=metadata), tmp_path / "mine.onnx")
    give(page, tmp_path / "mine.onnx", "mine.onnx (mine) took")
    assert page.locator("#found li").first.text_content().startswith(name) and page.locator("img").count() == 0

    (tmp_path / "cut.onnx").write_bytes((tmp_path / "mine.onnx").read_bytes()[:9999])
    give(page, tmp_path / "cut.onnx", "cut.onnx: it is not a whole ONNX file")
    (tmp_path / "a.jpg").write_text("no image")
    give(page, tmp_path / "a.jpg", "a.jpg: ")


def renamed(name, path):
    proto, contract = read_onnx(mini_file("keypoint"))
    write_onnx(proto, replace(contract, metadata=replace(contract.metadata, name=name)), path)
    return path


def test_the_menu_names_the_model_that_ran_and_the_threshold_stays(page, tmp_path):
    page.fill("#threshold", "0.42")
    give(page, renamed("first", tmp_path / "again.onnx"), "again.onnx (first) took")
    give(page, renamed("second", tmp_path / "again.onnx"), "again.onnx (second) took")
    assert page.locator("option", has_text="again.onnx").count() == 1 and page.input_value("#threshold") == "0.42"
    page.route("**/files/*.onnx", lambda route: route.fulfill(status=404))
    page.select_option("#model", LITE["mask"])
    settled(page, "it is missing")
    page.unroute("**/files/*.onnx")
    assert page.input_value("#model") == "again.onnx"


def test_other_files_are_named_and_an_empty_result_is_said(page, tmp_path):
    give(page, mini_file("keypoint"), " took")
    for name in ("model.pt", "notes.txt"):
        (tmp_path / name).write_text("words")
    give(page, tmp_path / "model.pt", "this page takes ONNX")
    page.fill("#threshold", "0.7")
    give(page, [tmp_path / "notes.txt", ASTRONAUT], " took")
    assert "notes.txt" in page.text_content("#status") and page.locator("#found li").count()
    assert page.is_hidden("#nothing")
    Image.new("RGB", (64, 64)).save(tmp_path / "blank.png")
    give(page, tmp_path / "blank.png", " took")
    assert page.is_visible("#nothing")


def test_the_drawing_is_saved_at_full_size_with_the_detections(page, tmp_path):
    Image.fromarray(photo(1500, 1600)).save(tmp_path / "large.jpg")
    give(page, [mini_file("keypoint"), tmp_path / "large.jpg"], " took")
    page.fill("#threshold", "0.5")
    saved = []
    for button in ("#save-drawing", "#save-detections"):
        with page.expect_download() as download:
            page.click(button)
        saved.append(download.value.path())
    assert Image.open(saved[0]).size == (1600, 1500)
    rows = json.loads(saved[1].read_text())["detections"]
    assert len(rows) == page.locator("#found li").count() > 0 and len(rows[0]["keypoints"]) == 51


def test_the_model_runs_in_a_worker_and_a_phone_needs_no_sideways_scrolling(page, tmp_path):
    give(page, renamed("long" * 30, tmp_path / f"{'long' * 30}.onnx"), "long) took")
    assert page.evaluate(
        "async () => (await import('./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs')).env.wasm.proxy"
    )
    page.set_viewport_size({"width": 390, "height": 800})
    page.screenshot(path=tmp_path / "phone.png", full_page=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert min(each.bounding_box()["height"] for each in page.locator("select, input, button").all()) >= 44


@pytest.mark.full
def test_after_leaving_and_coming_back_the_menu_still_names_the_model(page):
    page.select_option("#model", LITE["faster"])
    settled(page, f"{LITE['faster']} took")
    page.goto("about:blank")
    page.go_back()
    settled(page, " took")
    assert page.text_content("#status").startswith(page.input_value("#model"))


def test_of_several_photos_the_page_names_the_one_that_it_shows(page, tmp_path):
    for name in "abc":
        Image.fromarray(photo(120, 160)).save(tmp_path / f"{name}.png")
    give(page, [mini_file("keypoint"), *sorted(tmp_path.glob("*.png"))], "ms for c.png")


def test_a_caption_at_the_right_edge_is_whole(page):
    code = """async () => {
        const canvas = document.createElement("canvas"), pen = canvas.getContext("2d");
        let end = 0;
        pen.fillText = (text, x) => (end = x + pen.measureText(text).width);
        const image = await createImageBitmap(new ImageData(400, 300));
        const found = {box: [390, 50, 400, 90], label: 1, name: "person", score: 1};
        (await import("./drawing.js")).draw(canvas, image, [found], []);
        return end;
    }"""
    assert 350 < page.evaluate(code) <= 400


@pytest.mark.full
def test_a_file_of_one_size_gives_boxes_inside_the_photo(page, tmp_path):
    Image.fromarray(photo(400, 400)[:250, :230]).save(tmp_path / "narrow.png")
    give(page, [saved(*small_graph("dynamic-batch"), tmp_path), tmp_path / "narrow.png"], " took")
    assert max(row["box"][2] for row in page.evaluate(READ)) == 230


@pytest.mark.full
def test_an_oriented_models_boxes_are_drawn_turned(page, tmp_path):
    Image.fromarray(turned_photo(30)).save(tmp_path / "turned.png")
    give(page, [mini_file("oriented"), tmp_path / "turned.png"], " took")
    expected = unfiltered(mini_file("oriented"))(turned_photo(30))
    assert corner_distance(np.array(page.evaluate(READ)[0]["rotated_box"]), expected.rotated_boxes[0]) < 0.1
    page.screenshot(path=tmp_path / "page.png")
    code = """async () => {
        const canvas = document.createElement("canvas"), corners = [];
        canvas.getContext("2d").lineTo = (...corner) => corners.push(corner);
        const {detections} = await import("./page.js");
        const image = await createImageBitmap(new ImageData(400, 400));
        (await import("./drawing.js")).draw(canvas, image, [detections[0]], []);
        return corners;
    }"""
    np.testing.assert_allclose(sorted(page.evaluate(code)), sorted(expected.corners()[0].tolist()), atol=0.1)


def test_a_users_own_model_is_named_by_its_file(page, tmp_path):
    give(page, renamed(LITE["keypoint"], tmp_path / "best.onnx"), f"best.onnx ({LITE['keypoint']}) took")


@pytest.mark.parametrize(
    ("choices", "remedy"),
    [
        ({"channels_first": True}, "without --channels-first."),
        ({"float_input": True, "bgr": True}, "without --float-input and --bgr."),
        ({"channels_first": True, "float_input": True, "interface": "mmdeploy"}, "without --preset mmdeploy."),
    ],
)
def test_a_file_with_another_input_gets_the_remedy(page, tmp_path, choices, remedy):
    proto, contract = read_onnx(mini_file("keypoint"))
    write_onnx(proto, replace(contract, preset=replace(contract.preset, **choices)), tmp_path / "other.onnx")
    give(page, tmp_path / "other.onnx", f"Export it again {remedy}")


def test_the_slider_has_an_accessible_name(page):
    expect(page.get_by_role("slider", name="Score threshold")).to_have_count(1)


@pytest.mark.full
def test_a_port_that_is_in_use_gets_a_plain_message(page):
    port = page.url.split(":")[2].strip("/")
    done = subprocess.run([sys.executable, FOLDER / "serve.py", port], capture_output=True, text=True, timeout=60)
    assert done.stderr.startswith(f"Port {port} cannot be used") and "Traceback" not in done.stderr
