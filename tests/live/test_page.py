"""The page in a real Chromium."""

import base64
import errno
import io
import os
import re
import signal
import threading
import time

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from support import DIGIT_FILES, digit, disc, frame_levels, iou

import spilift
from spilift import Acquisition, SpiliftError
from spilift.bench import Bench, Shot

SHOWN = "result => [result.querySelector('.mask').src, result.dataset.recorded]"
# By the page's own clock, which a busy test runner does not hold up.
TIME_STALENESS = """() => new MutationObserver(() => {
  if (document.querySelector('.result.stale')) window.staleAt ??= Date.now() / 1000;
}).observe(document.body, {attributes: true, subtree: true})"""


class Rig:
    """Hardware that a test can unplug or hang. Calling it opens a bench."""

    def __init__(self, seconds=0.05):
        self.seconds, self.is_plugged, self.hanging, self.benches = seconds, True, False, []

    def __call__(self):
        if not self.is_plugged:
            raise SpiliftError("No detector is connected.")
        self.benches.append(RigBench(self))
        return self.benches[-1]


class RigBench(Bench):
    def __init__(self, rig):
        self.rig, self.closed = rig, threading.Event()

    def load(self, acquisition):
        readings, total = acquisition.measure(digit()), digit().sum()
        self.shot = Shot(np.stack([total + readings, total - readings], 1).ravel(), acquisition)

    def capture(self):
        if self.rig.hanging:
            self.closed.wait()
        time.sleep(self.rig.seconds)
        if not self.rig.is_plugged:
            raise SpiliftError("The detector was unplugged.")
        self.rig.captured_at = time.time()
        return self.shot

    def close(self):
        self.closed.set()


def decoded(source):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))))


def shown(page):
    """The first model's mask, and where its capture was recorded."""
    source, recorded = page.locator(".result").first.evaluate(SHOWN)
    return decoded(source), recorded


def expect_live(page):
    expect(page.locator(".mask").first).to_be_visible()
    expect(page.locator(".reason").first).to_be_hidden()
    expect(page.locator("#status")).to_be_hidden()
    expect(page.locator("[data-shows=frame_rate]").first).to_contain_text("/s")


def expect_stale(page, cause):
    expect(page.locator(".result.stale .reason").first).to_contain_text(cause)
    expect(page.locator("#status")).to_contain_text(cause)
    expect(page.locator("[data-shows=frame_rate]").first).to_have_text("–")


def wait_for_mask(page, wanted, least):
    expect(page.locator(".mask").first).to_be_visible()
    for _ in range(200):
        if (score := iou(shown(page)[0], wanted)) > least:
            return
        page.wait_for_timeout(100)
    pytest.fail(f"The mask's IoU stayed at {score:.2f}")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def slide(page, name, value):
    page.get_by_role("slider", name=name).fill(str(value))


def drag(page, element, start, end, y):
    """From and to shares of the element's width. The button stays down."""
    box = page.locator(element).bounding_box()
    page.mouse.move(box["x"] + start * box["width"], box["y"] + y * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + end * box["width"], box["y"] + y * box["height"], steps=4)


def line_at(height):
    y, x = (np.mgrid[:128, :128] + 0.5) / 128
    return np.hypot(y - height, x - x.clip(0.2, 0.8)) < 0.045


def test_a_drawing_outlasts_a_reload_and_an_upload_takes_its_place(serve, visit):
    page = visit(serve("shapes", speed=0))
    for height, wanted in ((0.25, line_at(0.25)), (0.7, line_at(0.25) | line_at(0.7))):
        page.reload()
        expect_live(page)
        drag(page, "#sketch", 0.2, 0.8, height)
        page.mouse.up()
        wait_for_mask(page, wanted, 0.75)
    expect(page.locator(".objects")).to_contain_text("2 objects")
    page.locator("#upload").set_input_files(DIGIT_FILES[0])
    wait_for_mask(page, digit() > 0.45, 0.75)


@pytest.mark.parametrize("width", [1280, 390])
def test_a_refusal_stands_where_the_mask_was_and_in_sight_of_the_controls(serve, visit, width):
    page = visit(serve("digits", "shapes", snr=-20), width)
    page.get_by_label("Compare with").select_option("shapes")
    reasons = page.locator(".reason")
    expect(reasons).to_contain_text(["Raise the SNR"] * 2)
    assert "--" not in page.locator("body").inner_text()
    slide(page, "SNR", 30)
    expect_live(page)
    place = page.locator(".mask").first.bounding_box()
    press(page, "Clear")
    expect(reasons).to_contain_text(["The scene is dark"] * 2)
    expect(page.locator(".mask").first).to_be_hidden()
    assert reasons.first.bounding_box() == place
    for part in ("#scene", ".reason", "#measurements", "#snr", "#faults", "#speed"):
        expect(page.locator(part).first).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= width

    page.locator("#upload").set_input_files({"name": "a.png", "mimeType": "", "buffer": b"words"})
    expect(page.locator("#message")).to_contain_text("not a readable image")
    page.locator(".objects").last.scroll_into_view_if_needed()
    expect(page.locator("#message")).to_be_in_viewport(ratio=1)


