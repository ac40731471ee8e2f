"""Build the manual's site, and use it from disk in headless Chromium with no network."""

import os
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright
from support import ROOT

import zoo

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("site")]  # so that it is built once

PHONE = {"width": 390, "height": 800}
CUT_OFF_CELLS = """() => [...document.querySelectorAll("td, td code")]
    .filter((element) => element.getBoundingClientRect().right > innerWidth)
    .map((element) => element.textContent)"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Build strictly in a copy of the sources, since Zensical writes only inside the project."""
    project = tmp_path_factory.mktemp("site")
    shutil.copy(ROOT / "mkdocs.yml", project)
    for folder in ("docs", "zoo"):
        shutil.copytree(ROOT / folder, project / folder, ignore=shutil.ignore_patterns("__pycache__"))
    subprocess.run([sys.executable, "-m", "zensical", "build", "--strict"], cwd=project, check=True)
    return project / "out/site"


def test_the_site_builds_strictly_with_every_public_name(site):
    assert "draw_shapes.py" in (site / "tutorial.html").read_text("utf-8")
    for page, module in (("python.html", zoo), ("ops.html", zoo.ops)):
        html = (site / page).read_text("utf-8")
        assert [name for name in module.__all__ if f'id="{module.__name__}.{name}"' not in html] == []


def test_search_and_tables_work_from_disk_on_a_phone(site):
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("needs Chromium")
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page(offline=True, viewport=PHONE)
        requested = []
        page.on("request", lambda request: requested.append(request.url))

        page.goto((site / "index.html").as_uri())
        page.locator(".md-header [for=__search]").click()
        for query, best_page in (("finetune", "training.html"), ("ONNX", "onnx.html")):
            page.get_by_role("combobox").fill(query)
            first_result = page.locator("ol a").first
            expect(first_result).to_have_js_property("href", (site / best_page).as_uri(), timeout=60_000)
            expect(first_result).to_be_in_viewport()

        for name in ("commands", "data", "models", "speed"):
            page.goto((site / f"{name}.html").as_uri())
            assert page.evaluate(CUT_OFF_CELLS) == []
    assert [url for url in requested if not url.startswith(("file:", "data:"))] == []
