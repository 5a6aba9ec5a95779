"""The page in a real Chromium."""

import base64
import io
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from support import DIGIT_FILES, digit, iou

import spilift

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
SHOWN = "lane => [lane.querySelector('.mask').src, lane.dataset.recorded]"
expect.set_options(timeout=30_000)


@pytest.fixture
def page(server):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page, complaints = browser.new_page(viewport={"width": 1280, "height": 800}), []
        page.on("pageerror", complaints.append)
        page.on(
            "request",
            lambda r: (
                r.url.startswith((server.address, "data:", "blob:")) or complaints.append(r.url)
            ),
        )
        page.goto(server.address)
        expect(page.locator(".mask")).to_have_attribute("src", re.compile("^data:"))
        yield page
        browser.close()
        assert not complaints


def shown(page):
    """The first lane's mask, and where its capture was recorded."""
    source, recorded = page.locator(".lane").first.evaluate(SHOWN)
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2])))), recorded


def wait_for_mask(page, wanted, least):
    for _ in range(200):
        if (score := iou(shown(page)[0], wanted)) > least:
            return
        page.wait_for_timeout(100)
    pytest.fail(f"The mask's IoU stayed at {score:.2f}")


def slide(page, name, value):
    page.locator(f"#{name}").fill(str(value))


def test_a_drawn_and_an_uploaded_scene_get_their_masks(page):
    slide(page, "speed", 0)
    box = page.locator("#sketch").bounding_box()
    page.mouse.move(box["x"] + 0.2 * box["width"], box["y"] + 0.25 * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + 0.8 * box["width"], box["y"] + 0.25 * box["height"], steps=4)
    page.mouse.up()
    y, x = (np.mgrid[:128, :128] + 0.5) / 128
    wait_for_mask(page, np.hypot(y - 0.25, x - x.clip(0.2, 0.8)) < 0.045, 0.8)
    page.locator("#upload").set_input_files(DIGIT_FILES[0])
    wait_for_mask(page, digit() > 0.45, 0.8)

    page.get_by_text("Clear").click()
    expect(page.locator(".mask")).to_be_hidden()
    expect(page.locator(".notes.trouble")).to_be_visible()


def test_the_rate_changes_and_a_second_model_stands_beside(page):
    slide(page, "measurements", 6)
    page.locator("#compare").select_option("digits")
    page.locator("#reconstruct").check()
    expect(page.locator("[data-shows=used]")).to_have_text(["64", "64"])
    expect(page.locator(".lane .name")).to_have_text(["shapes", "digits"])
    expect(page.locator(".reconstruction").last).to_be_visible()
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_predict_gives_a_recording_the_masks_that_were_shown(page, server, shapes):
    slide(page, "snr", 10)
    slide(page, "faults", 1)
    page.locator("#record").click()
    seen = {}
    while len(seen) < 5:
        mask, recorded = shown(page)
        seen |= {recorded: mask} if recorded else {}
    page.locator("#record").click()
    expect(page.locator("#record")).to_have_text("Record")
    (file,) = (server.folder / "recordings").iterdir()
    results = spilift.segment_file(shapes, file)
    for recorded, mask in seen.items():
        name, index = recorded.split()
        assert name == file.name
        assert np.array_equal(results[int(index)].mask, mask)