def test_the_picture_and_the_judges_verdict_stand_beside_the_mask(serve, visit):
    page = visit(serve("digits", scenes=DIGIT_FILES[0]))
    verdict = page.locator("[data-shows=verdict]")
    expect(verdict).to_have_text("sound")
    picture = decoded(page.locator(".picture").get_attribute("src"))
    assert np.corrcoef(picture.ravel(), digit().ravel())[0, 1] > 0.9
    Image.new("L", (32, 32), 200).save(field := io.BytesIO(), "PNG")
    upload = {"name": "field.png", "mimeType": "image/png", "buffer": field.getvalue()}
    page.locator("#upload").set_input_files(upload)
    slide(page, "Faults", 1)
    expect(verdict).to_have_text("empty")
    expect(page.locator(".objects")).to_be_empty()


def test_a_moving_object_keeps_its_number_and_leaves_a_trail(serve, visit, tmp_path):
    Image.fromarray(disc(0, 128)[0]).save(path := tmp_path / "disc.png")
    page = visit(serve("shapes", scenes=path, speed=0.2, measurements=256))
    trail = page.locator(".tracks polyline").first
    expect(trail).to_have_attribute("points", re.compile(r"(\S+ ){20}"))
    points = np.array([point.split(",") for point in trail.get_attribute("points").split()], float)
    centre = np.argwhere(disc(0, 128)[1]).mean(axis=0)[::-1]
    np.testing.assert_allclose(np.hypot(*(points - centre).T), 0.08 * 128, atol=3)
    expect(page.locator(".objects")).to_contain_text("#1 foreground")


def test_a_bench_that_is_unplugged_or_hangs_is_marked_and_can_be_restarted(serve, visit):
    rig = Rig()
    page = visit(server := serve("digits", bench=rig, measurements=64))
    expect_live(page)
    press(page, "Record")
    expect(page.locator("#files li")).to_have_count(1)
    rig.is_plugged = False
    expect_stale(page, "The detector was unplugged.")
    expect(page.locator("#record")).to_have_text("Record")
    expect(page.locator("#record")).to_be_disabled()
    (file,) = server.folder.iterdir()
    expect(page.locator("#files")).to_contain_text(f" {len(file.read_text().splitlines()) - 1} ")
    press(page, "Restart the bench")
    expect_stale(page, "No detector is connected.")
    rig.is_plugged = True
    press(page, "Restart the bench")
    expect_live(page)

    page.evaluate(TIME_STALENESS)
    rig.hanging = True
    expect_stale(page, "has given no capture")
    assert page.evaluate("staleAt") - rig.captured_at < 2
    rig.hanging = False
    press(page, "Restart the bench")
    expect_live(page)
    expect(page.locator("[data-shows=used]")).to_have_text("64")
    assert [bench.closed.is_set() for bench in rig.benches] == [True, True, False]


def test_a_slow_bench_is_not_called_stalled_and_its_mask_shows_its_age(serve, visit):
    page = visit(serve("digits", bench=Rig(seconds=2.5)))
    page.evaluate(TIME_STALENESS)
    expect(page.locator(".age")).to_have_text("Measured 2 s ago")
    assert page.evaluate("window.staleAt") is None


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot suspend a process")
def test_a_suspended_server_is_noticed_and_the_page_follows_its_successor(server, serve, visit):
    page = visit(server)
    page.get_by_label("Compare with").select_option("cells")
    expect(page.locator(".result .name")).to_have_text(["shapes", "cells"])
    expect_live(page)
    page.evaluate(TIME_STALENESS)
    server.process.send_signal(signal.SIGSTOP)
    suspended_at = time.time()
    expect_stale(page, "does not answer")
    assert page.evaluate("staleAt") - suspended_at < 2
    press(page, "Reconnect")
    server.process.send_signal(signal.SIGCONT)
    expect_live(page)

    server.process.terminate()
    expect_stale(page, "run spilift live again")
    server.process.wait()
    serve("cells", "digits", port=int(server.address.rpartition(":")[2]))
    expect(page.locator("#compare option")).to_have_text(["nothing", "digits"])
    expect(page.locator("#compare")).to_have_value("")
    expect(page.locator(".legend li")).to_have_text(["background", "cytoplasm", "nucleus"])
    expect(page.locator(".purpose")).to_contain_text("white blood cell")
    expect(page.locator("#examples")).to_have_text("Generated blood smears.")


