"""The server's page, in a real browser."""

import json
import os
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright
from served import encoded, in_thread
from support import ASTRONAUT, CAMERA, mini_file, photo

import zoo
from zoo.serving.access import Access

CLASS = "<img src=x onerror=alert(1)> & a_very_long_class_name_that_has_no_space_in_it_at_all"
DROP = """([name, bytes]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.querySelector("#drop").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


@pytest.mark.full
def test_a_colleague_gives_the_token_drops_a_photo_and_sees_names_as_text_on_a_phone():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("needs Chromium")
    predictor = zoo.Predictor(mini_file(), threads=1)
    contract = predictor._runner.contract
    labels = replace(contract.metadata.labels, names=("__background__", CLASS))
    predictor._runner.contract = replace(contract, metadata=replace(contract.metadata, labels=labels))
    expect.set_options(timeout=60_000)
    with (
        in_thread(predictor, Access("secret")) as client,
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium) as browser,
    ):
        page, requests, errors = browser.new_page(viewport={"width": 360, "height": 800}), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(client.url)
        status = page.locator("#status")
        expect(status).to_have_text("This server needs a token.")
        for token, message in (("wrong", "The token is wrong."), ("secret", "")):
            page.fill("#token", token)
            page.press("#token", "Enter")
            expect(status).to_have_text(message)

        page.evaluate(DROP, ["<b>me.jpg", list(encoded(photo(240, 240), "jpeg"))])
        expect(status).to_have_text("<b>me.jpg")
        expect(page.locator("td").first).to_have_text(CLASS)
        expect(page.locator("img")).to_have_js_property("naturalWidth", 240)
        assert page.locator("b").count() == 0 and page.evaluate("document.documentElement.scrollWidth") <= 360
        with page.expect_download() as download:
            page.click("#download")
        saved = json.loads(download.value.path().read_text("utf-8"))
        assert saved["detections"][0]["name"] == CLASS and "preview" not in saved

        page.press("#threshold", "End")
        expect(page.locator("h2")).to_have_text("0 objects")
        pages = encoded(photo(120, 160, ASTRONAUT), "tiff", [photo(120, 160, CAMERA)])
        page.set_input_files("#file", {"name": "a.tif", "mimeType": "image/tiff", "buffer": pages})
        expect(page.locator("h2")).to_have_text(["Page 1: 0 objects", "Page 2: 0 objects"])
        page.evaluate(DROP, ["notes.txt", list(b"text")])
        expect(status).to_contain_text("This is not an image")
        assert page.locator("img").count() == 0 and not errors
        assert all(url.startswith((client.url, "data:", "blob:")) and "secret" not in url for url in requests)
