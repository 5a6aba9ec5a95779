"""Reports made from the records in results/, with nothing trained."""

import html
import shutil
from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from support import disc

from spilift.pictures import as_picture
from spilift.studies import report
from spilift.studies.catalogue import STUDIES
from spilift.studies.contents import runs_table
from spilift.studies.figures import Gallery, SavedFigure, data_address, save_figure
from spilift.studies.planning import plan_jobs
from spilift.studies.records import read_records
from spilift.studies.report import Report, write_report
from spilift.studies.scales import SCALES

RESULTS = Path(__file__).parents[2] / "results"
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
PHONE, TABLET, A4_INSIDE_MARGINS = 390, 900, 680
LONG_NAME = "scenes_from_the_second_bench_with_the_new_photodiode_2026_11_25_repeated"
CLIPPED = """() => [...document.body.querySelectorAll("*")].filter(element => {
    const box = element.getBoundingClientRect(), page = document.documentElement.clientWidth;
    const spills = element.clientWidth > 0 && element.scrollWidth > element.clientWidth + 1;
    return box.width > 0 && (box.left < -1 || box.right > page + 1 || spills);
}).map(element => element.outerHTML.slice(0, 120))"""
HIDDEN_FIGURES = """() => [...document.querySelectorAll("td")].filter(
    cell => cell.textContent.trim() && !cell.getBoundingClientRect().width).length"""
STRANDED = """() => [...document.querySelectorAll("h2, h3")].filter(
    heading => getComputedStyle(heading).breakAfter != "avoid").length"""

pytestmark = pytest.mark.xdist_group("reports")


def recorded(name):
    """Where a study has no records yet, those of the studies that it draws on."""
    files = sorted(RESULTS.glob(f"*/{name}/records.csv"))[-1:]
    files = files or [RESULTS / "mnist" / other / "records.csv" for other in ("noise", "failures")]
    records = [record for file in files for record in read_records(file)]
    first = records[0]
    return Report(STUDIES[name], first.scale, first.data, records, f"spilift study {LONG_NAME}")


def blank_figure(folder, title, stamp, inches, draw):
    """Of the real one's size, which is all that the layout sees. Drawing would take a minute."""
    width, height = (round(100 * length) for length in inches)
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}"/>'
    return SavedFigure("figure", width, data_address(svg.encode(), "image/svg+xml"), "data:,")


@pytest.fixture(scope="module")
def pages(tmp_path_factory, folder):
    root = tmp_path_factory.mktemp("reports")
    gallery = Gallery("Without noise", {LONG_NAME: np.stack([disc(0)[1]] * 6)}, ("ground", "disc"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report, "save_figure", blank_figure)
        for name, study in STUDIES.items():
            jobs = plan_jobs(study, SCALES["night"], str(folder), root / name)
            contents = recorded(name)
            # With an error beside every figure, as in new records, the cells are at their widest.
            records = [replace(record, standard_error=0.0123) for record in contents.records]
            extras = {"records": records, "galleries": [gallery], "runs": runs_table(jobs)}
            write_report(root / name, replace(contents, **extras))
    return {name: root / name / "report.html" for name in STUDIES}


@pytest.fixture(scope="module")
def tab():
    if CHROMIUM is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM).new_page()


def text_of(page):
    return html.unescape(page.read_text("utf-8"))


@pytest.mark.parametrize("name", STUDIES)
def test_nothing_is_clipped_on_a_phone_a_tablet_or_paper(name, pages, tab):
    tab.goto(pages[name].as_uri())
    for media, width in (("screen", PHONE), ("screen", TABLET), ("print", A4_INSIDE_MARGINS)):
        tab.emulate_media(media=media)
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate(CLIPPED) == [], (media, width)
        assert tab.evaluate(HIDDEN_FIGURES) == tab.evaluate(STRANDED) == 0


def test_a_table_that_is_too_wide_would_be_found(pages, tab):
    tab.emulate_media(media="print")
    tab.set_viewport_size({"width": PHONE, "height": 800})
    tab.goto(pages["rates"].as_uri())
    assert any(found.startswith("<td") for found in tab.evaluate(CLIPPED))


def test_the_page_alone_gives_its_records(pages, tab, tmp_path):
    tab.emulate_media(media="screen")
    tab.goto(Path(shutil.copy(pages["lifts"], tmp_path)).as_uri())
    with tab.expect_download() as saving:
        tab.get_by_text("Save every number as CSV").click()
    saved = read_records(Path(saving.value.path()))
    assert [r.value for r in saved] == [r.value for r in recorded("lifts").records]


def test_a_report_opens_with_its_question_and_says_which_ratio_tests_the_range(pages):
    opening = text_of(pages["amplification"]).partition("How it was measured")[0]
    assert STUDIES["amplification"].question in opening
    assert "The figure of 73.1 lies 3.1 outside the claimed range" in opening


def test_a_page_speaks_only_of_what_it_shows(pages):
    choices, lifts = text_of(pages["choices"]), text_of(pages["lifts"])
    assert "<dt>equal light</dt>" in choices
    assert "masks/s" in choices
    assert not any(word in choices for word in ("STSF", "The paper", "“paper”"))
    assert "<dt>cross-attention</dt>" in lifts
    assert "<dt>Noise</dt>" not in lifts
    assert 'class="banner"' not in text_of(pages["amplification"])


def test_a_saved_gallery_has_its_title_key_data_scale_and_warning(tmp_path):
    masks = np.stack([disc(0)[1], 2 * disc(1)[1]])
    gallery = Gallery("At 20 dB", {"truth": masks}, ("ground", "_cell", "nucleus", "absent"))
    stamp = Report(STUDIES["order"], "smoke", "$a_{$", [], "").stamp
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        saved = save_figure(tmp_path, gallery.title, stamp, gallery.inches, gallery.draw)
    drawn = (tmp_path / "figures" / f"{saved.name}.svg").read_text("utf-8")
    for words in ("At 20 dB", "_cell", "nucleus", "$a_{$, smoke scale, simulated", "mean nothing"):
        assert words in drawn
    assert "absent" not in drawn
    colour = np.asarray(as_picture(masks[1]).convert("RGB"))[masks[1] == 2][0]
    assert gallery.key["nucleus"] == "#{:02x}{:02x}{:02x}".format(*colour)
