import json
import re
import shlex
import shutil
import tomllib
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
from support import DIGIT_FILES, frame_levels, scene, write_folder

import spilift
from spilift import Acquisition, Profile
from spilift.cli import main, profile_options
from spilift.live import server
from spilift.runtime.loading import BUNDLED_FOLDER
from spilift.studies.catalogue import STUDIES

ROOT = Path(__file__).parents[1]
PAGES = [
    path.relative_to(ROOT).as_posix()
    for pattern in ("*.md", "docs/**/*.md", "docs/examples/*.ipynb", "src/**/*.md")
    for path in sorted(ROOT.glob(pattern))
]
SHRUNK = {
    "train": "--size 32 --measurements 64 --width 0.05 --steps 2",
    "study": "--scale smoke",
    "acquire": "--set realtime=false",
    "live": "--port 0",
}


def prose(page):
    text = (ROOT / page).read_text("utf-8")
    if not page.endswith(".ipynb"):
        return text
    cells = json.loads(text)["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", prose(page), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("src/", f"{ROOT.as_posix()}/src/").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("spilift ")]


def place_model(name, run):
    run.mkdir(parents=True)
    shutil.copy(BUNDLED_FOLDER / f"{name}.onnx", run / "model.onnx")


@pytest.mark.parametrize("page", ["README.md", "docs/library.md"])
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    place_model("shapes", Path("run"))
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert names["mask"].shape == (128, 128)
    assert np.array_equal(names.get("masks", [names["mask"]])[0], names["mask"])


def test_the_example_of_other_patterns_finds_its_bar():
    names = {}
    exec(blocks("docs/patterns.md", "python")[0], names)
    assert np.mean(names["result"].mask == np.kron(names["scene"], np.ones((2, 2)))) > 0.98


def test_the_example_of_labels_names_its_digit():
    names = {}
    exec(blocks("docs/labels.md", "python")[0], names)
    assert names["prediction"].label == "7"


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_command_examples_run(page, tmp_path, monkeypatch, capsys):
    """In order, on tiny data that stands in for each dataset, with simulated hardware."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(server, "serve", lambda *_: None)
    for data in ("my-scenes", "wbc", "mnist"):
        write_folder(Path(data), 12)
    for picture in ("new.png", "seven.png"):
        shutil.copy(DIGIT_FILES[0], picture)
    np.savetxt("capture.txt", frame_levels(Acquisition.named("zigzag", 64), scene(0, 64)))
    if page == "docs/own-network.md":
        # The paper's six lifts have their own test.
        monkeypatch.setitem(STUDIES, "lifts", replace(STUDIES["lifts"], arms=[]))
        Path("my_file.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    if page == "docs/live.md":
        place_model("digits", Path("runs/mine"))
    for words in commands(page):
        if "--slurm" not in words:
            words = ["simulated" if word == "alp" else word for word in words]
            with pytest.raises(SystemExit) as stop:
                main(words + SHRUNK.get(words[0], "").split())
            assert stop.value.code == 0, (words, capsys.readouterr().err)
            assert "--out" not in words or Path(words[words.index("--out") + 1]).exists()


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", prose(page)):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles], anchor


def test_every_public_name_is_documented():
    guide = (ROOT / "docs" / "library.md").read_text("utf-8")
    assert [name for name in spilift.__all__ if not re.search(rf"`{name}\b", guide)] == []


def test_the_profile_the_command_line_and_the_guide_have_the_same_options():
    names = [field.name for field in fields(Profile)]
    assert sorted(names) == sorted(profile_options._OPTIONS)
    guide = (ROOT / "docs" / "bench.md").read_text("utf-8")
    assert all(f"`{name}`" in guide for name in names)
    assert Profile(**tomllib.loads(blocks("docs/bench.md", "toml")[0])).size == 64