def test_masks_go_on_when_a_recording_cannot_start_or_continue(serve, visit, monkeypatch):
    page = visit(server := serve("digits"))
    server.folder.write_text("A file is in the folder's way.")
    press(page, "Record")
    expect(page.locator("#message")).to_contain_text("Cannot record in")
    expect(page.locator("#record")).to_have_text("Record")
    expect_live(page)

    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    server.folder.unlink()
    press(page, "Record")
    expect(page.locator("#files li")).to_have_count(1)
    monkeypatch.setattr(os, "fsync", full_disk)
    expect(page.locator("#recording-failure")).to_contain_text("No space left on device")
    expect(page.locator("#record")).to_have_text("Record")
    saved = len(spilift.segment_file(spilift.load("digits"), next(server.folder.iterdir())))
    expect(page.locator("#files")).to_contain_text(f" {saved} capture")
    slide(page, "Patterns", 7)
    expect(page.locator("[data-shows=used]")).to_have_text("128")
    expect_live(page)


def test_a_drag_while_recording_gives_two_files_with_the_masks_that_were_shown(serve, visit):
    page, seen = visit(server := serve("digits", snr=15, faults="ordinary")), {}

    def watch(count):
        wanted = len(seen) + count
        while len(seen) < wanted:
            mask, recorded = shown(page)
            if recorded:
                seen[recorded] = mask

    expect_live(page)
    press(page, "Record")
    watch(2)
    drag(page, "#measurements", 0.97, 0.7, 0.5)
    watch(2)
    drag(page, "#measurements", 0.7, 0.32, 0.5)
    page.mouse.up()
    while page.locator("[data-shows=used]").inner_text() == "512":
        watch(1)
    watch(3)
    press(page, "Stop")
    expect(page.locator("#record")).to_have_text("Record")

    model = spilift.load("digits")
    results = {file.name: spilift.segment_file(model, file) for file in server.folder.iterdir()}
    assert len(results) == 2
    for name, masks in results.items():
        patterns = len(spilift.read_capture(server.folder / name).values)
        said = f"{name} {len(masks):,} captures of {patterns} patterns"
        expect(page.locator("#files")).to_contain_text(said)
    for recorded, mask in seen.items():
        name, index = recorded.split()
        assert np.array_equal(results[name][int(index)].mask, mask)
    with page.expect_download() as download:
        page.get_by_role("link", name=name).click()
    assert download.value.suggested_filename == name
    assert download.value.path().read_bytes() == (server.folder / name).read_bytes()


def test_sliders_are_named_and_true_for_a_screen_reader_and_with_custom_faults(serve, visit):
    page = visit(serve("digits", faults="drift=0.5"))
    expect_live(page)
    tree = page.context.new_cdp_session(page).send("Accessibility.getFullAXTree")["nodes"]
    sliders = [node for node in tree if node["role"]["value"] == "slider"]
    heard = {node["name"]["value"]: node["value"]["value"] for node in sliders}
    assert heard == {"Patterns": 512, "SNR": 30, "Faults": 1, "Motion": 0}
    expect(page.locator("#measurements")).to_have_attribute("aria-valuetext", "512")
    expect(page.locator("#faults")).to_have_attribute("aria-valuetext", "1.0 × custom")
    expect(page.locator("#custom-faults")).to_have_text("drift=0.5")
    slide(page, "Faults", 0.4)
    expect(page.locator("[data-shows=drift]")).to_have_text(re.compile(r"^(19|20)\."))
    page.locator("#measurements").press("Home")
    expect(page.locator("[data-shows=used]")).to_have_text("16")
    page.get_by_label("Back-projection", exact=True).check()
    expect(page.locator(".backprojection")).to_be_visible()


def test_a_replay_offers_only_what_works_and_keeps_its_last_notes(serve, visit, tmp_path):
    patterns, file = Acquisition.named("natural", 32), tmp_path / "lab.npy"
    shuffled = patterns.take(np.r_[0, 1 + np.random.default_rng(0).permutation(1023)])
    np.save(file, frame_levels(shuffled, digit()[::4, ::4]))
    page = visit(serve("shapes", bench=lambda: spilift.open_bench("replay", file=file)))
    expect(page.locator("#status")).to_contain_text("Finished")
    expect(page.locator(".reason")).to_contain_text("bench profile")
    assert "--patterns" not in page.locator("body").inner_text()

    np.save(file, frame_levels(patterns, digit()[::4, ::4], drift=0.3))
    press(page, "Start again")
    expect(page.locator(".mask")).to_be_visible()
    expect(page.locator(".age")).to_have_text("The last capture")
    expect(page.locator(".notes")).to_contain_text(re.compile("Drift.*Guessed.*natural"))
    expect(page.get_by_role("button")).to_have_text(["Start again"])
    expect(page.get_by_role("slider")).to_be_disabled()
    expect(page.get_by_role("slider")).to_have_attribute("aria-valuemax", "1024")
