"""Scoring a results file, and the page of errors."""

import json
import shutil

import pytest
from made_files import coco, image, text
from support import ASTRONAUT, CAMERA, command, mini_file, python, refusal

from zoo.data import load_dataset
from zoo.evaluation import mistakes
from zoo.evaluation.page import write_page
from zoo.evaluation.results_files import read_results
from zoo.evaluation.scoring import score_detections

DOG = "<img src=x onerror=document.title='run'>$dog"
IMAGE = "&lt;b&gt; & é.jpg"
BROKEN_WORDS = """() => [...document.querySelectorAll('#classes th, #classes td')].flatMap(cell =>
    [...cell.textContent.matchAll(/\\w+/g)].filter(word => {
        const range = new Range();
        range.setStart(cell.firstChild, word.index);
        range.setEnd(cell.firstChild, word.index + word[0].length);
        return range.getClientRects().length > 1;
    }).map(word => word[0]))"""


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Four cats. One is found twice, one is called a dog, one has a poor box and one is missed."""
    monkeypatch.chdir(tmp_path)
    image(tmp_path / IMAGE)
    cats = [{"bbox": [25 * place, 0, 20, 20]} for place in range(4)]
    coco(tmp_path / "labels.json", cats, [{"id": 1, "name": "cat"}, {"id": 5, "name": DOG}], [IMAGE])
    found = [(1, [0, 50, 20, 20]), (1, [0, 0, 20, 20]), (1, [1, 0, 20, 20]), (5, [25, 0, 20, 20]), (1, [50, 0, 20, 6])]
    rows = [
        {"image_id": "1", "category_id": category, "bbox": box, "score": 0.9 - place / 10}
        for place, (category, box) in enumerate(found)
    ]
    text(tmp_path / "found.json", json.dumps(rows), "utf-8-sig")
    return tmp_path


def test_each_mistake_is_told_apart_and_costs_what_putting_it_right_gains(files):
    dataset = load_dataset("labels.json")
    detections, _ = read_results(files / "found.json", dataset.records, dataset.labels)
    judgement = mistakes.judge(detections)
    kinds = ["false alarms", "right", "duplicates", "wrong classes", "poor boxes"]
    assert [verdict.kind for verdict in judgement.verdicts] == kinds
    now = 26 * 0.5 / 101  # a precision of a half, up to a recall of a quarter
    assert mistakes.average_precision(judgement) == pytest.approx(now)
    assert score_detections(detections)["bbox"]["AP50"] == pytest.approx(now)
    after = {"misses": 17, "false alarms": 26, "wrong classes": 25.5, "poor boxes": 25.5, "duplicates": 13}
    after |= {"low scores": 13, "wrong classes and boxes": 13}
    assert mistakes.lost_ap(judgement) == pytest.approx({kind: each / 101 - now for kind, each in after.items()})
    assert mistakes.confusions(judgement) == {(1, 2): 1}


@pytest.mark.full
def test_the_page_needs_no_torch_and_on_a_phone_keeps_words_whole_and_enlarges_a_close_up(files):
    arguments = ["eval", "found.json", "--data", "labels.json", "--report", "report"]
    python("from zoo.cli import main; main()", *arguments, cwd=files, without=["torch", "matplotlib"])
    browser_path = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser_path:
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=browser_path) as browser:
        page, requests = browser.new_page(viewport={"width": 360, "height": 800}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((files / "report/report.html").as_uri())
        assert DOG in page.inner_text("#classes") and IMAGE in page.inner_text(".pair p")
        assert page.evaluate(BROKEN_WORDS) == []
        first, second = (each.bounding_box() for each in page.locator(".pair .picture").all())
        assert second["y"] >= first["y"] + first["height"]
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert [url for url in requests if not url.startswith("data:")] == [page.url]

        dataset = load_dataset("labels.json")
        detections, _ = read_results(files / "found.json", dataset.records, dataset.labels)
        write_page(files / "low.html", "", detections, score_detections(detections, threshold=0.25))  # keeps a poor box
        page.goto((files / "low.html").as_uri())
        picture, key = page.locator("#poor-boxes .picture"), page.locator("#poor-boxes .zoom .key")
        strokes = picture.locator("path").evaluate_all("paths => paths.map(path => getComputedStyle(path).stroke)")
        swatches = key.locator("i").evaluate_all("keys => keys.map(key => getComputedStyle(key).backgroundImage)")
        assert len(set(strokes)) == 2 and strokes[1] in swatches[0] and strokes[0] in swatches[1]
        small = picture.bounding_box()["width"]
        picture.click()
        assert picture.bounding_box()["width"] > 1.9 * small
        assert key.is_visible() and key.inner_text().split() == ["label", "detection"]
        picture.click()
        assert picture.bounding_box()["width"] == small
        assert all(term in page.locator("#terms dt").all_inner_texts() for term in ("IoU", "AP50, AP75"))


def test_anothers_page_is_kept_and_a_faulty_results_file_is_named(files):
    text(files / "report.html", "mine")
    command("eval", "found.json", "--data", "labels.json", "--report", ".", "--overwrite")
    assert (files / "earlier/1/report.html").read_text() == "mine"
    for content, message in [
        ("{}", "not a COCO results list"),
        ('[{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3]}]', "row 1: it needs"),
        ('[{"image_id": 9, "category_id": 1}]', "none of its rows is for the data's images"),
    ]:
        assert message in refusal("eval", text(files / "bad.json", content), "--data", "labels.json")


def test_predicts_own_results_score_as_the_model_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command("predict", mini_file(), ASTRONAUT, CAMERA, "--format", "coco-dataset", "--threshold", 0.1, "-o", "first")
    command("predict", mini_file(), CAMERA, ASTRONAUT, "--threshold", 0.3, "-o", "second")  # with other image ids
    figures = []
    for model in (mini_file(), "out/results.json", "second/results.json"):
        if model == "out/results.json":
            command("predict", mini_file(), CAMERA, ASTRONAUT)
        command("eval", model, "--data", "first/coco-dataset", "--json", "ap.json", "--report", ".")
        scores = json.loads((tmp_path / "ap.json").read_text())
        figures.append([scores[kind]["AP"] for kind in ("bbox", "segm", "keypoints")])
    assert figures[0] == figures[1] == pytest.approx([1, 1, 1]) and 0 < figures[2][0] < 1


def test_rows_are_matched_by_split_and_name_and_a_degenerate_mask_is_an_empty_one(tmp_path):
    image(tmp_path / "val/1.jpg")
    square = [10, 20, 40, 20, 40, 60, 10, 60]
    categories = [{"id": 1, "name": "2"}, {"id": 2, "name": "1"}]
    dataset = load_dataset(coco(tmp_path / "val/a.json", [{"segmentation": [square]}], categories, ["1.jpg"]))
    right = {"file_name": "val/1.jpg", "label": "2", "category_id": 2, "bbox": [10, 20, 30, 40], "score": 0.5}
    rows = [right | {"segmentation": [square, [1, 1, 2, 2]]}, right | {"segmentation": [], "score": 0.1}]
    rows.append(right | {"file_name": "train/1.jpg", "bbox": [0, 0, 5, 5], "score": 0.9})
    detections, notes = read_results(text(tmp_path / "r.json", json.dumps(rows)), dataset.records, dataset.labels)
    scores = score_detections(detections)
    assert (scores["bbox"]["AP"], scores["segm"]["AP"]) == pytest.approx((1, 1)) and "1 row for images" in notes[0]
